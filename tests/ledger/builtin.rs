//! What the built-in ledger does beyond the contract.

use serde_json::json;

use crate::support::Station;

#[test]
fn fields_that_grid_does_not_use_survive_its_writes() {
    let station = Station::new();
    let bead = json!({
        "id": "app-1", "title": "T", "status": "open", "priority": 1, "issue_type": "bug",
        "revision": i64::MIN, "comments": [{ "text": "Hello" }], "metadata": { "n": 1.5 },
    });
    station.feed("grid-beadw import", bead.to_string()).exits(0);
    let mut exported = station.ok("grid-beadw export").job();
    assert!(exported.as_object_mut().unwrap().remove("updated_at").is_some());
    assert_eq!(exported, bead);
    station.ok("grid-beadw claim app-1 | grid-beadw release | grid-beadw update --notes N");
    let stored = station.stored("app-1");
    for (field, value) in bead.as_object().unwrap() {
        assert_eq!(&stored[field], value);
    }
}

#[test]
fn a_prerequisite_that_is_not_here_blocks_and_a_cycle_ends() {
    let station = Station::new();
    let edges = [
        ("app-1", "lib-9", "blocks"),
        ("app-2", "app-3", "parent-child"),
        ("app-3", "app-2", "parent-child"),
    ];
    let lines = edges.map(|(id, on, kind)| {
        json!({ "id": id, "title": "T", "updated_at": "2026-01-01T00:00:00Z", "dependencies": [{ "depends_on_id": on, "type": kind }] })
            .to_string()
    });
    station.feed("grid-beadw import", lines.join("\n")).exits(0);
    // Each of the two is the parent of an open bead.
    assert_eq!(station.ok("grid-ready").stdout, "");
}

#[test]
fn reading_makes_nothing() {
    let station = Station::new();
    assert_eq!(station.ok("grid-ready; grid-beadw export").stdout, "");
    assert!(!station.root.join(".git/grid").exists());
}

#[test]
fn the_first_writers_may_come_at_once() {
    let station = Station::new();
    station.ok("for n in $(seq 16); do grid-beadw create --title $n & done; wait");
    assert_eq!(station.ok("grid-ready").jobs().len(), 16);
}

#[test]
fn a_damaged_file_is_no_empty_ledger() {
    let station = Station::new().bead("app-1");
    for damage in ["truncate -s 5000 $file", "seq 2000 >$file", ": >$file"] {
        station.ok(&format!("file=.git/grid/ledger.sqlite; {damage}"));
        for command in ["grid-ready", "grid-beadw export", "grid-beadw create --title T"] {
            assert!(station.sh(command).exits(1).says("ledger.sqlite").jobs().is_empty());
        }
    }
}

#[test]
fn a_copy_from_before_a_change_does_not_undo_it_however_soon_that_came() {
    let station = Station::new();
    station.feed("grid-beadw import", r#"{"id":"app-1","title":"Old"}"#).exits(0);
    station
        .ok("grid-beadw export >~/copy; grid-beadw update app-1 --title New; grid-beadw import <~/copy")
        .says("app-1: input line 1: it stays as it is");
    assert_eq!(station.stored("app-1")["title"], "New");
}

#[test]
fn a_stored_bead_that_cannot_be_understood_is_named_and_waits_until_it_is_mended() {
    let station = Station::new().bead("app-1").bead("app-2");
    let ledger = rusqlite::Connection::open(station.root.join(".git/grid/ledger.sqlite")).unwrap();
    let damage = "UPDATE beads SET json = json_set(json, '$.priority', 'high') WHERE id = 'app-1'";
    ledger.execute(damage, []).unwrap();
    assert_eq!(station.ok("grid-ready").says(r#"app-1 waits: "priority""#).ids(), ["app-2"]);
    station.sh("grid-beadw claim app-1").fails(3, "not_ready");
    station.ok("grid-beadw update app-1 --priority P0");
    assert_eq!(station.ok("grid-ready").ids(), ["app-1", "app-2"]);
}
