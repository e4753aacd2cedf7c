//! Dependent beads all end merged, while the test only reviews and merges.

use std::collections::HashSet;

use grid_model::pr::{CheckState, PrState, Verdict};
use grid_test_servers::BdServer;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::installed::{bin_with, run_and_say, with_bd, with_gitea, with_github, with_model};
use crate::support::{Forge, Reviewer, Station, eventually};

const ASKS: Option<Verdict> = Some(Verdict::ChangesRequested);

/// Bead N needs the file of bead N/2. It answers only what its prompt tells it of.
const AGENT: &str = r#"set -e; prompt=$(cat); n=${GRID_BEAD_ID#app-}; init c$n
    told() { case $prompt in *"$1"*) ;; *) return 1;; esac; }
    test $n = 1 || test -e done-$((n / 2))
    touch done-$n
    case $n in
    3 | 12) if told 'found broken'; then rm broken; else touch broken; fi ;;
    4 | 13) if told 'lint is unhappy'; then touch mended-$n; fi ;;
    5 | 14) if told "done-$n:1"; then touch mended-$n; else echo draft >done-$n; fi ;;
    16 | 17) if told '> shared'; then git merge -X ours origin/main >&2; else echo $n >shared; fi ;;
    7) told 'Be brief' || { burn m 5000; exec sleep 600; } ;;
    esac
    burn m 10; result"#;

#[test]
fn twenty_beads_on_gitea() {
    let (station, forge) =
        with_gitea(Station::new().stand_in(AGENT).set_text("agent.kind", "claude"));
    let station = station
        .set_text("land.verify", "test ! -e broken || { echo found broken; exit 1; }")
        .set("budget.bead_tokens", "1000")
        .set_text("review.poll", "500ms")
        .bead("app-1");
    station.ok("for n in $(seq 2 20); do grid-beadw create --id app-$n --title \"Step $n\" --after app-$((n / 2)); done");
    let start = || station.background("exec grid-dispatch 2>>~/said");
    let (mut dispatcher, mut answered) = (Some(start()), HashSet::new());
    let has =
        |head: &str, path: &str| station.sh(&format!("git cat-file -e {head}:{path}")).status == 0;

    for merged in 1..=20 {
        eventually(&format!("merge {merged}"), || {
            station.ok("grid-beadw gate app-7 | grid-beadw gate --retry --note 'Be brief'");
            let pulls = forge.pulls();
            pulls.iter().filter(|pull| pull.state == PrState::Open).any(|pull| {
                let n: u32 = pull.branch["grid/app-".len()..].parse().unwrap();
                match n {
                    4 | 5 | 13 | 14 if !has(&pull.head, &format!("mended-{n}")) => {
                        match (answered.insert(n), n) {
                            (true, 4 | 13) => forge.set_check(
                                &pull.head,
                                "lint",
                                CheckState::Failed,
                                "lint is unhappy",
                            ),
                            (true, _) => forge.review(
                                pull.number,
                                Reviewer::Writer,
                                ASKS,
                                "Not yet",
                                &[(&format!("done-{n}"), 1, "Here")],
                            ),
                            _ => {}
                        }
                        false
                    }
                    // Both are proposed before either is merged, so that one conflicts.
                    16 | 17
                        if pulls
                            .iter()
                            .all(|other| other.branch != format!("grid/app-{}", 33 - n)) =>
                    {
                        false
                    }
                    _ => forge.try_merge(pull.number),
                }
            })
        });
        if merged % 6 == 0 {
            dispatcher.take().unwrap().signal(Signal::SIGKILL);
            dispatcher = Some(start());
        }
    }
    eventually("the last close", || station.ok("grid-status").stdout.is_empty());
    dispatcher.unwrap().signal(Signal::SIGTERM);

    assert_eq!(forge.pulls().len(), 20);
    let beads = station.ok("grid-beadw export").jobs();
    assert!(beads.len() > 40 && beads.iter().all(|bead| bead["status"] == "closed"), "{beads:?}");
    let mut causes = Vec::from_iter(
        station.told("attempt.round.retired", "causes").iter().map(|causes| causes[0].to_string()),
    );
    causes.sort();
    assert_eq!(
        causes.concat().replace('"', " ").split_whitespace().collect::<Vec<_>>(),
        ["check", "check", "conflict", "review", "review", "verify", "verify"]
    );
    assert_eq!(station.told("gate.opened", "cause"), ["budget"]);
    let left = "grid-reap --all --wait; grid-traj verify; ls '../my répo.grid'/app; git branch --list 'grid/*'";
    assert_eq!(station.ok(left).stdout, "");
}

#[test]
fn two_beads_on_bd_with_claude_code_and_gh() {
    let (station, _bd) = with_bd(Station::new());
    let (station, forge) = with_github(station);
    let (station, model, variables) = with_model(station, "claude");
    let station = station.set("agent.pass_env", &json!(variables).to_string());
    let create = |options: &str, command| {
        let made = station.feed(
            &format!("bd create Step --body-file - --silent {options}"),
            run_and_say(command, "Done."),
        );
        made.exits(0).text().to_owned()
    };
    let first = create("", "echo draft >one");
    let second = create(&format!("--deps {first}"), "cp one two");
    assert_eq!(station.ok("grid-dispatch --drain").ids(), [&*first]);

    // The model does what the last script in its prompt says, and that is the reviewer's.
    Forge::review(
        &forge,
        1,
        Reviewer::Writer,
        ASKS,
        "Not yet",
        &[("one", 1, &run_and_say("echo final >one", "Mended."))],
    );
    assert_eq!(station.ok("grid-dispatch --drain").job()["exit"]["summary"], "Mended.");
    assert_eq!(model.prompts_in_last_request(), 2, "the conversation was resumed");

    Forge::merge(&forge, 1);
    station.ok("grid-dispatch --drain").says("1 merged, 1 landed");
    Forge::close(&forge, 2);
    station.sh("grid-dispatch --drain").says("1 failed").exits(1);
    let gate = station.ok("grid-beadw gate").job()["gate"]["id"].clone();
    assert!(station.ok(&format!("bd show {gate}")).stdout.contains("closed without a merge"));
    assert_eq!(station.ok("bd ready --json").text(), "[]");
    station
        .feed(
            &format!(r#"grid-beadw gate {second} --retry --note "$(cat)""#),
            run_and_say("echo more >>two", "Again."),
        )
        .exits(0);
    station.ok("grid-dispatch --drain");
    Forge::merge(&forge, 3);
    station.ok("grid-dispatch --drain").says("1 merged");

    assert_eq!(station.ok(r#"git -C "$REMOTE" show main:two"#).text(), "final\nmore");
    let statuses: Vec<Value> =
        station.ok("bd export").jobs().iter().map(|bead| bead["status"].clone()).collect();
    assert_eq!(statuses, ["closed"; 5]);
}

/// bd is slow to start, so the number of its calls is what a bead costs. They are noted in `~/calls`.
fn with_counted_bd(station: Station) -> (Station, BdServer) {
    let (station, server) = with_bd(station);
    let notes = format!(
        r#"echo "$*" | tr '\n' ' ' >>~/calls; echo >>~/calls; exec {} "$@""#,
        bin_with("bd").join("bd").display()
    );
    (station.script("../bin/bd", &notes), server)
}

#[test]
fn a_pass_reads_bd_no_more_often_for_a_longer_backlog() {
    let (station, _bd) = with_counted_bd(Station::new());
    let calls_with = |beads: std::ops::Range<u32>| {
        let lines: String = beads
            .map(|n| format!("{}\n", json!({ "id": format!("app-{n}"), "title": "T" })))
            .collect();
        station.feed("grid-beadw import; grid-ready", lines).exits(0);
        station.ok(": >~/calls; grid-ready >/dev/null; wc -l <~/calls").text().to_owned()
    };
    assert_eq!(calls_with(0..2), calls_with(2..60));
}

/// These are the steps that the dispatcher runs for a bead, without the reads of its passes.
#[test]
fn a_beads_whole_life_takes_at_most_thirteen_calls_of_bd() {
    let (station, _bd) = with_counted_bd(Station::new().agent("touch x"));
    let station = station.bead("app-0");
    station.ok("grid-beadw update app-0 --notes N; grid-beadw close app-0; grid-beadw create --id app-1 --title T --after app-0; : >~/calls
        grid-beadw claim app-1 | grid-worktree add | grid-spawn start | grid-beadw session | grid-spawn wait | grid-land | grid-reap | grid-beadw session
        git push -q origin origin/grid/app-1:main; grid-pr --all | grid-reap | grid-beadw session");
    let calls = station.ok("cat ~/calls");
    assert!(calls.stdout.lines().count() <= 13, "{calls}");
    assert_eq!(station.stored("app-1")["status"], "closed");
}
