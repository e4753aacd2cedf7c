use serde_json::json;

use super::{HOSTILE, assert_has, fresh_ledger};

#[test]
fn an_export_imported_elsewhere_is_the_same_ledger() {
    let ((station, _storage), (other, _other_storage)) = (fresh_ledger(), fresh_ledger());
    let station = station.env("T", HOSTILE).bead("app-b").bead("app-c").bead("app-d");
    // The dependent is exported before the bead that it waits for.
    station
        .ok(r#"grid-beadw create --id app-a --title "$T" --label a,b --metadata n=1 --after app-b
        grid-beadw claim app-c; grid-beadw close app-d --reason Why"#);
    let export = station.ok("grid-beadw export");
    other.feed("grid-beadw import", export.stdout.clone()).exits(0).says("imported 5");

    let fields =
        ["title", "status", "assignee", "labels", "metadata", "close_reason", "created_at"];
    let copies = other.ok("grid-beadw export").jobs();
    for bead in export.jobs() {
        let copy = copies.iter().find(|copy| copy["id"] == bead["id"]).unwrap();
        assert_has(copy, fields.iter().map(|field| (*field, bead[field].clone())).collect());
    }
    assert_eq!(other.ok("grid-ready").ids(), ["app-b"]);
}

#[test]
fn an_id_and_a_title_are_enough() {
    let (station, _storage) = fresh_ledger();
    let beads = r#"{"id":"app-1","title":"T"} {"id":"app-2"}"#;
    assert_eq!(station.feed("grid-beadw import", beads).job()["bead"]["id"], "app-2");
    let bead = &station.ok("grid-ready").job()["bead"];
    assert_has(
        bead,
        json!({ "id": "app-1", "status": "open", "priority": 2, "issue_type": "task" }),
    );
}

#[test]
fn the_beads_before_a_malformed_line_are_imported() {
    let (station, _storage) = fresh_ledger();
    let lines = "{\"_type\":\"memory\",\"key\":\"k\"}\n{\"id\":\"app-1\",\"title\":\"T\"}\n{\"id\": oops}\n";
    station.feed("grid-beadw import", lines).exits(2).says("line 3").says("skipped 1");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
}
