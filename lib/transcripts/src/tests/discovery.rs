//! Filters and pages.

use proptest::prelude::*;

use super::*;
use crate::{Page, Query};

fn page(store: &Store, query: Value) -> (Page, usize) {
    let query: Query = serde_json::from_value(query).unwrap();
    let mut catalog = query.catalog(&store.homes());
    catalog.scan(|_| ());
    (query.page(&catalog).unwrap(), catalog.unreadable())
}

fn ids(page: &Page) -> Vec<String> {
    page.sessions.iter().map(|one| one.locator.session_id.clone()).collect()
}

fn at(second: i64, row: Value) -> Value {
    with(row, json!({ "timestamp": jiff::Timestamp::from_second(second).unwrap() }))
}

#[test]
fn each_filter_chooses_what_it_says() {
    let store = Store::new();
    let claude = |name, second, cwd: &str, text| {
        let rows = [
            with(said(text, ""), json!({ "cwd": cwd, "sessionId": "a" })),
            block("z", text, "m", words("Needle.")),
        ];
        store.write(Harness::ClaudeCode, name, &rows.map(|row| at(second, row)));
    };
    claude("p/a", 1, "/work/app", "Fix the Login");
    claude("p/b", 2, "/work/app/lib", "other");
    claude("p/a/subagents/agent-c", 3, "/work/app", "task");
    let message =
        json!({ "type": "message", "id": "1", "message": { "role": "user", "content": "hello" } });
    store.write(
        Harness::Pi,
        "p/t_d",
        &[json!({ "type": "session", "id": "d", "cwd": "/work/apple" }), at(4, message)],
    );
    for (query, expected) in [
        (json!({}), "d b a"),
        (json!({ "harnesses": ["pi", "gemini"] }), "d"),
        (json!({ "homes": { "pi": store.path("nowhere") } }), "b a"),
        (json!({ "workspace": "/work/app/" }), "a"),
        (json!({ "workspace": "/work/app", "workspace_subtree": true }), "b a"),
        (json!({ "workspace_family": "/work/app" }), "b a"),
        (json!({ "updated_after_ms": 1500, "updated_before_ms": 3500 }), "b"),
        (json!({ "query": "the LOGIN" }), "a"),
        (json!({ "query": "needle" }), ""),
        (json!({ "query": "needle", "search_previews": true }), "b a"),
        (json!({ "include_child_sessions": true }), "d agent-c b a"),
        (json!({ "root_session_id": "a" }), "agent-c a"),
        (json!({ "profile": "any" }), ""),
    ] {
        assert_eq!(ids(&page(&store, query.clone()).0).join(" "), expected, "{query}");
    }
    let found = json!(page(&store, json!({ "query": "login" })).0.sessions[0]);
    assert_eq!(
        [&found["title"], &found["child_session_count"]],
        [&json!("Fix the Login"), &json!(1)]
    );
}

#[test]
fn what_cannot_be_read_is_counted_and_hides_nothing_else() {
    let store = Store::new();
    let good = store.claude(&chain(1));
    let beside = |name| good.path().with_file_name(name);
    fs::write(beside("empty.jsonl"), "").unwrap();
    fs::write(beside("junk.jsonl"), b"\xff\xfe\n").unwrap();
    std::os::unix::fs::symlink("loop.jsonl", beside("loop.jsonl")).unwrap();
    std::os::unix::fs::symlink("..", beside("up")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(beside("pipe.jsonl")).status().unwrap().success()
    );
    let (page, unreadable) = page(&store, json!({}));
    assert_eq!((ids(&page), unreadable), (vec!["one".into()], 3));
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn pages_give_each_session_once_while_newer_ones_come(seconds in prop::collection::vec(0..4i64, 0..12), limit in 1..5usize) {
        let store = Store::new();
        let write = |name: String, second| store.write(Harness::ClaudeCode, &name, &[at(second, said("a", ""))]);
        for (number, second) in seconds.iter().enumerate() {
            write(format!("p/{number}"), *second);
        }
        let all = ids(&page(&store, json!({})).0);
        let mut paged = Vec::new();
        let mut cursor = None;
        loop {
            let (page, _) = page(&store, json!({ "limit": limit, "cursor": cursor }));
            paged.extend(ids(&page));
            write(format!("p/new{}", paged.len()), 9);
            cursor = page.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
        prop_assert_eq!((paged.len(), paged), (seconds.len(), all));
    }
}
