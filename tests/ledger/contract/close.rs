use serde_json::json;

use super::{HOSTILE, assert_has, fresh_ledger};

#[test]
fn a_close_keeps_its_first_reason_and_ends_the_session() {
    let (station, _storage) = fresh_ledger();
    let station = station.env("T", HOSTILE).bead("app-1");
    station.ok(
        r#"grid-beadw claim app-1; grid-beadw close app-1 --reason "$T"; grid-beadw close app-1"#,
    );
    let bead = station.stored("app-1");
    assert_has(&bead, json!({ "status": "closed", "close_reason": HOSTILE }));
    assert!(bead["closed_at"].is_string());
    let session = &station.sessions("app-1")[0];
    assert_eq!(session["status"], "closed");
    assert_has(&session["metadata"], json!({ "state": "closed", "disposition": "done" }));
}

#[test]
fn the_words_of_a_reason_record_no_merge() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1").bead("app-2").bead("app-3");
    station.ok("grid-beadw claim app-1 app-2 app-3");
    station.ok("grid-beadw close app-1 --reason 'merged into app-2'");
    station.ok("grid-beadw release app-2 --reason 'merged into app-3'");
    for id in ["app-1", "app-2"] {
        let session = &station.sessions(id)[0];
        assert_has(&session["metadata"], json!({ "state": "closed", "pr_state": null }));
    }
    let records = station.ok("grid-status --all --json; grid-traj log --json").stdout;
    assert!(!records.contains(r#"merged""#), "{records}");

    station.ok("grid-beadw close app-3 --merged");
    assert_eq!(station.sessions("app-3")[0]["metadata"]["pr_state"], "merged");
}

#[test]
fn a_blocked_bead_can_be_closed_and_a_closed_one_opened() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    station.ok("grid-beadw create --id app-2 --title T --after app-1 | grid-beadw close");
    assert_eq!(station.stored("app-2")["status"], "closed");
    station.ok("grid-beadw update app-2 --status open");
    let open = json!({ "status": "open", "closed_at": null, "close_reason": null });
    assert_has(&station.stored("app-2"), open);
}

#[test]
fn a_delete_frees_the_dependents_and_ends_the_session() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    station.ok("grid-beadw create --id app-2 --title T --after app-1; grid-beadw claim app-1");
    assert_eq!(station.ok("grid-beadw delete app-1").job()["bead"]["title"], "Do app-1");
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
    assert_eq!(station.sessions("app-1")[0]["status"], "closed");
    station.sh("grid-beadw delete app-1").fails(1, "bead_not_found");
}
