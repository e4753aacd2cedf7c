use serde_json::json;

use super::{assert_has, fresh_ledger};

#[test]
fn a_session_moves_only_by_the_state_table() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    let job = station.ok("grid-beadw claim app-1").job();
    let id = job["session"]["id"].as_str().unwrap();
    let update = |args: &str| station.sh(&format!("grid-beadw update {id} {args}"));

    let refused = update("--notes Lost --transition drain");
    refused.says("allowed: spawn, close").fails(3, "invalid_transition");
    update("--metadata state=active").fails(3, "invalid_transition");
    assert!(station.stored(id)["notes"].is_null());
    for (command, state) in [
        ("spawn", "spawning"),
        ("activate", "active"),
        ("quarantine", "quarantined"),
        ("close", "closed"),
    ] {
        let moved = update(&format!("--transition {command}")).exits(0).job();
        assert_eq!(moved["bead"]["metadata"]["state"], state);
    }
    assert_eq!(station.stored(id)["status"], "closed");
    update("--transition restart").fails(3, "invalid_transition");
    station.sh("grid-beadw update app-1 --transition spawn").fails(1, "no_session");
}

#[test]
fn the_session_bead_follows_its_attempts() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    let story = || station.sessions("app-1")[0]["metadata"].clone();
    let crash = "grid-beadw claim app-1 | grid-worktree add | grid-spawn run -- sh -c 'exit 7' \
        | grid-beadw session | grid-beadw session";
    station.sh(crash).fails(1, "agent_failed");
    let crashed = json!({
        "state": "asleep", "exit_outcome": "failed", "exit_class": "crash", "exit_code": "7",
        "crash_count": "1", "runtime_epoch": "1", "error_code": "agent_failed",
        "branch": "grid/app-1", "worktree": station.worktree("app-1"),
    });
    assert_has(&story(), crashed);
    assert_eq!(station.stored("app-1")["status"], "in_progress");

    station.ok("grid-spawn start app-1 -- sleep 1000 | grid-beadw session");
    assert_has(&story(), json!({ "state": "active", "runtime_epoch": "2", "crash_count": "1" }));
    station.sh("grid-beadw release app-1").fails(3, "agent_running");
    station.sh("grid-beadw delete app-1").fails(3, "agent_running");

    station.sh("grid-spawn stop app-1");
    station.ok("grid-spawn run app-1 -- true; grid-beadw session app-1");
    let clean = json!({ "state": "asleep", "exit_outcome": "succeeded", "crash_count": "0" });
    assert_has(&story(), clean);
}

#[test]
fn a_job_that_fails_before_its_agent_starts_is_released() {
    let (station, _storage) = fresh_ledger();
    let station = station.agent("true").bead("app-1").set_text("worktree.setup", "exit 9");
    let job = station
        .sh(crate::support::PIPELINE.replace("grid-spawn run", "grid-spawn run -- true").as_str());
    assert_eq!(job.fails(1, "setup_failed")["bead"]["status"], "open");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
    let told = json!({ "state": "closed", "disposition": "voided", "error_code": "setup_failed" });
    assert_has(&station.sessions("app-1")[0]["metadata"], told);
}
