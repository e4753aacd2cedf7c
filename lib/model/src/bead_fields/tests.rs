use serde_json::{Value, json};

use crate::Bead;

fn bead(mut fields: Value) -> Bead {
    fields["id"] = "a-1".into();
    serde_json::from_value(fields).unwrap()
}

fn edges(edges: &[(&str, &str)]) -> Value {
    let edge = |(on, kind): &(&str, &str)| json!({ "depends_on_id": on, "type": kind });
    json!({ "dependencies": edges.iter().map(edge).collect::<Value>() })
}

#[track_caller]
fn assert_read_as(typed: Value, mut expected: Value) {
    let read = bead(typed.clone());
    expected["id"] = "a-1".into();
    assert_eq!((read.flaw(), json!(read)), (None, expected), "{typed}");
    assert_eq!(bead(json!(read)), read, "{typed} changed on a second reading");
}

#[test]
fn values_are_understood_as_people_type_them() {
    for (field, typed, expected) in [
        ("title", json!(404), json!("404")),
        ("description", json!(["One", "Two"]), json!("One\nTwo")),
        ("acceptance_criteria", json!(["One", "- Two"]), json!("- One\n- Two")),
        ("status", json!("Open"), json!("open")),
        ("status", json!(" In Progress"), json!("in_progress")),
        ("status", json!("Review"), json!("Review")),
        ("issue_type", json!("BUG"), json!("bug")),
        ("issue_type", json!("ｔａｓｋ"), json!("task")),
        ("issue_type", json!("enhancement"), json!("feature")),
        ("priority", json!("0"), json!(0)),
        ("priority", json!("P0"), json!(0)),
        ("priority", json!(1.0), json!(1)),
        ("assignee", json!({ "name": "Ann Lee", "login": "ann" }), json!("ann")),
        ("assignee", json!(["ann", { "name": "bo" }]), json!("ann, bo")),
        ("labels", json!("human"), json!(["human"])),
        ("labels", json!("ui, human"), json!(["ui", "human"])),
        ("labels", json!([{ "name": "human" }, " a,b", 7]), json!(["human", "a,b", "7"])),
        ("metadata", json!(r#"{"rig":"a"}"#), json!({ "rig": "a" })),
        ("defer_until", json!("2020-01-01 09:00+0100"), json!("2020-01-01T08:00:00Z")),
        ("defer_until", json!("2020/01/01 09:00:00 UTC"), json!("2020-01-01T09:00:00Z")),
        ("created_at", json!("2020-01-01T09:00:00-08:00"), json!("2020-01-01T09:00:00-08:00")),
        ("pinned", json!("TRUE"), json!(true)),
        ("is_template", json!(0), json!(false)),
    ] {
        assert_read_as(json!({ field: typed }), json!({ field: expected }));
    }
    assert_read_as(json!({ "status": "", "priority": " ", "labels": null }), json!({}));
}

#[test]
fn dependencies_become_edges() {
    for typed in [
        json!({ "dependencies": ["a-0"] }),
        json!({ "dependencies": "a-0" }),
        json!({ "dependencies": { "depends_on_id": "a-0" } }),
        json!({ "dependencies": [{ "depends_on_id": "a-0", "type": "Blocks" }] }),
        json!({ "dependencies": [{ "depends_on_id": "a-0", "type": "blocked_by" }] }),
        json!({ "dependsOn": ["a-0"] }),
        json!({ "dependencies": [], "after": "a-0" }),
    ] {
        assert_read_as(typed, edges(&[("a-0", "blocks")]));
    }
    let two = edges(&[("a-0", "blocks"), ("a-2", "related")]);
    assert_read_as(json!({ "deps": "a-0, related:a-2" }), two);

    let shown = json!({ "dependencies": [{ "id": "a-0", "dependency_type": "tracks" }] });
    assert_eq!(Vec::from_iter(bead(shown).depends_on("tracks")), ["a-0"]);
    assert_eq!(
        Vec::from_iter(bead(json!({ "parent": "a-0" })).depends_on("parent-child")),
        ["a-0"]
    );
}

#[test]
fn other_names_are_understood_and_unknown_fields_stay() {
    let typed = json!({ "Title": "T", "type": "Epic", "Acceptance Criteria": "A", "label": "x" });
    let expected =
        json!({ "title": "T", "issue_type": "epic", "acceptance_criteria": "A", "labels": ["x"] });
    assert_read_as(typed, expected);
    let unknown = json!({ "issue_type": "bug", "type": 3, "votes": null, "stats": { "P": "0" } });
    assert_read_as(unknown.clone(), unknown);
    assert_read_as(json!({ "_type": "issue" }), json!({ "_type": "issue" }));
}

#[test]
fn what_cannot_be_understood_is_named_and_kept() {
    for (field, typed) in [
        ("title", json!(["T"])),
        ("acceptance_criteria", json!([{ "given": "x" }])),
        ("status", json!(1)),
        ("priority", json!("high")),
        ("priority", json!(5)),
        ("priority", json!(1.5)),
        ("assignee", json!({ "id": 7 })),
        ("labels", json!({ "human": true })),
        ("labels", json!("['human']")),
        ("metadata", json!([1])),
        ("defer_until", json!("01/02/2030")),
        ("defer_until", json!("tomorrow")),
        ("defer_until", json!(1_900_000_000)),
        ("pinned", json!("maybe")),
        ("dependencies", json!([12])),
        ("dependencies", json!(["a-0;a-2"])),
        ("dependencies", json!([{ "on": "a-0" }])),
        ("dependencies", json!([{ "issue_id": "a-0", "depends_on_id": "a-1" }])),
        ("parent", json!(12)),
        ("dependancies", json!(["a-0"])),
        ("lables", json!(["human"])),
    ] {
        let read = bead(json!({ field: typed }));
        assert!(read.flaw().is_some_and(|why| why.contains(field)), "{field}: {typed}");
        assert_eq!(read.fields()[field], typed);
    }
}
