//! Every tool goes by a bead's one record, however the job reached it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{WAITS, quick, with_stand_in};
use crate::support::{Forge, Station, assert_has, eventually, with_command_forge};

const MERGE: &str =
    "git merge -q --squash origin/grid/app-1; git commit -qm Merge; git push -q origin main";
const KEEPS_PROMPT: &str = r#"cat >~/prompt.$GRID_RUNTIME_EPOCH; echo $GRID_RUNTIME_EPOCH >work"#;

/// What status says is next for the one open session.
#[track_caller]
fn next(station: &Station) -> Value {
    station.ok("grid-status").job()["next"].clone()
}

fn has_said(station: &Station, words: &str, times: usize) -> bool {
    let said = std::fs::read_to_string(station.home.join("said")).unwrap_or_default();
    said.matches(words).count() == times
}

#[test]
fn a_failed_verify_starts_a_round_with_or_without_a_pipe() {
    for steps in [
        "grid-land app-1 | grid-beadw session",
        "grid-land app-1 >&2 || :; grid-beadw session app-1",
    ] {
        let station = quick(KEEPS_PROMPT).set_text("land.verify", "echo not good; grep -x 2 work");
        station.ok("grid-beadw claim app-1 | grid-spawn run");
        let job = station.sh(steps).job();
        assert_eq!(job["standing"]["stage"], "restarting", "{steps}");
        assert_eq!(job["next"]["run"], json!(["grid-spawn", "start", "--after", "1", "app-1"]));
        station.ok("grid-dispatch --drain").says("1 landed");
        assert!(station.ok("cat ~/prompt.2").stdout.contains("not good"));
    }
}

#[test]
fn an_error_that_a_script_adds_is_remembered() {
    let station = quick("touch x");
    let adds = r#"sed 's/}$/,"error":{"code":"too_large","message":"it is too large"}}/'"#;
    station
        .sh(&format!("grid-beadw claim app-1 | grid-spawn run | {adds} | grid-beadw session"))
        .exits(1);
    let standing = station.ok("grid-beadw session app-1").job()["standing"].clone();
    assert_has(&standing, json!({ "cause": "failed", "reason": "it is too large" }));
    station.ok(r#"grid-dispatch --drain; ! git -C "$REMOTE" rev-parse -q --verify grid/app-1"#);
}

#[test]
fn a_reap_that_is_to_be_retried_is_still_retried_after_a_look_at_the_session() {
    let station = quick("touch x").set_text("worktree.fetch_age", "0s");
    station.ok("grid-beadw claim app-1 | grid-spawn run | grid-land");
    station.sh(r#"mv "$REMOTE" ~/away; grid-reap app-1 | grid-beadw session"#).exits(3);
    let job = station.ok(r#"mv ~/away "$REMOTE"; grid-beadw session app-1"#).job();
    assert_eq!(job["next"]["run"], json!(["grid-reap", "app-1"]));
    assert!(station.worktree("app-1").exists());
    station.ok("grid-dispatch --drain");
    assert!(!station.worktree("app-1").exists());
}

#[test]
fn work_that_a_person_mends_and_lands_after_a_stop_is_in_review_and_then_closed() {
    for after_stop in [":", "grid-beadw session app-1"] {
        let station = quick(WAITS);
        station.ok("grid-beadw claim app-1 | grid-spawn start");
        station.await_line("app-1");
        station.ok(&format!("grid-spawn stop app-1; {after_stop}"));
        station.within("app-1", "echo mended >app-1");
        station.ok("grid-land app-1");
        assert_eq!(station.ok("grid-beadw session app-1").job()["standing"]["stage"], "in_review");
        station.elsewhere("main", MERGE);
        station.ok("grid-dispatch --drain").says("1 merged");
        assert_eq!(station.stored("app-1")["status"], "closed");
    }
}

#[test]
fn status_and_the_dispatcher_see_a_landing_by_hand_with_no_look_at_the_session() {
    let station = quick(WAITS);
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    station.await_line("app-1");
    station.ok("grid-spawn stop app-1 | grid-beadw session");
    assert_eq!(station.standing("app-1")["cause"], "stopped");
    station.within("app-1", "echo mended >app-1");
    station.ok("grid-land app-1");
    assert_eq!(station.standing("app-1")["stage"], "in_review");
    station.elsewhere("main", MERGE);
    station.ok("grid-dispatch --drain").says("1 merged");
    assert!(!station.worktree("app-1").exists());
}

#[test]
fn what_a_step_says_reaches_the_person_under_the_dispatcher() {
    let station = quick("touch x").set_text("land.verify", "echo changed >>f");
    station.sh("grid-dispatch --drain").says("app-1: verify or a hook changed f");
}

#[test]
fn a_child_that_spends_the_budget_leads_to_one_budget_gate() {
    let agent = r#"init talk; until grep -qs talk "$GRID_HOME/sessions/$GRID_SESSION_ID/1/progress.json"; do sleep 0.02; done
        case $(cat) in *'be a child'*) burn b 500; exec sleep 600 ;; esac
        echo >>~/ran; burn a 600; grid-task fork --agent-session talk --label a --text 'be a child' --wait >&2; exit 1"#;
    let station = Station::new()
        .stand_in(agent)
        .set_text("agent.kind", "claude")
        .set_text("recovery.backoff", "10ms")
        .set("budget.bead_tokens", "1000")
        .bead("app-1");
    let job = station.sh("grid-dispatch --drain").exits(1).job();
    assert_eq!(job["standing"]["cause"], "budget");
    assert_eq!(station.told("gate.opened", "cause"), ["budget"]);
    assert_eq!(station.ok("wc -l <~/ran").text(), "1");
    let jobs = station.ok("grid-status").jobs();
    let parent = jobs.iter().find(|job| job["bead"]["id"] == "app-1").unwrap();
    assert_eq!(parent["spend"]["input_tokens"], 1100);
}

#[test]
fn the_summary_is_current_and_its_hints_work() {
    let station = quick("test -e ~/mended && touch x; true").bead("app-2");
    let dispatcher = station.background("exec grid-dispatch 2>~/said");
    eventually("two gates", || has_said(&station, "held, as", 2));
    station.ok("grid-beadw gate app-1 --give-up");
    dispatcher.signal(Signal::SIGTERM);

    let said = station.ok("cat ~/said").stdout;
    let (_, summary) =
        said.split_once("0 landed, 1 with no change, 0 failed, 1 ended by a person").unwrap();
    assert!(summary.contains("app-1: a person gave it up"), "{summary}");
    let hints: Vec<_> = summary.split('`').skip(1).step_by(2).collect();
    assert_eq!(hints, ["grid-spawn logs app-2", "grid-beadw gate app-2 --retry"]);
    station.ok(&hints.join("; "));
    station.ok("touch ~/mended; grid-dispatch --drain").says("1 landed");
}

#[test]
fn what_a_script_adds_to_the_bead_is_in_every_prompt() {
    let station = quick(&format!("{KEEPS_PROMPT}; test $GRID_RUNTIME_EPOCH = 3"));
    station.ok("grid-beadw update app-1 --description 'Do it.'");
    let adds = r#"sed 's/"Do it\."/"Do it. Be brief."/'"#;
    station.sh(&format!("grid-beadw claim app-1 | {adds} | grid-worktree add | grid-spawn run | grid-beadw session")).exits(1);
    station.sh("grid-spawn run app-1").exits(1);
    station
        .ok("grid-beadw update app-1 --description 'Do that.'; grid-dispatch --drain")
        .says("1 landed");
    for (epoch, words) in
        [(1, "Do it. Be brief."), (2, "Do it. Be brief."), (3, "Do that. Be brief.")]
    {
        let prompt = station.ok(&format!("cat ~/prompt.{epoch}")).stdout;
        assert_eq!(prompt.matches(words).count(), 1, "{epoch}: {prompt}");
    }
    assert_eq!(station.stored("app-1")["description"], "Do that.");
}

#[test]
fn status_does_not_ask_for_a_landing_that_was_done_without_a_claim() {
    let station = quick("touch x");
    station.ok("grid-spawn run app-1");
    assert_eq!(station.standing("app-1")["next"], "grid-land app-1 | grid-reap");
    station.ok("grid-spawn run app-1 | grid-land");
    assert_eq!(station.standing("app-1")["next"], "grid-reap app-1");
    assert_eq!(next(&station)["run"], Value::Null);
}

#[test]
fn the_cap_on_open_pull_requests_is_said_each_time_that_it_is_reached() {
    let station =
        quick("touch $GRID_BEAD_ID").set("budget.open_prs", "1").set_text("review.poll", "50ms");
    let (station, forge) = with_command_forge(station.bead("app-2").bead("app-3"));
    let dispatcher = station.background("exec grid-dispatch 2>~/said");
    eventually("the first pull request", || station.standing("app-1")["stage"] == "in_review");
    assert!(has_said(&station, "budget.open_prs", 1));
    forge.merge(1);
    eventually("the second pull request", || station.standing("app-2")["stage"] == "in_review");
    dispatcher.signal(Signal::SIGTERM);
    assert!(has_said(&station, "budget.open_prs", 2));
}

#[test]
fn an_interrupt_during_a_restart_does_not_land_the_old_attempt() {
    let station = quick("touch x")
        .set_text("land.verify", "test -e x || exit 0; echo >>~/verified; test -e ~/mended");
    station.sh("grid-dispatch --once").exits(1);
    let waits = r#"echo >~/restarting; until test -e ~/go; do sleep 0.02; done; exec $REAL "$@""#;
    let station = with_stand_in(station, "grid-beadw", waits);
    let dispatcher = station.background("touch ~/mended; exec grid-dispatch 2>~/said");
    station.await_line("restarting");
    station.ok(&format!("kill -TERM {}", dispatcher.pid()));
    eventually("the interrupt", || has_said(&station, "interrupted", 1));
    station.ok("touch ~/go");
    dispatcher.wait().exits(143);

    station.ok(r#"! git -C "$REMOTE" rev-parse -q --verify grid/app-1"#);
    assert_eq!(station.ok("wc -l <~/verified").text(), "1");
    assert_eq!(station.records("attempt.process.started").len(), 1);
    assert_eq!(station.standing("app-1")["stage"], "restarting");
}

#[test]
fn status_the_tick_the_session_step_and_the_dry_run_print_the_same_next() {
    let station = quick("touch x");
    station.ok("grid-beadw claim app-1");
    for (expected, then) in [
        ("grid-worktree add app-1", ":"),
        ("grid-spawn start --after 0 app-1", "grid-spawn wait app-1"),
        ("grid-land app-1", "grid-reap app-1"),
        ("grid-pr app-1", ":"),
    ] {
        let of_session = station.ok("grid-beadw session app-1").job()["next"].clone();
        assert_eq!(of_session["run"], json!(expected.split(' ').collect::<Vec<_>>()));
        assert_eq!(next(&station), of_session);
        assert_eq!(station.ok("grid-traj tick").job()["next"]["app-1"], of_session);
        assert_eq!(station.ok("grid-dispatch --dry-run").job()["next"], of_session);
        station.ok(&format!("{expected} </dev/null; {then}"));
    }
}
