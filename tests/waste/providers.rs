//! Outages, limits, and an agent that fails for every bead.

use jiff::{SignedDuration, Timestamp};

use super::{DRAIN, act, claude, gate, runs, station};

#[test]
fn an_outage_pauses_once_and_costs_no_bead_a_crash() {
    for error in [r#""api_error_status":503"#, r#""api_error_status":500"#] {
        let script = format!(
            r#"echo $GRID_BEAD_ID >>~/ran; test -e ~/up && {{ touch x; result; exit; }}; result ',"is_error":true,{error}'"#
        );
        let station =
            claude(&script).set("recovery.crashes", "1").set("dispatch.jobs", "1").bead("app-2");
        station.sh(DRAIN).says("claude is paused");
        assert_eq!(runs(&station), ["app-1"]);
        assert_eq!(station.told("station.paused", "cause"), ["outage"]);
        station.ok("touch ~/up; grid-traj tick --retry; grid-dispatch --drain").says("2 landed");
    }
}

#[test]
fn a_command_that_fails_alike_for_every_bead_pauses_once_and_quarantines_none() {
    let station = station().set("recovery.crashes", "1").set_text("budget.pause", "1h");
    let station = station.bead("app-2").bead("app-3").bead("app-4");
    act(&station, r#"echo "$GRID_BEAD_ID: no licence at $(date +%N)" >&2; exit 7"#);
    station.sh("grid-dispatch --drain; true").says("failed alike").says("no licence");
    station.sh(DRAIN).says("(paused)");
    assert!(runs(&station).len() <= 3, "{:?}", runs(&station));
    assert_eq!(station.told("station.paused", "cause"), ["failing_alike"]);
    assert_eq!(station.ok("grid-beadw gate").text(), "");
    station.ok("rm ~/act; grid-traj tick --retry; grid-dispatch --drain").says("4 landed");
}

#[test]
fn beads_that_still_fail_after_the_agent_has_worked_for_another_are_quarantined() {
    let station = station().set_text("budget.pause", "1h").bead("app-2");
    act(&station, "test $GRID_BEAD_ID = app-3 || exit 7; touch work");
    station.sh("grid-dispatch --drain; true");
    let station = station.bead("app-3");
    station.sh("grid-traj tick --retry; grid-dispatch --once");
    station.sh(DRAIN).exits(1);
    let gates = station.ok("grid-beadw gate").jobs();
    assert_eq!(Vec::from_iter(gates.iter().map(|job| &job["gate"]["cause"])), ["quarantine"; 2]);
}

#[test]
fn one_bead_that_fails_by_itself_pauses_nothing() {
    let station = station();
    act(&station, "exit 7");
    station.sh(DRAIN).exits(1);
    assert_eq!(gate(&station)["cause"], "quarantine");
    assert!(station.records("station.paused").is_empty());
}

#[test]
fn a_pause_ends_when_the_limit_says_that_it_resets() {
    let resets_at =
        Timestamp::from_second((Timestamp::now() + SignedDuration::from_hours(3)).as_second())
            .unwrap();
    let script = format!(
        r#"echo '{{"type":"rate_limit_event","rate_limit_info":{{"status":"rejected","resetsAt":{}}}}}'
        result ',"is_error":true,"api_error_status":429'"#,
        resets_at.as_second()
    );
    let shown = resets_at.strftime("%b %-d %T");
    claude(&script).env("TZ", "UTC").sh(DRAIN).says(&format!("claude is paused until {shown}"));
}
