//! `grid-traj tick`.

use serde_json::{Value, json};

use super::{WAITS, quick, story};
use crate::support::{Background, Station, assert_has, eventually, is_alive};

fn tick(station: &Station) -> Value {
    station.ok("grid-traj tick").job()
}

#[test]
fn an_unknown_outcome_is_settled_once_from_a_probe() {
    let station = quick(&format!("touch half; {WAITS}"));
    let session = station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"].clone();
    let agent = station.await_line("app-1");
    station.ok(&format!("kill -9 {}", session["supervisor_pid"]));
    tick(&station);
    assert!(
        is_alive(&agent) && station.records("attempt.terminal").is_empty(),
        "an orphan has not ended"
    );

    station.ok(&format!("kill -9 {agent}"));
    eventually("all to end", || station.processes().is_empty());
    assert_has(&tick(&station)["changed"], json!({ "intake": 1, "settle": 1 }));
    let ([terminal], [settled]) =
        (&station.records("attempt.terminal")[..], &station.records("attempt.settled")[..])
    else {
        panic!()
    };
    assert!(terminal["payload"]["outcome"] == "unknown" && terminal["provenance"] == "inferred");
    let found = json!({ "has_commits": false, "uncommitted_files": 1 });
    assert_has(
        &settled["payload"],
        json!({ "resolves": terminal["record_id"], "outcome": "lost", "worktree": found }),
    );
    assert_has(&story(&station), json!({ "state": "asleep", "exit_outcome": "lost" }));
    assert_eq!(tick(&station)["passes"], 1);
    station.ok("grid-traj verify");
}

#[test]
fn an_orphan_is_ended_at_its_deadline() {
    let station = quick(WAITS).set_text("agent.timeout", "1h");
    let session = station.ok("grid-spawn start app-1").job()["session"].clone();
    let agent = station.await_line("app-1");
    station.ok(&format!(
        r#"kill -9 {}; sed -i 's/"secs":3600/"secs":0/' .git/grid/sessions/*/1/plan.json"#,
        session["supervisor_pid"]
    ));
    eventually("the orphan's end", || tick(&station).is_object() && !is_alive(&agent));
}

#[test]
fn a_removal_without_its_record_is_backfilled() {
    let station = Station::plain();
    station.ok(
        "grid-worktree add app-1 app-2 app-3; rm -r '../my répo.grid'/app/app-1; grid-reap app-2",
    );
    assert_eq!(tick(&station)["changed"]["reaped"], 1);
    station.ok("grid-worktree add app-1; grid-traj tick");
    let reaped: Vec<_> = station
        .records("worktree.reaped")
        .iter()
        .map(|record| format!("{} {}", record["bead_id"], record["provenance"]))
        .collect();
    assert_eq!(reaped, [r#""app-2" "observed""#, r#""app-1" "inferred""#]);
    assert_eq!(station.records("worktree.provisioned").len(), 4);
}

#[test]
fn a_reaper_that_is_killed_half_way_has_its_records_completed() {
    let station = Station::plain();
    let real = station.ok("grid-worktree add app-1 >&2; command -v git").text().to_owned();
    let station = station.script(
        "../bin/git",
        &format!(r#"case "$*" in *"update-ref --stdin") kill -9 $PPID;; esac; exec {real} "$@""#),
    );
    station.sh("grid-reap app-1").exits(137);
    tick(&station);
    assert_eq!(station.records("worktree.reaped").len(), 1);
    assert_eq!(station.told("effect.ack", "outcome"), ["done"]);
}

#[test]
fn only_an_agent_that_neither_writes_nor_edits_is_stalled_and_only_crossings_are_logged() {
    let agent = "case $GRID_BEAD_ID in
        app-1) until test -e ~/go; do sleep 0.05; done; while :; do echo back; sleep 0.05; done;;
        app-2) mkdir -p a/b; while :; do date +%N >a/b/c; sleep 0.05; done;;
        app-3) while :; do echo busy; sleep 0.05; done;; esac";
    let station = Station::plain().agent(agent).set_text("recovery.stall", "4s");
    station.ok("grid-spawn start app-1 app-2 app-3");
    let mut scanned = 0;
    eventually("a stall", || {
        scanned += tick(&station)["scan"]["entries"].as_u64().unwrap();
        !station.records("attempt.liveness").is_empty()
    });
    let stalled: Vec<_> = station
        .ok("grid-status")
        .jobs()
        .iter()
        .map(|job| job["execution"]["stalled"].clone())
        .collect();
    assert!(scanned > 0 && stalled == [true, false, false], "{stalled:?}");
    station.ok("grid-traj tick; grid-traj tick; touch ~/go");
    eventually("its return", || {
        tick(&station).is_object() && station.records("attempt.liveness").len() > 1
    });
    let logged: Vec<_> = station
        .records("attempt.liveness")
        .iter()
        .map(|record| format!("{} {}", record["bead_id"], record["type"]))
        .collect();
    assert_eq!(
        logged,
        [r#""app-1" "attempt.liveness.lost""#, r#""app-1" "attempt.liveness.regained""#]
    );
}

#[test]
fn a_worktree_that_is_too_large_to_scan_proves_no_stall() {
    let station = Station::plain()
        .agent("sleep 600")
        .set_text("recovery.stall", "0s")
        .set("recovery.scan_entries", "2");
    station.ok("grid-spawn start app-1");
    assert_has(&tick(&station)["scan"], json!({ "cut_short": 1, "entries": 2 }));
    assert!(station.records("attempt.liveness").is_empty());
    assert_has(
        &station.ok("grid-status").job()["execution"],
        json!({ "evidence": "live", "activity": "unverifiable", "stalled": false }),
    );
}

/// Closes a bead behind grid's back.
fn close_from_outside(station: &Station, id: &Value) {
    let mut bead = station.stored(id.as_str().unwrap());
    bead["status"] = "closed".into();
    station.feed("grid-beadw import", bead.to_string()).exits(0);
}

#[test]
fn a_session_closed_from_outside_loses_its_agent_after_the_grace_and_gets_one_terminal() {
    let station = quick(WAITS);
    let session = station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"].clone();
    let (agent, waiter) =
        (station.await_line("app-1"), station.background("grid-spawn wait app-1"));
    close_from_outside(&station, &session["id"]);
    tick(&station);
    assert!(is_alive(&agent));
    let ticks = [(); 3].map(|()| station.background("grid-traj tick -c recovery.heal_grace=0s"));
    for ran in ticks.map(Background::wait) {
        ran.exits(0);
    }
    waiter.wait().exits(1);
    assert!(!is_alive(&agent));
    let [terminal] = &station.records("attempt.terminal")[..] else { panic!() };
    assert_has(
        terminal,
        json!({ "provenance": "reconstructed", "attempt_id": session["attempt_id"] }),
    );
    assert_eq!(
        station.ok("grid-dispatch --drain; grid-status").says("its session was closed").stdout,
        ""
    );
    station.ok("touch ~/go; grid-beadw release app-1; grid-dispatch --drain").says("1 landed");
}

#[test]
fn a_real_terminal_within_the_grace_stands_and_a_session_with_no_attempt_gets_one_too() {
    let station = quick(WAITS).bead("app-2");
    for command in ["grid-beadw claim app-1 | grid-spawn start", "grid-beadw claim app-2"] {
        close_from_outside(&station, &station.ok(command).job()["session"]["id"]);
    }
    station.ok("grid-traj tick; touch ~/go; grid-spawn wait app-1; grid-traj tick");
    assert_eq!(station.told("attempt.terminal", "outcome"), ["succeeded"]);
    station.ok("for n in 1 2; do grid-traj tick -c recovery.heal_grace=0s; done; grid-beadw release app-2; grid-traj verify");
    let provenances: Vec<_> = station
        .records("attempt.terminal")
        .iter()
        .map(|record| record["provenance"].clone())
        .collect();
    assert_eq!(provenances, ["observed", "reconstructed"]);
}

#[test]
fn an_agent_that_closes_its_own_bead_is_not_stopped() {
    let station = quick(&format!("grid-beadw close $GRID_BEAD_ID; {WAITS}"))
        .set_text("recovery.heal_grace", "0s");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    let agent = station.await_line("app-1");
    station.ok("grid-traj tick; grid-traj tick");
    assert!(is_alive(&agent));
    station.ok("touch ~/go; grid-dispatch --drain").says("1 landed");
    assert_eq!(station.stored("app-1")["status"], "in_progress");
}

#[test]
fn only_a_claim_with_no_attempt_is_released_and_only_after_its_lease() {
    let station = quick("true").bead("app-2").bead("app-3").set("recovery.rows", "1");
    station.ok("grid-beadw claim app-1 app-2 app-3; grid-spawn run app-3; grid-traj tick");
    assert_eq!(station.ok("grid-ready").stdout, "");
    let tick = station.ok("grid-traj tick -c dispatch.lease=0s").job();
    assert_eq!((&tick["changed"]["leases"], &tick["passes"]), (&json!(2), &json!(3)));
    assert_eq!(station.ok("grid-ready").ids(), ["app-1", "app-2"]);
}

#[test]
fn a_claim_that_waits_in_a_live_pipeline_outlasts_its_lease() {
    let station = quick(WAITS).bead("app-2").set("dispatch.jobs", "1");
    let script = station.background("grid-ready | grid-beadw claim | grid-spawn run");
    station.await_line("app-1");
    eventually("both claims", || station.ok("grid-ready").stdout.is_empty());
    station.ok("grid-traj tick -c dispatch.lease=0s; touch ~/go");
    assert_eq!(script.wait().exits(0).ids(), ["app-1", "app-2"]);
}

#[test]
fn five_failed_passes_running_file_one_note() {
    let station = quick("true");
    station.ok("grid-beadw claim app-1; mkdir .beads");
    let station = station.script("../bin/bd", "echo down >&2; exit 1");
    for pass in 1..=7 {
        station.sh("grid-traj tick").exits(1);
        assert_eq!(station.records("attempt.note").len(), usize::from(pass >= 5));
    }
    station.ok("grid-status").says("the obligation closed has failed 5 passes running");
    assert_eq!(station.ok("rmdir .beads; grid-traj tick; grid-status").stderr, "");
}
