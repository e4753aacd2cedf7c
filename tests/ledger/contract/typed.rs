//! Beads as people type them.

use serde_json::{Value, json};

use super::{assert_has, fresh_ledger};

/// One bead for each set of fields, with the ids `app-1`, `app-2` and so on.
fn lines(beads: impl IntoIterator<Item = Value>) -> String {
    let mut lines = String::new();
    for (index, mut bead) in beads.into_iter().enumerate() {
        bead["id"] = format!("app-{}", index + 1).into();
        bead["title"] = "T".into();
        lines += &format!("{bead}\n");
    }
    lines
}

#[test]
fn whatever_holds_a_bead_back_does_so_in_every_form() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-0").set("dispatch.skip_labels", r#"["human"]"#);
    let held_back = [
        json!({ "dependencies": ["app-0"] }),
        json!({ "dependencies": [{ "depends_on_id": "app-0" }] }),
        json!({ "dependencies": [{ "depends_on_id": "app-0", "type": "Blocks" }] }),
        json!({ "depends_on": "app-0" }),
        json!({ "labels": "human" }),
        json!({ "labels": [{ "name": "Human" }] }),
        json!({ "assignee": { "login": "ann" } }),
        json!({ "status": "Closed" }),
        json!({ "type": "Epic" }),
        json!({ "defer_until": "2999-01-01" }),
    ];
    station.feed("grid-beadw import", lines(held_back)).exits(0).says("imported 10");
    assert_eq!(station.ok("grid-ready").ids(), ["app-0"]);
    let freed = station.ok("grid-beadw close app-0 >/dev/null; grid-ready");
    assert_eq!(freed.ids(), ["app-1", "app-2", "app-3", "app-4"]);
}

#[test]
fn a_typed_bead_starts_in_its_turn_and_its_criteria_reach_the_prompt() {
    let (station, _storage) = fresh_ledger();
    let station = station.agent("cat >~/prompt").env("TZ", "XXX-2");
    let beads = [
        json!({ "status": "Open", "defer_until": "2020-01-01", "assignee": null, "labels": "" }),
        json!({ "priority": "P1", "defer_until": "" }),
        json!({ "priority": "0", "acceptance_criteria": ["It builds", "It runs"] }),
    ];
    station.feed("grid-beadw import", lines(beads)).exits(0);
    assert_eq!(station.ok("grid-ready").ids(), ["app-3", "app-2", "app-1"]);
    assert_eq!(station.stored("app-1")["defer_until"], "2019-12-31T22:00:00Z");
    station.ok("grid-spawn run app-3");
    assert!(station.await_line("prompt").contains("\n- It builds\n- It runs\n"));
}

#[test]
fn a_bead_that_is_not_understood_is_refused_by_line_and_field_with_those_that_wait_for_it() {
    let (station, _storage) = fresh_ledger();
    let refused = [
        ("priority", json!("high")),
        ("status", json!("todo")),
        ("issue_type", json!("tsak")),
        ("defer_until", json!("01/02/2030")),
        ("dependancies", json!(["app-9"])),
        ("dependencies", json!([{ "depends_on_id": "app-9", "type": "needs" }])),
        ("dependencies", json!(["app-8"])),
        ("dependencies", json!(["app-1"])),
    ];
    let beads = refused.iter().map(|(field, value)| json!({ *field: value })).chain([json!({})]);
    let twice = r#"{"id":"app-9","title":"Another"}"#;
    let ran = station.feed("grid-beadw import", lines(beads) + twice).exits(2).says("imported 1");
    let jobs = ran.says("line 10: line 9 has this id too").jobs();
    for (index, (field, _)) in refused.iter().enumerate() {
        let message = jobs[index]["error"]["message"].as_str().unwrap();
        assert!(message.starts_with(&format!("input line {}: {field:?}", index + 1)), "{message}");
    }
    assert_has(&station.ok("grid-beadw export").job(), json!({ "id": "app-9", "title": "T" }));
}

#[test]
fn a_prerequisite_that_the_ledger_lacks_never_lets_a_bead_start() {
    let (station, _storage) = fresh_ledger();
    station.feed("grid-beadw import", lines([json!({ "dependencies": ["app-99"] })]));
    assert_eq!(station.ok("grid-ready").stdout, "");
}

#[test]
fn flags_take_the_same_forms() {
    let (station, _storage) = fresh_ledger();
    station.ok("grid-beadw create --id app-1 --title T --type Bug --priority p1
        grid-beadw update app-1 --if-status Open --status 'In progress'");
    let expected = json!({ "issue_type": "bug", "priority": 1, "status": "in_progress" });
    assert_has(&station.stored("app-1"), expected);
    station.sh("grid-beadw create --title T --type featrue").exits(2).says(r#"mean "feature""#);
    station.ok("grid-beadw create --title T --label human,urgent").says("is one label");
    station.ok("grid-beadw update app-1 --add-label human,urgent").says("is one label");
}

#[test]
fn a_typed_field_that_grid_does_not_act_on_is_named_once() {
    let (station, _storage) = fresh_ledger();
    let beads = lines([json!({ "body": "Text" }), json!({ "body": "Text", "needs": ["app-1"] })]);
    let ran = station.feed("grid-beadw import", beads).exits(0);
    let ran = ran.says(r#"line 2: grid does not act on the field "needs""#);
    assert_eq!(ran.stderr.matches(r#""body""#).count(), 1);
    assert!(!station.ok("grid-beadw export | grid-beadw import").stderr.contains("does not act"));
}
