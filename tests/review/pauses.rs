//! Trouble that every bead would meet.

use serde_json::json;

use super::{DRAIN, claude, gate, station};
use crate::support::{assert_has, eventually};

fn fails_with(status: u16) -> String {
    format!(
        r#"echo $GRID_BEAD_ID >>~/ran
        if test -e ~/mended; then touch x; result; else result ',"is_error":true,"api_error_status":{status}'; fi"#
    )
}

#[test]
fn a_limit_a_lost_login_or_no_credit_pauses_that_agent_alone_and_is_said_once() {
    for (status, cause) in [(429, "rate_limited"), (401, "auth"), (402, "no_credit")] {
        let station = claude(&fails_with(status))
            .set("dispatch.jobs", "1")
            .set("recovery.crashes", "1")
            .set_text("budget.pause", "1h");
        let station = station.bead("app-2").script("../bin/pi", "touch ~/other");
        station.ok("grid-beadw create --id app-3 --title Other --label agent:pi --priority 4");
        let ran = station.sh("grid-dispatch --drain; test -e ~/other").says("claude is paused");
        assert_eq!(
            ran.stderr
                .lines()
                .filter(|line| line.contains("claude is paused") && !line.contains("(paused)"))
                .count(),
            1,
            "{ran}"
        );
        station.sh("grid-dispatch --drain").exits(3);
        assert_eq!(station.ok("test -e ~/other; cat ~/ran").text(), "app-1");
        assert_has(
            &station.sessions("app-1")[0]["metadata"],
            json!({ "state": "asleep", "crash_count": "0", "gate": null }),
        );
        assert_eq!(station.told("station.paused", "cause"), [cause]);
        station.ok("grid-status").says("claude is paused");
        station
            .ok("touch ~/mended; grid-traj tick --retry; grid-dispatch --drain")
            .says("2 landed");
    }
}

#[test]
fn a_dispatcher_that_runs_on_tries_again_by_itself() {
    let station =
        claude(&fails_with(429)).set_text("budget.pause", "20ms").set("recovery.crashes", "1");
    let dispatcher = station.background("exec grid-dispatch");
    eventually("three tries", || station.sh("test $(wc -l <~/ran) -ge 3").status == 0);
    station.ok("touch ~/mended");
    eventually("it to land", || station.standing("app-1")["stage"] == "in_review");
    let ran = dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
    assert!(ran.stderr.matches("claude is paused").count() <= 1, "{ran}");
    assert_eq!(station.records("station.paused").len(), 1);
}

#[test]
fn low_disk_pauses_dispatch() {
    let station = station().set_text("budget.free_disk", "1000 PiB");
    station.sh(DRAIN).exits(3).says("is free for");
    assert_eq!(
        station.ok("grid-status >&2; grid-ready").says("dispatch is paused").ids(),
        ["app-1"]
    );
    station.ok("grid-dispatch --drain -c budget.free_disk=1KiB").says("1 landed");
}

#[test]
fn a_bead_that_alone_is_refused_lets_another_try_and_then_waits_at_a_gate() {
    for jobs in ["1", "2"] {
        let script = format!(
            "test $GRID_BEAD_ID = app-1 || {{ touch x; result; exit; }}\n{}",
            fails_with(429)
        );
        let station = claude(&script).set_text("budget.pause", "10ms").set("dispatch.jobs", jobs);
        let dispatcher = station.background("exec grid-dispatch");
        station.await_line("ran");
        let station = station.bead("app-2");
        eventually("the other bead to land", || station.standing("app-2")["stage"] == "in_review");
        eventually("a gate", || !station.ok("grid-beadw gate").stdout.is_empty());
        dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
        assert!(gate(&station)["reason"].as_str().unwrap().contains("worked for another bead"));
        station.bead("app-3").ok(DRAIN).says("1 landed");
    }
}

#[test]
fn beads_that_are_all_refused_get_no_gate() {
    let station = claude(&fails_with(429)).set_text("budget.pause", "1h").bead("app-2");
    for _ in 0..5 {
        station.sh("grid-traj tick --retry; grid-dispatch --drain --jobs 1").says("(paused)");
    }
    assert_eq!(station.ok("grid-beadw gate; sort -u ~/ran").text(), "app-1\napp-2");
}
