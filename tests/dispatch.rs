//! The main line: by the dispatcher, and by the shell pipeline.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use crate::support::{Background, PIPELINE, Station, eventually, is_alive};

#[test]
fn beads_become_branches_and_a_second_run_does_nothing() {
    for command in ["grid-dispatch --drain", PIPELINE] {
        let station = Station::new()
            .agent(r#"head -n 1 >"$GRID_BEAD_ID"; echo Done."#)
            .bead("app-1")
            .bead("app-2")
            .bead("app-3");
        let state = "git status --porcelain; git rev-parse HEAD; git branch; git worktree list";
        let before = station.ok(state).stdout;
        assert_eq!(station.ok(command).jobs().len(), 3);
        for id in ["app-1", "app-2", "app-3"] {
            let pushed = station.ok(&format!(r#"git -C "$REMOTE" show grid/{id}:{id}"#));
            assert_eq!(pushed.text(), format!("You are working on {id}: Do {id}"));
            assert_eq!(station.stored(id)["status"], "in_progress");
            let story = &station.sessions(id)[0]["metadata"];
            let told = ["state", "exit_outcome", "land_outcome", "reap_outcome"]
                .map(|key| story[key].clone());
            assert_eq!(told, ["asleep", "succeeded", "landed", "removed"]);
            assert!(!station.worktree(id).exists());
        }
        assert_eq!(station.ok(state).stdout, before);
        let ledger = station.ok("grid-beadw export").stdout;
        assert_eq!(station.ok(command).stdout, "");
        assert_eq!(station.ok("grid-beadw export").stdout, ledger);
    }
}

/// Records that it has begun, and waits for the file `~/go`.
const WAITS: &str = r#"echo $$ >>~/"$GRID_BEAD_ID"; until test -e ~/go; do sleep 0.02; done; echo x >"$GRID_BEAD_ID""#;

#[test]
fn the_summary_names_what_landed_and_what_failed() {
    let agent = "case $GRID_BEAD_ID in app-1) touch x;; app-2) ;; *) touch half; exit 7;; esac";
    let station = Station::new().agent(agent).bead("app-1").bead("app-2").bead("app-3");
    let ran =
        station.sh("grid-dispatch --drain").exits(1).says("1 landed, 1 with no change, 1 failed");
    ran.says("app-1: pushed grid/app-1")
        .says("app-2: no change")
        .says("app-3: the agent failed")
        .says("grid-spawn logs app-3");
    assert_eq!(station.sessions("app-3")[0]["metadata"]["exit_code"], "7");
    assert_eq!(
        station.ok("grid-reap --all; grid-dispatch --drain; ls '../my répo.grid'/app/app-3").text(),
        "f\nhalf"
    );
}

#[test]
fn once_makes_one_pass_and_a_dry_run_none() {
    let station = Station::new().agent("touch x").bead("app-1").bead("app-2").bead("app-3");
    let ledger = station.ok("grid-beadw export").stdout;
    let plans = station.ok("grid-dispatch --dry-run --jobs 2").jobs();
    assert_eq!(
        Vec::from_iter(plans.iter().map(|job| &job["plan"]["action"])),
        ["begin", "begin", "wait"]
    );
    assert_eq!(station.ok("test ! -e '../my répo.grid'; grid-beadw export").stdout, ledger);
    assert_eq!(station.ok("grid-dispatch --once --jobs 2").jobs().len(), 2);
    assert_eq!(station.ok("grid-ready").ids(), ["app-3"]);
}

#[test]
fn pipelines_beside_the_dispatcher_keep_one_agent_for_each_bead_and_the_job_limit() {
    let agent = r#"echo "$GRID_BEAD_ID" >>~/ran; mkdir -p ~/at; mkdir ~/at/"$GRID_SLOT"; test "$(ls ~/at | wc -l)" -le 2; touch x; rmdir ~/at/"$GRID_SLOT""#;
    let station = (1..=8)
        .fold(Station::new().set("dispatch.jobs", "2").agent(agent), |station, n| {
            station.bead(&format!("app-{n}"))
        });
    let running =
        ["grid-dispatch --drain", PIPELINE, PIPELINE].map(|command| station.background(command));
    for ran in running.map(Background::wait) {
        assert!(
            ran.jobs()
                .iter()
                .all(|job| job["error"].is_null() || job["error"]["code"] == "already_claimed"),
            "{ran}"
        );
    }
    assert_eq!(station.ok(r#"wc -l <~/ran; sort -u ~/ran | wc -l; git -C "$REMOTE" branch --list 'grid/*' | wc -l"#).text(), "8\n8\n8");
}

#[test]
fn what_would_fail_is_found_before_an_agent_starts_and_no_bead_stays_claimed() {
    let lacks = [
        ("git remote remove origin", "no remote"),
        ("git push -q origin main:grid", "a branch named grid"),
        (
            "git config --global --remove-section user; git config user.useConfigOnly true",
            "does not know who you are",
        ),
        (
            "echo 'agent.claude.command = [\"no-such-agent\"]' >>grid.toml; sed -i /^agent.command/d grid.toml",
            "no-such-agent, was not found",
        ),
        ("echo 'worktree.setup = \"exit 4\"' >>grid.toml", "worktree.setup failed"),
        ("echo 'agent.prompt = \"gone.md\"' >>grid.toml", "gone.md"),
    ];
    for (lack, words) in lacks {
        for command in ["grid-dispatch --drain", PIPELINE] {
            let station = Station::new().agent("touch ~/paid").bead("app-1");
            station.sh(&format!("{lack}; {command}")).exits(1).says(words).says("hint:");
            assert_eq!(station.ok("test ! -e ~/paid; grid-ready").ids(), ["app-1"], "{lack}");
        }
    }
}

#[test]
fn ctrl_c_leaves_the_agents_running_and_the_next_dispatcher_lands_their_work() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let station = Station::new().agent(WAITS).bead("app-1").bead("app-2");
        let dispatcher = station.background("exec grid-dispatch --jobs 1");
        let agent = station.await_line("app-1");
        station.sh("grid-dispatch --once").exits(3).says(&format!("pid {}", dispatcher.pid()));
        station.ok("grid-dispatch --dry-run");
        let ran = dispatcher.signal(signal).exits(128 + signal as i32);
        if signal == Signal::SIGINT {
            ran.says("grid-spawn list").says("grid-spawn stop app-1");
        }
        assert!(is_alive(&agent));
        station.ok("touch ~/go; grid-dispatch --drain").says("2 landed");
        assert_eq!(station.await_line("app-1"), agent, "its agent ran once");
    }
}

#[test]
fn a_dispatcher_that_ends_before_the_agent_starts_leaves_no_claim_for_good() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let station = Station::new()
            .agent("touch x")
            .set_text("worktree.setup", "echo $$ >~/setup; test -e ~/go || sleep 300")
            .bead("app-1");
        let dispatcher = station.background("exec grid-dispatch -c worktree.timeout=3s");
        station.await_line("setup");
        dispatcher.signal(signal);
        station.ok("touch ~/go; grid-dispatch --drain").says("1 landed");
        let states: Vec<_> = station
            .sessions("app-1")
            .iter()
            .map(|session| session["metadata"]["state"].to_string())
            .collect();
        assert_eq!(
            BTreeSet::from_iter(states),
            BTreeSet::from([r#""asleep""#.into(), r#""closed""#.into()])
        );
    }
}

#[test]
fn a_scripts_claim_is_left_until_its_lease_runs_out() {
    let station = Station::new().agent("touch x").bead("app-1");
    assert_eq!(station.ok("grid-beadw claim app-1 >/dev/null; grid-dispatch --drain").stdout, "");
    station
        .ok("grid-dispatch --drain -c dispatch.lease=0s")
        .says("released a claim")
        .says("1 landed");
}

#[test]
fn a_running_dispatcher_picks_up_new_beads() {
    let station =
        Station::new().agent("touch x; echo done >~/ran").set_text("dispatch.interval", "50ms");
    let dispatcher = station.background("exec grid-dispatch");
    let station = station.bead("app-1");
    eventually("the bead to land", || {
        station
            .sessions("app-1")
            .iter()
            .any(|session| session["metadata"]["reap_outcome"] == "removed")
    });
    dispatcher.signal(Signal::SIGTERM).exits(143);
}

#[test]
fn an_agent_that_opens_its_bead_again_is_not_run_twice() {
    let station = Station::new()
        .agent("touch x; grid-beadw update $GRID_BEAD_ID --status open")
        .bead("app-1");
    station.ok("grid-dispatch --drain").says("1 landed");
    assert_eq!(station.ok("grid-ready").stdout, "");
}

#[test]
fn a_bead_that_is_ours_by_its_rig_goes_all_the_way() {
    let station = Station::new().agent("touch x");
    station.ok("grid-beadw create --id web-1 --title T --metadata rig=app");
    let job = station
        .ok("grid-beadw claim web-1 | grid-spawn run | grid-land | grid-reap | grid-beadw session")
        .job();
    assert!(job["session"]["id"].as_str().unwrap().starts_with("app-"), "{job}");
    assert_eq!(station.sessions("web-1")[0]["metadata"]["reap_outcome"], "removed");
}
