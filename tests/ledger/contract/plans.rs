//! Importing a plan, and again after an edit.

use serde_json::{Value, json};

use super::fresh_ledger;
use crate::support::{Station, assert_has};

const IMPORT: &str = "grid-plan | grid-beadw import";
const PLAN: &str = "# Login\nPeople sign in.\n\n## Add the table\nUsers need a table.\n\n\
    ## Add the form\n\n## Use the table\nAfter: Add the table\nLabels: api\nPriority: 1\n\n\
    Read it at login.\n\nAcceptance: It works.\n";

fn titled(station: &Station, title: &str) -> Value {
    let mut beads = station.ok("grid-beadw export").jobs();
    beads.retain(|bead| bead["title"] == title);
    assert_eq!(beads.len(), 1, "{title}");
    beads.remove(0)
}

fn id_of(station: &Station, title: &str) -> String {
    titled(station, title)["id"].as_str().unwrap().into()
}

fn ready_titles(station: &Station) -> Vec<Value> {
    station.ok("grid-ready").jobs().iter().map(|job| job["bead"]["title"].clone()).collect()
}

#[test]
fn a_plan_is_imported_and_an_edit_changes_only_what_was_edited() {
    let (station, _store) = fresh_ledger();
    station.feed(IMPORT, PLAN).exits(0);
    assert_has(
        &titled(&station, "Use the table"),
        json!({ "description": "Read it at login.", "acceptance_criteria": "It works.", "priority": 1, "labels": ["api"] }),
    );
    assert_eq!(ready_titles(&station), ["Add the table", "Add the form"]);

    let table = id_of(&station, "Add the table");
    let last = id_of(&station, "Use the table");
    station.ok(&format!(
        "grid-beadw update {table} --description Mine; grid-beadw update {last} --add-label mine"
    ));
    let before = station.ok("grid-beadw export").stdout;
    station.feed(IMPORT, PLAN.replace('\n', "\r\n")).exits(0);
    assert_eq!(station.ok("grid-beadw export").stdout, before);

    let edited = PLAN.replace("After: Add the table\nLabels: api\n", "After: Add the form\n");
    assert_eq!(station.feed("grid-plan --changed", edited.clone()).job()["id"], last.as_str());
    station.feed(IMPORT, edited).exits(0);
    assert_eq!(titled(&station, "Add the table")["description"], "Mine");
    assert_eq!(titled(&station, "Use the table")["labels"], json!(["mine"]));
    station.ok(&format!("grid-beadw close {}", id_of(&station, "Add the form")));
    assert_eq!(ready_titles(&station), ["Use the table", "Add the table"]);
}

#[test]
fn the_epic_and_the_comments_reach_the_prompt() {
    let (station, _store) = fresh_ledger();
    let station = station.agent("cat >~/prompt");
    station.feed(IMPORT, PLAN).exits(0);
    let mut bead = titled(&station, "Add the table");
    let id = id_of(&station, "Add the table");
    if station.root.join(".beads").exists() {
        station.ok(&format!("bd comments add {id} 'Call it accounts.'"));
    } else {
        bead["id"] = "app-copy".into();
        bead["dependencies"][0]["issue_id"] = "app-copy".into();
        bead["comments"] = json!([{ "author": "ann", "text": "Call it accounts." }]);
        station.feed("grid-beadw import", bead.to_string()).exits(0);
    }
    let id = bead["id"].as_str().unwrap();
    station.ok(&format!("grid-beadw claim {id} | grid-spawn run"));
    let prompt = station.ok("cat ~/prompt").stdout;
    for words in ["one part: Login\n\nPeople sign in.", "Call it accounts."] {
        assert!(prompt.contains(words), "{prompt}");
    }
}

#[test]
fn three_imported_beads_that_wait_for_each_other_are_refused_with_the_cycle() {
    let (station, _store) = fresh_ledger();
    let line = |id: &str, on: &str| {
        let edge = json!({ "issue_id": id, "depends_on_id": on, "type": "blocks" });
        format!("{}\n", json!({ "id": id, "title": "T", "dependencies": [edge] }))
    };
    let lines = line("app-1", "app-2") + &line("app-2", "app-3") + &line("app-3", "app-1");
    let cycle = "app-1 waits for app-2 waits for app-3 waits for app-1";
    station.feed("grid-beadw import", lines).exits(2).says(cycle);
    assert_eq!(station.ok("grid-beadw export").stdout, "");

    // A cycle may also close through beads that are stored.
    station.ok("grid-beadw create --id app-1 --title T");
    station.feed("grid-beadw import", line("app-3", "app-1") + &line("app-2", "app-3")).exits(0);
    station.feed("grid-beadw import", line("app-1", "app-2")).exits(2).says(cycle);
    assert_eq!(station.ok("grid-ready").ids(), ["app-1"]);
}
