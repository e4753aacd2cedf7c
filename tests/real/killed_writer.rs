//! grid-beadw is killed between two of its writes to bd, and the step is run again.

use serde_json::Value;

use crate::installed::{bin_with, with_bd};
use crate::support::Station;

/// With `KILL_AFTER` set, bd kills its caller after the call whose arguments match that pattern.
fn with_killing_bd(station: Station) -> Station {
    let real = bin_with("bd").join("bd");
    station.env("REAL_BD", real.to_str().unwrap()).script(
        "../bin/bd",
        r#""$REAL_BD" "$@" || exit; case "$*" in $KILL_AFTER) kill -9 $PPID;; esac"#,
    )
}

fn open_sessions(station: &Station, id: &str) -> Vec<Value> {
    let sessions = station.sessions(id).into_iter();
    sessions.filter(|one| one["status"] != "closed").map(|one| one["id"].clone()).collect()
}

#[test]
fn a_claim_is_made_again_or_released() {
    let (station, _bd) = with_bd(Station::new());
    let station = with_killing_bd(station.bead("app-1").bead("app-2"));
    station.sh("KILL_AFTER='* create *' grid-beadw claim app-1").exits(137);
    let job = station.ok("grid-beadw claim app-1").job();
    assert_eq!(open_sessions(&station, "app-1"), [job["session"]["id"].clone()]);

    station.sh("KILL_AFTER='* update app-2 *' grid-beadw claim app-2").exits(137);
    station.ok("grid-beadw release app-2");
    assert_eq!(open_sessions(&station, "app-2"), [""; 0]);
    assert_eq!(station.ok("grid-ready").ids(), ["app-2"]);
}

#[test]
fn a_release_a_close_and_a_delete_are_finished() {
    let (station, _bd) = with_bd(Station::new());
    let station = with_killing_bd(station);
    for (id, verb, write) in [
        ("app-1", "release", "update app-1"),
        ("app-2", "release", "update app-s"),
        ("app-3", "close", "close app-3"),
        ("app-4", "close", "update app-s"),
        ("app-5", "delete", "update app-s"),
    ] {
        station.ok(&format!("grid-beadw create --id {id} --title T | grid-beadw claim"));
        station.sh(&format!("KILL_AFTER='* {write}*' grid-beadw {verb} {id}")).exits(137);
        station.ok(&format!("grid-beadw {verb} {id}"));
        assert_eq!(open_sessions(&station, id), [""; 0], "{verb} after {write}");
    }
    assert_eq!(station.ok("grid-ready").jobs().len(), 2);
}
