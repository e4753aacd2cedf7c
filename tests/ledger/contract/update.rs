use serde_json::json;

use super::{HOSTILE, assert_has, fresh_ledger, seed};

#[test]
fn what_is_named_changes_and_the_rest_stays() {
    let (station, _storage) = fresh_ledger();
    let station = station.env("T", HOSTILE);
    let metadata = json!({ "old": "1", "theirs": { "deep": [1] } });
    seed(
        &station,
        [json!({ "id": "app-1", "design": "D", "labels": ["a,b", "c"], "metadata": metadata })],
    );
    let job = station.ok(
        r#"grid-beadw update app-1 --title "$T" --description "$T" --notes "$T" --priority 0 \
        --status blocked --assignee ada --add-label='-x,"y"' --remove-label a,b \
        --metadata sha=0123456 --unset-metadata old"#,
    );
    for bead in [&job.job()["bead"], &station.stored("app-1")] {
        let fields = json!({
            "title": HOSTILE, "description": HOSTILE, "notes": HOSTILE, "design": "D", "priority": 0,
            "status": "blocked", "assignee": "ada", "labels": ["-x,\"y\"", "c"],
            "metadata": { "sha": "0123456", "theirs": { "deep": [1] } },
        });
        assert_has(bead, fields);
    }

    station.ok("grid-beadw update app-1 --description '' --notes '' --assignee ''
        grid-beadw update app-1 --remove-label c");
    let emptied =
        json!({ "description": null, "notes": null, "assignee": null, "labels": ["-x,\"y\""] });
    assert_has(&station.stored("app-1"), emptied);
}

#[test]
fn a_guard_that_does_not_hold_refuses() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    for guard in ["--if-status blocked", "--if-assignee ada"] {
        station
            .sh(&format!("grid-beadw update app-1 --title New {guard}"))
            .fails(3, "guard_mismatch");
    }
    assert_eq!(station.stored("app-1")["title"], "Do app-1");
    let race = "for name in a b c d; do
        grid-beadw update app-1 --if-status open --if-assignee '' --assignee $name &
    done; wait";
    let mut jobs = station.ok(race).jobs();
    jobs.retain(|job| job["error"].is_null());
    assert_eq!(jobs.len(), 1);
    assert_eq!(station.stored("app-1")["assignee"], jobs[0]["bead"]["assignee"]);
}

#[test]
fn concurrent_writers_lose_no_metadata() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-1");
    station.ok("for n in $(seq 8); do grid-beadw update app-1 --metadata k$n=v & done; wait");
    assert_eq!(station.stored("app-1")["metadata"].as_object().unwrap().len(), 8);
}

#[test]
fn a_part_of_an_id_names_no_bead() {
    let (station, _storage) = fresh_ledger();
    let station = station.bead("app-78");
    let before = station.ok("grid-beadw export").stdout;
    for verb in ["update --title New", "claim", "release", "close", "delete"] {
        let ran = station.sh(&format!("grid-beadw {verb} app-7 app-8 APP-78")).exits(1);
        assert!(ran.jobs().iter().all(|job| job["error"]["code"] == "bead_not_found"), "{ran}");
    }
    assert_eq!(station.ok("grid-beadw export").stdout, before);

    let station = station.bead("app-7");
    station.ok("grid-beadw update app-7 --title New; grid-beadw delete app-7");
    assert_eq!(station.ok("grid-beadw export").stdout, before);
}
