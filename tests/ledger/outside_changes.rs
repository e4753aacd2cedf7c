//! A claimed bead is closed or deleted by a person, or left by its claimant.

use crate::support::Station;

const RUN: &str = "grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run";

/// Puts in a ledger that has every bead but `app-1`, as a delete in bd would leave it.
fn delete_behind_grids_back(station: &Station) {
    station.ok(r#"grid-beadw export | grep -v '^{"id":"app-1"' >"$HOME/rest"
        rm .git/grid/ledger.sqlite*; grid-beadw import <"$HOME/rest""#);
}

#[test]
fn a_bead_closed_through_grid_is_not_taken_for_its_agents_close() {
    let station = Station::new().agent("true").bead("app-1");
    let job = station.ok(RUN).stdout;
    station.ok("grid-beadw close app-1");
    station.feed("grid-beadw session", job).exits(0);
    assert_eq!(station.stored("app-1")["status"], "closed");
}

#[test]
fn a_close_after_the_landing_ends_the_session() {
    let station = Station::new().agent("echo work >new").bead("app-1");
    station.ok(&format!(
        r#"{RUN} | grid-land | grid-beadw session
        grid-beadw export | grep '^{{"id":"app-1"' | sed s/in_progress/closed/ | grid-beadw import
        grid-beadw session app-1"#
    ));
    assert_eq!(station.stored("app-1")["status"], "closed");
    assert_eq!(station.sessions("app-1")[0]["metadata"]["disposition"], "done");
}

#[test]
fn the_claim_on_a_deleted_bead_ends() {
    for (begin, end) in [("grid-beadw claim app-1", "release"), (RUN, "session")] {
        let station = Station::new().agent("true").bead("app-1");
        let job = station.ok(begin).stdout;
        delete_behind_grids_back(&station);
        station.feed(&format!("grid-beadw {end}"), job).exits(0);
        assert_eq!(
            station.sessions("app-1")[0]["metadata"]["state_reason"],
            "its bead was deleted"
        );
        let dispatch = station.ok("grid-dispatch --drain -c dispatch.lease=1ms");
        assert!(!dispatch.stderr.contains("app-1"), "{dispatch}");
    }
}

#[test]
fn a_claim_whose_claimant_is_gone_is_released_when_its_lease_runs_out() {
    let station = Station::new().agent("true").bead("app-1");
    let first = station.ok("grid-beadw claim app-1").job();
    assert_eq!(station.ok("grid-dispatch --drain").stdout, "");
    station.ok("grid-dispatch --drain -c dispatch.lease=1ms").says("released a claim");
    let session = station.stored(first["session"]["id"].as_str().unwrap());
    assert_eq!(session["metadata"]["disposition"], "voided");
}
