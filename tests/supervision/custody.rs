//! Ending all that an agent started, and nothing else.

use serde_json::json;

use super::{GATE, IDLE, open_gate, pick, station};
use crate::support::{eventually, is_alive};

#[test]
fn sigterm_is_enough_for_most_and_reaches_a_stopped_process() {
    let station = station(r#"setsid sh -c 'echo $$ >"$HOME/child"; exec sleep 600' & wait"#);
    station.ok("grid-spawn start app-1");
    let child = station.await_line("child");
    let exit = &station.ok(&format!("kill -STOP {child}; grid-spawn stop app-1")).job()["exit"];
    assert_eq!(pick(exit, "outcome ended_by signal"), json!(["cancelled", "sigterm", 15]));
    assert!(!is_alive(child));
}

#[test]
fn an_agent_may_clean_up_in_its_grace_and_is_still_no_success() {
    let station = station(
        r#"trap 'sh -c "echo tidy"; exit 0' TERM; echo >"$HOME/ready"; while :; do sleep 0.05 || :; done"#,
    );
    station.ok("grid-spawn start app-1");
    station.await_line("ready");
    let exit = &station.ok("grid-spawn stop app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome code summary"), json!(["cancelled", 0, "tidy"]));
}

#[test]
fn a_tree_that_keeps_forking_is_ended() {
    let agent =
        r#"trap '' TERM; echo >"$HOME/ready"; while :; do (setsid sleep 600 &); sleep 0.01; done"#;
    let station = station(agent).set_text("spawn.stop_grace", "100ms");
    station.ok("grid-spawn start app-1");
    station.await_line("ready");
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["ended_by"], "sigkill");
    eventually("no process to be left", || station.processes().is_empty());
}

#[test]
fn the_same_program_by_hand_or_under_another_station_gets_no_signal() {
    let (ours, theirs) = (station(IDLE), station(IDLE));
    theirs.ok("grid-spawn start app-1");
    ours.ok("grid-spawn start app-1");
    let mut by_hand = ours.background("cd '../my répo.grid'/app/app-1; exec sleep 600");
    let (our_agent, their_agent) = (ours.await_line("ready"), theirs.await_line("ready"));
    ours.ok("grid-spawn stop --all");
    assert!(!is_alive(our_agent) && is_alive(their_agent) && by_hand.is_running());
    assert_eq!(by_hand.signal(nix::sys::signal::SIGUSR1).status, 128 + nix::libc::SIGUSR1);
}

#[test]
fn children_that_outlive_the_agent_are_waited_for() {
    let station = station(&format!("({GATE}; echo late >late) &"));
    let job = station.ok("grid-spawn start app-1").job();
    let mut waiting =
        station.background("grid-spawn wait app-1; cat '../my répo.grid'/app/app-1/late");
    eventually("the agent to exit", || !is_alive(&job["session"]["pid"]));
    for step in ["grid-spawn start", "grid-land", "grid-reap"] {
        station.sh(&format!("{step} app-1")).fails(3, "agent_running");
    }
    assert!(waiting.is_running());
    open_gate(&station);
    assert!(waiting.wait().exits(0).stdout.ends_with("}\nlate\n"));
}

#[test]
fn after_their_grace_they_are_ended_and_the_agent_keeps_its_outcome() {
    let station = station("setsid sleep 600 & echo $!").set_text("spawn.orphan_grace", "50ms");
    let exit = &station.ok("grid-spawn run app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome code ended_by"), json!(["succeeded", 0, "sigterm"]));
    assert!(!is_alive(exit["summary"].as_str().unwrap()));
}

#[test]
fn the_deadline_ends_an_attempt_as_a_timeout() {
    let station = station("exec sleep 600").set_text("agent.timeout", "100ms");
    let job = station.sh("grid-spawn run app-1").fails(1, "agent_failed");
    assert_eq!(pick(&job["exit"], "class signal ended_by"), json!(["timeout", 15, "sigterm"]));
}

#[test]
fn the_agent_outlives_an_interrupted_caller() {
    let station = station(&format!(r#"echo >"$HOME/ready"; {GATE}"#));
    let caller = station.background("exec grid-spawn run app-1");
    station.await_line("ready");
    caller.signal(nix::sys::signal::SIGKILL);
    open_gate(&station);
    assert_eq!(station.ok("grid-spawn wait app-1").job()["exit"]["outcome"], "succeeded");
}

#[test]
fn a_signal_to_the_supervisor_is_a_stop() {
    let station = station("exec sleep 600");
    for signal in ["TERM", "INT", "HUP", "QUIT"] {
        let job = station.ok("grid-spawn start app-1").job();
        let script =
            format!("kill -{signal} {}; grid-spawn wait app-1", job["session"]["supervisor_pid"]);
        station.sh(&script).fails(1, "agent_cancelled");
    }
}

#[test]
fn stop_all_signals_every_agent_before_it_waits_for_any() {
    // None of them exits until all have had SIGTERM.
    let station = station(
        r#"trap 'touch "$HOME/term.$GRID_BEAD_ID"' TERM; echo >"$HOME/$GRID_BEAD_ID"
        until [ "$(ls "$HOME" | grep -c ^term)" = 3 ]; do sleep 0.05 || :; done"#,
    );
    station.ok("grid-spawn start app-1 app-2 app-3");
    for id in ["app-1", "app-2", "app-3"] {
        station.await_line(id);
    }
    let stopped = station.background("grid-spawn stop --all").wait().exits(0).jobs();
    assert_eq!(stopped.iter().filter(|job| job["exit"]["ended_by"] == "sigterm").count(), 3);
}

#[test]
fn a_killed_agents_index_lock_is_cleared_once_it_is_dead() {
    let station =
        station(&format!(r#"touch -d yesterday "$(git rev-parse --git-path index.lock)"; {IDLE}"#));
    station.ok("grid-spawn run app-1 -- true");
    let earlier = station.ok("grid-spawn list").stdout;
    station.ok("grid-spawn start app-1");
    station.await_line("ready");
    station.ok("grid-spawn list; grid-spawn events app-1");
    station.feed("grid-spawn wait", earlier).exits(0);
    let lock = station.root.join(".git/worktrees/app-1/index.lock");
    assert!(lock.exists());
    station.ok("grid-spawn stop app-1");
    assert!(!lock.exists());
}
