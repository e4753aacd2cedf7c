//! Only a run that has really finished is a success, and only real work is paid for.

use super::{DRAIN, assert_nothing_pushed, attempts, prompt, pushed_files};

#[test]
fn the_work_of_a_failed_run_lands_only_when_somebody_has_changed_it_or_says_so() {
    for goes_on in [
        "echo rest >>half; grid-land app-1",
        "git add half; git commit -qm mine; grid-land app-1",
        "grid-land app-1 --allow unfinished",
    ] {
        let station = attempts(&["echo half >half; exit 1"]);
        station.sh("grid-spawn run app-1").exits(1);
        for lands in ["grid-land app-1", "grid-worktree add app-1 | grid-land"] {
            station.sh(lands).says("--allow unfinished").fails(1, "agent_failed");
        }
        assert_nothing_pushed(&station);
        station.within("app-1", goes_on);
        assert_eq!(pushed_files(&station), "half");
    }
}

const ONE_PART: &str = "touch one; git add one; git commit -qm one; touch two";

#[test]
fn an_agent_whose_worktree_is_deleted_under_it_runs_again() {
    let station = attempts(&[&format!(r#"{ONE_PART}; rm -rf "$PWD""#), "test -e one; touch two"]);
    station.ok(DRAIN);
    assert_eq!(pushed_files(&station), "one two");
}

#[test]
fn so_does_one_whose_worktree_is_deleted_before_its_work_has_landed() {
    let station = attempts(&[ONE_PART, "touch two"]);
    station.ok(r#"grid-beadw claim app-1 | grid-spawn run; rm -rf "$TREES/app/app-1""#);
    station.sh("grid-land app-1").fails(1, "no_worktree");
    station
        .sh("grid-worktree add app-1 | grid-land")
        .says("grid-spawn run")
        .fails(1, "no_worktree");
    station.ok(DRAIN);
    assert_eq!(pushed_files(&station), "one two");
}

#[test]
fn no_agent_is_paid_for_a_bead_that_is_unknown_closed_or_blocked() {
    let station = attempts(&[]).bead("app-9");
    station.ok("grid-beadw close app-9; grid-beadw create --id app-2 --title Next --after app-1");
    station.sh("grid-spawn run app-99").fails(1, "bead_not_found");
    station.sh("grid-spawn run ap-1").fails(1, "bead_not_found");
    station.sh("grid-spawn run app-9").says("app-9 is closed").fails(3, "not_ready");
    station.sh("grid-spawn run app-2").says("waits for another bead").fails(3, "not_ready");
    assert_eq!(prompt(&station, 1), "");

    station.ok("grid-spawn run app-98 -- true");
    station.feed("grid-spawn run", r#"{"id": "app-99", "title": "From a script"}"#).exits(0);
    assert!(prompt(&station, 1).contains("From a script"));
}

#[test]
fn an_agents_output_stays_out_of_the_ledger() {
    let station = attempts(&["echo private-words; exit 1"]).set("recovery.crashes", "1");
    station.sh(DRAIN).exits(1);
    let beads = station.ok("grid-beadw export").stdout;
    assert!(beads.contains("quarantined") && !beads.contains("private-words"), "{beads}");
}
