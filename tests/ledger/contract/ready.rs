use serde_json::{Value, json};

use super::{fresh_ledger, seed};

fn depends(id: &str, on: &str, kind: &str) -> Value {
    json!({ "id": id, "dependencies": [{ "issue_id": id, "depends_on_id": on, "type": kind }] })
}

#[test]
fn the_most_urgent_come_first_and_then_the_oldest() {
    let (station, _storage) = fresh_ledger();
    assert_eq!(station.ok("grid-ready").stdout, "");
    let bead = |(id, priority, day)| json!({ "id": id, "priority": priority, "created_at": format!("2020-01-0{day}T00:00:00Z") });
    seed(&station, [("app-a", 3, 1), ("app-b", 1, 3), ("app-c", 1, 2), ("app-d", 0, 4)].map(bead));
    assert_eq!(station.ok("grid-ready").ids(), ["app-d", "app-c", "app-b", "app-a"]);
    assert_eq!(station.ok("grid-ready --limit 2").ids(), ["app-d", "app-c"]);
}

#[test]
fn a_long_backlog_is_listed_whole() {
    let (station, _storage) = fresh_ledger();
    seed(&station, (0..130).map(|n| json!({ "id": format!("app-{n}") })));
    assert_eq!(station.ok("CLAUDE_CODE=1 BD_AGENT_MODE=1 grid-ready").jobs().len(), 130);
}

#[test]
fn only_open_unassigned_work_that_is_due_is_ready() {
    let (station, _storage) = fresh_ledger();
    let with = |(id, field, value): (&str, &str, &str)| json!({ "id": id, field: value });
    let beads = [
        ("app-bug", "issue_type", "bug"),
        ("app-due", "defer_until", "2020-01-01T00:00:00Z"),
        ("app-epic", "issue_type", "epic"),
        ("app-session", "issue_type", "session"),
        ("app-gate", "issue_type", "gate"),
        ("app-hers", "assignee", "ada"),
        ("app-later", "defer_until", "2999-01-01T00:00:00Z"),
        ("app-begun", "status", "in_progress"),
        ("app-blocked", "status", "blocked"),
        ("app-deferred", "status", "deferred"),
        ("app-closed", "status", "closed"),
    ];
    let marked = ["is_template", "pinned", "ephemeral"]
        .map(|mark| json!({ "id": format!("app-{mark}"), mark: true }));
    seed(&station, beads.map(with).into_iter().chain(marked));
    let mut ready = station.ok("grid-ready").ids();
    ready.sort();
    assert_eq!(ready, ["app-bug", "app-due"]);
    let others = station.ok(r#"grid-ready -c 'dispatch.types=["epic", "session", "gate"]'"#);
    assert_eq!(others.ids(), ["app-epic"]);

    let rest: Vec<_> = beads[2..].iter().map(|(id, ..)| *id).collect();
    let claims = station.sh(&format!("grid-beadw claim {}", rest.join(" "))).exits(3);
    assert!(claims.jobs().iter().all(|job| job["error"].is_object()), "{claims}");
}

#[test]
fn a_bead_waits_for_what_blocks_it_or_its_parent() {
    let (station, _storage) = fresh_ledger();
    seed(
        &station,
        [
            json!({ "id": "app-first", "priority": 0 }),
            depends("app-next", "app-first", "blocks"),
            depends("app-child", "app-next", "parent-child"),
            depends("app-related", "app-first", "related"),
        ],
    );
    assert_eq!(station.ok("grid-ready").ids(), ["app-first", "app-related"]);
    station.sh("grid-beadw claim app-child").fails(3, "not_ready");
    station.ok("grid-beadw close app-first");
    let mut ready = station.ok("grid-ready").ids();
    ready.sort();
    assert_eq!(ready, ["app-child", "app-related"]);
}

#[test]
fn a_job_carries_all_that_the_prompt_needs() {
    let (station, _storage) = fresh_ledger();
    let fields = json!({
        "id": "app-1", "title": "T", "description": "D", "design": "E", "acceptance_criteria": "A",
        "notes": "N", "labels": ["agent:pi"],
    });
    seed(&station, [fields.clone()]);
    for command in ["grid-ready", "grid-beadw claim app-1"] {
        super::assert_has(&station.ok(command).job()["bead"], fields.clone());
    }
}
