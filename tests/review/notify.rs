//! The notify command.

use serde_json::json;

use super::{DRAIN, claude, station};
use crate::support::{Forge, PIPELINE, assert_has, with_command_forge};

#[test]
fn it_hears_once_of_each_new_pull_request_and_gate_whoever_ran_the_step() {
    for (command, follow) in [(DRAIN, DRAIN), (PIPELINE, "grid-pr --all | grid-beadw session")] {
        // It may call grid, so no lock is held while it runs.
        let hears = "grid-status >/dev/null; grid-beadw update app-1 --notes heard; cat >>~/events";
        let (station, forge) = with_command_forge(station().set_text("notify.command", hears));
        station.ok(&format!("{command}; grid-worktree add app-1 | grid-land | grid-reap"));
        forge.close(1);
        station.ok(&format!("{follow} || test $? = 1; {follow}"));
        let [pr, gate] = &station.ok("cat ~/events").jobs()[..] else { panic!("not two events") };
        assert_has(pr, json!({ "v": 1, "event": "pr", "bead_id": "app-1", "title": "Do app-1" }));
        assert_eq!((&pr["pr"]["number"], &gate["gate"]["cause"]), (&json!(1), &json!("rejected")));
    }
}

#[test]
fn it_hears_once_of_a_pause() {
    let station = claude(r#"result ',"is_error":true,"api_error_status":429'"#)
        .set_text("notify.command", "cat >>~/events")
        .bead("app-2");
    station.sh("grid-dispatch --drain || grid-dispatch --drain");
    assert_has(
        &station.ok("cat ~/events").job()["pause"],
        json!({ "cause": "rate_limited", "agent": "claude" }),
    );
}

#[test]
fn one_that_fails_or_hangs_stops_nothing() {
    for command in ["exit 3", "no-such-program", "sleep 600"] {
        let station =
            station().set_text("notify.command", command).set_text("notify.timeout", "200ms");
        let (station, _forge) = with_command_forge(station.bead("app-2"));
        station.ok(DRAIN).says("notify.command").says("2 landed");
    }
}

#[test]
fn it_hears_of_each_time_that_the_disk_runs_low() {
    let station = station().set_text("notify.command", "cat >>~/events");
    let low = "grid-dispatch --drain -c budget.free_disk=1000PiB || test $? = 3";
    station.ok(&format!("{low}; {low}; {DRAIN}; grid-beadw create --title Next; {low}"));
    let [first, second] = &station.ok("cat ~/events").jobs()[..] else { panic!("not two events") };
    assert_ne!(first["id"], second["id"]);
}

#[test]
fn a_pull_request_without_an_address_goes_by_its_number() {
    let (station, forge) =
        with_command_forge(station().set_text("notify.command", "cat >>~/events"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/command_forge.sh");
    let bare = format!(r#"sh '{script}' ~/forge ~/remote.git | sed 's/,"url":"[^"]*"//g'"#);
    let station = station.script("../bin/bare", &bare).set("land.forge_command", r#"["bare"]"#);
    station.ok(DRAIN).says("app-1: pull request #1");
    forge.close(1);
    station.sh(DRAIN).says("pull request #1 was closed without a merge");
    assert_eq!(station.ok("cat ~/events").jobs()[0]["id"], "pr:app-1#1");
}
