use serde_json::json;

use super::{fresh_ledger, seed};
use crate::support::Station;

const WRITES: [&str; 5] = ["update --title New", "claim", "release", "close", "delete"];

/// Expects every write of this bead to be refused, and none to leave a trace.
fn assert_not_owned(station: &Station, id: &str) {
    let before = station.ok("grid-beadw export").stdout;
    for write in WRITES {
        station.sh(&format!("grid-beadw {write} {id}")).fails(3, "not_owned");
    }
    // What a job says of its bead counts for nothing.
    let forged = json!({ "id": id, "title": "New", "metadata": { "rig": "app" } }).to_string();
    for write in ["close", "import"] {
        station.feed(&format!("grid-beadw {write}"), forged.clone()).fails(3, "not_owned");
    }
    assert!(!station.ok("grid-ready").ids().contains(&id.into()));
    assert_eq!(station.ok("grid-beadw export").stdout, before);
}

#[test]
fn a_bead_is_owned_by_its_prefix_or_its_rig() {
    let (station, _storage) = fresh_ledger();
    let station = station.set("substation", r#"[{ name = "app" }, { name = "apple" }]"#);
    seed(
        &station,
        [json!({ "id": "apple-1" }), json!({ "id": "apple-2", "metadata": { "rig": "app" } })],
    );
    let station = station.set("substation", r#"[{ name = "app" }]"#);
    assert_not_owned(&station, "apple-1");
    station.sh("grid-beadw create --id apple-3 --title T").exits(3).says("does not own");
    assert_eq!(station.ok("grid-ready | grid-beadw claim | grid-beadw close").ids(), ["apple-2"]);
}

#[test]
fn a_strict_station_needs_both_and_marks_the_beads_that_it_makes() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1").set("ledger.strict", "true");
    assert_not_owned(&station, "app-1");
    station.sh("grid-beadw create --title T --metadata rig=other").exits(3).says("does not own");

    let station = station.bead("app-2");
    let line = "grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run -- true";
    assert_eq!(station.ok(&format!("{line} | grid-beadw session")).ids(), ["app-2"]);
    assert_eq!(station.sessions("app-2")[0]["metadata"]["state"], "asleep");
}

#[test]
fn an_empty_list_owns_nothing() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1").set("substation", "[]");
    assert_not_owned(&station, "app-1");
    station.sh("grid-beadw create --title T").exits(3).says("grid init");
}
