use serde_json::json;

use super::{HOSTILE, assert_has, fresh_ledger};

#[test]
fn every_field_is_stored_as_it_was_given() {
    let (station, _storage) = fresh_ledger();
    let station = station.env("T", HOSTILE).bead("app-0");
    let made = station.ok(r#"grid-beadw create --title "$T" --description "$T
 two" --design "$T" --acceptance "$T" --notes "$T" --priority P0 --type bug --after app-0 \
        --label='a,b' --label='say "x"' --label=--dash --label=a,b \
        --metadata sha=1234567 --metadata e=12e3 --metadata "text=$T""#);
    let printed = &made.job()["bead"];
    let id = printed["id"].as_str().unwrap();
    assert!(id.starts_with("app-"), "{id}");
    for bead in [printed, &station.stored(id)] {
        let fields = json!({
            "title": HOSTILE, "description": format!("{HOSTILE}\n two"), "design": HOSTILE,
            "acceptance_criteria": HOSTILE, "notes": HOSTILE, "priority": 0, "issue_type": "bug",
            "status": "open", "labels": ["--dash", "a,b", "say \"x\""], "created_by": "grid-controller",
            "metadata": { "sha": "1234567", "e": "12e3", "text": HOSTILE },
        });
        assert_has(bead, fields);
        assert_has(&bead["dependencies"][0], json!({ "depends_on_id": "app-0", "type": "blocks" }));
    }
    assert!(!station.root.join("hit").exists());
}

#[test]
fn text_that_is_only_a_dash_is_text() {
    let (station, _storage) = fresh_ledger();
    station.ok("grid-beadw create --id app-1 --title - --description - --design - --notes -");
    let dashes = json!({ "title": "-", "description": "-", "design": "-", "notes": "-" });
    assert_has(&station.stored("app-1"), dashes);
}

#[test]
fn ids_may_have_dots_and_a_substation_its_own_prefix() {
    let (station, _storage) = fresh_ledger();
    let station = station.set("substation", r#"[{ name = "app" }, { name = "my-lib" }]"#);
    let station = station.bead("app-a3f").bead("app-a3f.1").bead("app-b.2").bead("my-lib-12");
    station.sh("grid-beadw create --title T").exits(2).says("--prefix");
    let made = station.ok("grid-beadw create --title T --prefix my-lib --after my-lib-12,app-a3f");
    assert!(made.ids()[0].starts_with("my-lib-"));
    let mut ready = station.ok("grid-ready").ids();
    ready.sort();
    assert_eq!(ready, ["app-a3f", "app-a3f.1", "app-b.2", "my-lib-12"]);
}

#[test]
fn what_is_refused_writes_nothing() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-78");
    let before = station.ok("grid-beadw export").stdout;
    for (args, status, words) in [
        ("--id app-78 --title Again", 3, "already has"),
        ("--title T --after app-7", 1, "no bead app-7 to wait for"),
        ("--id app-1 --title T --after app-1", 1, "no bead app-1 to wait for"),
        ("--id app-../x --title T", 3, "app-../x"),
        ("--title ' '", 2, "not blank"),
        ("--title $(printf 'é%.0s' $(seq 251))", 2, "500 bytes"),
        ("--title T --priority 5", 2, "0 to 4"),
        ("--title T --label ''", 2, "label"),
        ("--title T --metadata 'a b=c'", 2, "key"),
    ] {
        station.sh(&format!("grid-beadw create {args}")).exits(status).says(words);
    }
    assert_eq!(station.ok("grid-beadw export").stdout, before);
}

#[test]
fn of_several_that_make_one_id_one_wins() {
    let (station, _storage) = fresh_ledger();
    let made =
        station.ok("for n in 1 2 3 4; do grid-beadw create --id app-1 --title $n & done; wait");
    assert_eq!(made.job()["bead"]["title"], station.stored("app-1")["title"]);
}
