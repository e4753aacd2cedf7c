//! Importing over beads that the ledger has.

use serde_json::{Value, json};

use super::{assert_has, fresh_ledger};
use crate::support::{Ran, Station, eventually};

const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "2999-01-01T00:00:00Z";

#[track_caller]
fn import(station: &Station, line: Value) -> Ran {
    station.feed("grid-beadw import", line.to_string()).exits(0)
}

#[test]
fn only_what_is_mentioned_changes_in_a_closed_or_a_claimed_bead() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-0");
    station.ok("grid-beadw close app-0");
    for (id, command) in [("app-1", "close --reason Why"), ("app-2", "claim")] {
        station.ok(&format!(
            "grid-beadw create --id {id} --title T --description D --priority 1 --type bug \
                --label a --metadata k=v --after app-0 | grid-beadw {command}"
        ));
        let mut expected = station.stored(id);
        import(&station, json!({ "id": id, "title": "new", "description": null }));
        let stored = station.stored(id);
        expected["title"] = "new".into();
        expected["updated_at"] = stored["updated_at"].clone();
        assert_eq!(stored, expected);
    }
}

#[test]
fn every_field_can_be_changed_and_lists_only_grow() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-a").bead("app-b");
    station.ok(
        "grid-beadw create --id app-1 --title T --notes N --label a --metadata k=v --after app-a",
    );
    let fields = json!({
        "id": "app-1", "description": "D", "design": "G", "acceptance_criteria": "A", "priority": 0,
        "issue_type": "bug", "defer_until": FUTURE, "assignee": "ann", "estimated_minutes": 5,
    });
    import(&station, fields.clone());
    let lists = json!({
        "id": "app-1", "notes": "", "labels": ["b"], "metadata": { "n": 1 }, "after": ["app-b"],
    });
    import(&station, lists).says("labels keep a").says("dependencies keep blocks:app-a");
    let stored = station.stored("app-1");
    assert_has(&stored, fields);
    let kept = json!({ "notes": null, "labels": ["a", "b"], "metadata": { "k": "v", "n": 1 } });
    assert_has(&stored, kept);
    assert_eq!(stored["dependencies"].as_array().unwrap().len(), 2);

    station.ok("grid-beadw update app-1 --remove-after app-a");
    let [edge] = &station.stored("app-1")["dependencies"].as_array().unwrap().clone()[..] else {
        panic!("one dependency should be left")
    };
    assert_eq!(edge["depends_on_id"], "app-b");

    station.ok("grid-beadw update app-1 --add-after app-a,app-a; grid-beadw update app-1 --add-after app-a");
    assert_eq!(station.stored("app-1")["dependencies"].as_array().unwrap().len(), 2);
    station.sh("grid-beadw update app-a --add-after app-1").says("bad_input");
    station.sh("grid-beadw update app-a --add-after app-nope").says("bead_not_found");
    assert!(station.stored("app-a")["dependencies"].as_array().is_none_or(Vec::is_empty));
}

#[test]
fn no_line_undoes_a_claim() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    let before = station.stored("app-1");
    station.ok("grid-beadw claim app-1");
    let claimed = station.stored("app-1");
    import(&station, before);
    for updated_at in [None, Some(PAST), Some(FUTURE)] {
        let line = json!({
            "id": "app-1", "status": "open", "assignee": "", "updated_at": updated_at,
            "metadata": { "grid_session": "app-sother" },
        });
        import(&station, line).says("stays");
    }
    import(&station, json!({ "id": "app-1", "status": "closed" })).says("is claimed");
    assert_eq!(station.stored("app-1"), claimed);
}

#[test]
fn only_a_newer_copy_opens_a_bead_again() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    import(&station, json!({ "id": "app-1", "status": "closed", "close_reason": "Why" }));
    import(&station, json!({ "id": "app-1", "title": "Typed", "status": "open" })).says("stays");
    import(&station, json!({ "id": "app-1", "title": "Old", "updated_at": PAST })).says("stays");
    let expected = json!({ "title": "Typed", "status": "closed", "close_reason": "Why" });
    assert_has(&station.stored("app-1"), expected);
    import(&station, json!({ "id": "app-1", "status": "open", "updated_at": FUTURE }));
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
}

#[test]
fn a_plan_that_is_imported_again_and_again_beside_a_dispatcher_runs_once() {
    let (station, _storage) = fresh_ledger();
    let station = station.agent("echo $GRID_BEAD_ID >>~/ran; touch $GRID_BEAD_ID");
    let dispatcher = station.background("exec grid-dispatch");
    let mut version = 0;
    eventually("three landings", || {
        version += 1;
        let line = |n| json!({ "id": format!("app-{n}"), "title": "T", "notes": version.to_string(), "status": "open" });
        import(&station, (1..=3).map(line).collect());
        station.records("attempt.decided").len() == 3
    });
    dispatcher.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(station.ok("sort ~/ran").text(), "app-1\napp-2\napp-3");
    for id in ["app-1", "app-2", "app-3"] {
        let expected = json!({ "notes": version.to_string(), "status": "in_progress" });
        assert_has(&station.stored(id), expected);
        assert_eq!(station.sessions(id).len(), 1);
    }
}

#[test]
fn a_new_comment_is_kept_or_else_named() {
    let (station, _storage) = fresh_ledger();
    station.ok("grid-beadw create --id app-1 --title T");
    let comments = json!([{ "author": "ann", "text": "Mind the index" }]);
    let ran = import(&station, json!({ "id": "app-1", "comments": comments }));
    let is_kept = station.ok("grid-beadw export").stdout.contains("Mind the index");
    assert_ne!(is_kept, ran.stderr.contains("its comments stay"), "{}", ran.stderr);
}
