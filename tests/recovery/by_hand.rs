//! What people and their scripts do beside a dispatcher.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{WAITS, quick, story};
use crate::support::{assert_has, eventually, is_alive};

#[test]
fn a_refused_second_run_does_not_make_the_agents_own_close_final() {
    let station = quick(&format!("grid-beadw close app-1; {WAITS}"));
    let dispatcher = station.background("exec grid-dispatch --drain");
    station.await_line("app-1");
    station.sh("grid-spawn run app-1 | grid-beadw session").fails(3, "agent_running");
    station.ok("grid-traj tick; touch ~/go");
    dispatcher.wait().exits(0).says("1 landed");
    assert_eq!(station.stored("app-1")["status"], "in_progress");
}

#[test]
fn a_command_given_by_hand_is_never_replaced_by_the_stations_agent() {
    let station = quick("echo paid >>~/ran; touch x");
    station.sh("grid-beadw claim app-1 | grid-spawn run -- false | grid-beadw session").exits(1);
    station.ok("grid-dispatch --drain; test ! -e ~/ran");
    let next = station.standing("app-1")["next"].as_str().unwrap().to_owned();
    station.ok(&format!("{next}; grid-dispatch --drain")).says("1 landed");
    station.sh("grid-spawn run app-1 -- false").exits(1);
    assert_eq!(station.ok("grid-dispatch --drain; cat ~/ran").text(), "paid");
    assert_eq!(station.standing("app-1")["stage"], "in_review");
}

#[test]
fn a_stop_or_a_close_reaches_a_restart_that_waits_for_a_slot() {
    for act in ["grid-spawn stop app-1", "grid-beadw close app-1"] {
        let station = quick("echo $GRID_RUNTIME_EPOCH >>~/ran; exit 1").set("dispatch.jobs", "1");
        station.sh("grid-dispatch --once").exits(1);
        station.ok("grid-spawn start app-2 -- sleep 600");
        let waiting = station.background("exec grid-spawn run --after 1 app-1");
        station.sh(act);
        station.sh("grid-spawn stop app-2");
        waiting.wait().exits(3);
        assert_eq!(station.await_line("ran"), "1", "{act}");
    }
}

#[test]
fn the_work_of_a_bead_that_a_person_closed_is_kept_and_not_pushed() {
    // The agent finishes before any tick could stop it.
    let station = quick(WAITS).set_text("dispatch.interval", "1h");
    let dispatcher = station.background("exec grid-dispatch --drain");
    station.await_line("app-1");
    station.ok("grid-beadw close app-1");
    assert_eq!(station.standing("app-1")["stage"], "working");
    station.ok("touch ~/go");
    dispatcher.wait();
    assert_eq!(
        station
            .ok(r#"git -C "$REMOTE" branch --list 'grid/*'; cat '../my répo.grid'/app/app-1/app-1"#)
            .text(),
        "x"
    );
    station.ok("grid-traj tick");
    assert!(station.on_terminal("grid-status").contains("Worktrees kept (1)"));
}

#[test]
fn landing_by_hand_mends_a_hold() {
    let station = quick("touch x; exit 1").set("recovery.crashes", "1");
    station.sh("grid-dispatch --drain").exits(1);
    station.ok("grid-land app-1 --allow unfinished | grid-beadw session");
    assert_eq!(station.standing("app-1")["stage"], "in_review");
    assert_has(&story(&station), json!({ "state": "asleep", "gate": "" }));
}

#[test]
fn sigterm_to_a_supervisor_is_no_stop() {
    let station = quick(WAITS);
    let session = &station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"];
    let agent = station.await_line("app-1");
    station.ok(&format!("kill {}", session["supervisor_pid"]));
    eventually("the agent to end", || !is_alive(&agent));
    station.ok("touch ~/go; grid-dispatch --drain").says("crash 1 of 3").says("1 landed");
}

#[test]
fn a_stop_outlasts_a_quarantine_and_stop_all_reaches_a_backoff() {
    for (crashes, stop) in [("1", "grid-spawn stop app-1"), ("3", "grid-spawn stop --all")] {
        let station = quick("echo $GRID_RUNTIME_EPOCH >>~/ran; exit 1")
            .set("recovery.crashes", crashes)
            .set_text("recovery.quarantine", "1ms");
        station.sh(&format!("grid-dispatch --once || {stop}"));
        station.sh("grid-dispatch --drain -c recovery.auto_release=true");
        assert_eq!(
            (&*station.await_line("ran"), &station.standing("app-1")["cause"]),
            ("1", &json!("stopped"))
        );
    }
}

#[test]
fn a_lost_claim_is_made_again_from_the_ledger() {
    let station = quick("touch x");
    station.ok("grid-beadw claim app-1 | grid-spawn run; rm .git/grid/records/app-1.json");
    station.ok("grid-beadw session app-1; grid-dispatch --drain").says("1 landed");
}

#[test]
fn a_bead_that_could_not_be_begun_shows_in_status_and_can_be_tried_again() {
    let station = quick("touch x").set_text("worktree.setup", "test -e ~/mended");
    let dispatcher = station.background("exec grid-dispatch");
    eventually("the note", || {
        station.ok("grid-status").stderr.contains("app-1 could not be begun")
    });
    station.ok("touch ~/mended; grid-traj tick --retry app-1");
    eventually("it to land", || station.standing("app-1")["stage"] == "in_review");
    dispatcher.signal(Signal::SIGTERM);
}
