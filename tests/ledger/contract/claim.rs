use serde_json::json;

use super::{assert_has, fresh_ledger};

#[test]
fn a_claim_marks_the_bead_and_mints_a_session_and_a_release_undoes_it() {
    let (station, _storage) = fresh_ledger();
    station.ok("grid-beadw create --id app-1 --title T --metadata mine=kept");
    let job = station.ok("grid-ready | grid-beadw claim").job();
    let (bead, session) = (station.stored("app-1"), job["session"]["id"].as_str().unwrap());
    assert_has(&bead, json!({ "status": "in_progress", "assignee": "grid-controller" }));
    assert_has(&bead["metadata"], json!({ "grid_session": session, "mine": "kept" }));
    let minted = station.stored(session);
    assert_has(&minted, json!({ "issue_type": "session", "status": "open" }));
    let story = json!({
        "state": "start_pending", "rig": "app", "work_bead": "app-1",
        "station": bead["metadata"]["grid_station"].as_str().unwrap(),
    });
    assert_has(&minted["metadata"], story);
    assert_eq!(station.ok("grid-ready").stdout, "");
    station.sh("grid-beadw claim app-1").fails(3, "already_claimed");

    station.ok("grid-beadw release app-1 --reason '--not today'; grid-beadw release app-1");
    let free = json!({ "status": "open", "assignee": null, "metadata": { "mine": "kept" } });
    assert_has(&station.stored("app-1"), free);
    let voided = station.stored(session);
    assert_has(&voided, json!({ "status": "closed", "close_reason": "--not today" }));
    assert_has(&voided["metadata"], json!({ "state": "closed", "disposition": "voided" }));

    assert_ne!(station.ok("grid-ready | grid-beadw claim").job()["session"]["id"], session);
    // The job of the first claim has no say over the second.
    station.feed("grid-beadw release", job.to_string()).fails(3, "not_our_claim");
    assert_eq!(station.stored("app-1")["status"], "in_progress");
}

#[test]
fn racing_claims_have_one_winner_whom_the_losers_do_not_release() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    let jobs =
        station.ok("for n in 1 2 3 4; do grid-beadw claim app-1 | grid-beadw session & done; wait");
    let (won, lost): (Vec<_>, Vec<_>) =
        jobs.jobs().into_iter().partition(|job| job["error"].is_null());
    assert_eq!((won.len(), lost.len()), (1, 3), "{jobs}");
    for job in lost {
        station.feed("grid-beadw release", job.to_string()).fails(3, "already_claimed");
    }
    assert_eq!(station.stored("app-1")["metadata"]["grid_session"], won[0]["session"]["id"]);
    assert_eq!(station.sessions("app-1").len(), 1);
}

#[test]
fn the_claims_of_people_and_of_other_stations_are_left_alone() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1").bead("app-2");
    station.ok("grid-beadw update app-1 --assignee ada
        grid-beadw update app-2 --assignee grid-controller --status in_progress \
            --metadata grid_station=far --metadata grid_session=app-s1");
    let before = station.ok("grid-beadw export").stdout;
    for (id, holder) in [("app-1", "by ada"), ("app-2", "by station far")] {
        station.sh(&format!("grid-beadw claim {id}")).says(holder).fails(3, "already_claimed");
        station.sh(&format!("grid-beadw release {id}")).fails(3, "not_our_claim");
    }
    assert_eq!(station.ok("grid-beadw export").stdout, before);
}

#[test]
fn a_blocked_bead_is_not_claimed() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    station.ok("grid-beadw create --id app-2 --title T --after app-1");
    station.sh("grid-beadw claim app-2").fails(3, "not_ready");
    assert!(station.sessions("app-2").is_empty());
    station.ok("grid-beadw close app-1; grid-beadw claim app-2");
}

#[test]
fn a_claim_that_a_person_undid_can_be_made_again_and_leaves_one_open_session() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    for undo in ["--status open", "--status open --assignee ''"] {
        station.ok(&format!("grid-beadw claim app-1; grid-beadw update app-1 {undo}"));
    }
    let job = station.ok("grid-ready | grid-beadw claim").job();
    let mut sessions = station.sessions("app-1");
    sessions.retain(|session| session["status"] != "closed");
    assert_eq!(sessions.iter().map(|one| &one["id"]).collect::<Vec<_>>(), [&job["session"]["id"]]);
}
