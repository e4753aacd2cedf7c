//! Conversations that span files or have moved, and the older forms of each agent. `stores` has the files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Store, append, said, texts, whole};
use crate::{Descriptor, Harness, Homes, Query, Session, View, load};

struct Stores {
    scratch: Store,
    listed: Vec<Descriptor>,
}

impl Stores {
    fn new() -> Self {
        let scratch = Store::new();
        let stores = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/stores/.");
        let copy =
            std::process::Command::new("cp").arg("-R").arg(stores).arg(scratch.path("")).status();
        assert!(copy.unwrap().success());
        let [claude_code, codex, pi] =
            ["claude/projects", "codex/sessions", "pi/sessions"].map(|it| Some(scratch.path(it)));
        let mut catalog = Query::default().catalog(&Homes { claude_code, codex, pi });
        catalog.scan(|_| ());
        Self { listed: Query::default().page(&catalog).unwrap().sessions, scratch }
    }

    /// The one conversation in the listing whose id starts so.
    fn listed(&self, id: &str) -> &Descriptor {
        let found =
            Vec::from_iter(self.listed.iter().filter(|it| it.locator.session_id.starts_with(id)));
        assert_eq!(found.len(), 1, "{id}");
        found[0]
    }

    fn title(&self, id: &str) -> &str {
        self.listed(id).title.as_deref().unwrap()
    }

    fn path(&self, id: &str) -> PathBuf {
        self.listed(id).locator.path().into()
    }

    fn session(&self, id: &str) -> Session {
        let session = whole(&self.listed(id).locator);
        assert_eq!(session.parse_error_lines, 0, "{id}");
        let tail = load(&self.listed(id).locator, View { tail_messages: Some(99), ..View::WHOLE });
        assert_eq!(tail.unwrap(), session);
        session
    }

    fn texts(&self, id: &str) -> Vec<String> {
        texts(&self.session(id).messages)
    }
}

#[test]
fn a_codex_fork_begins_with_what_it_inherited_wherever_that_lies() {
    let stores = Stores::new();
    let all = ["Pick a colour.", "Blue.", "Make it darker.", "Navy."];
    assert_eq!(stores.texts("0000000a"), all);
    assert!(stores.session("0000000a").session_id.starts_with("0000000a"));

    let archive = stores.scratch.path("codex/archived_sessions");
    let archived = archive.join(stores.path("00000009").file_name().unwrap());
    fs::create_dir(archive).and_then(|()| fs::rename(stores.path("00000009"), &archived)).unwrap();
    assert_eq!(stores.texts("0000000a"), all);
    assert_eq!(stores.texts("00000009"), all[..2]);

    fs::remove_file(archived).unwrap();
    let orphan = whole(&stores.listed("0000000a").locator);
    assert_eq!((orphan.messages.len(), orphan.parse_error_lines), (2, 1));
}

#[test]
fn a_codex_revert_is_listed_once_with_the_turns_that_were_kept() {
    let stores = Stores::new();
    assert_eq!(stores.texts("0000000b"), ["Turn one.", "One.", "Turn three.", "Three."]);
    assert_eq!(stores.title("0000000b"), "Turn one.");
    let first_file = stores
        .path("0000000b")
        .with_file_name("rollout-2026-01-01T00-00-03-0000000b-0000-4000-8000-000000000000.jsonl");
    assert_eq!(
        whole(&crate::Locator::new(Harness::Codex, String::new(), first_file)),
        stores.session("0000000b")
    );
}

#[test]
fn codexs_oldest_form_and_its_newest_calls_and_names_are_read() {
    let stores = Stores::new();
    assert_eq!(stores.texts("00000008"), ["Water the plants.", "", "wet", "Watered."]);
    let messages = stores.session("0000000c").messages;
    let calls = Vec::from_iter(messages.iter().flat_map(|it| &it.tool_calls));
    assert_eq!(
        [&calls[0].name, &calls[0].arguments, &calls[1].name],
        ["tool_search", r#"{"query": "draw"}"#, "image_generation"]
    );
    assert_eq!(json!(messages[4].content)[0]["image_url"]["url"], "data:image/png;base64,AAAA");
    assert_eq!(json!(stores.listed("0000000c"))["model"], "model-y");
    assert_eq!(stores.title("00000009"), "Colours");
}

#[test]
fn claudes_subagents_are_found_beside_the_parent_and_within_it() {
    let stores = Stores::new();
    for (id, expected) in
        [("00000003", ["Weigh.", "It weighs forty."]), ("00000002", ["Count.", "I see three."])]
    {
        let session = stores.session(id);
        assert_eq!((session.messages.len(), session.subagents.len()), (4, 1));
        assert_eq!(texts(&session.subagents[0].messages), expected);
        assert_eq!(session.subagents[0].usage.unwrap().tokens(), 15);
    }
}

#[test]
fn claudes_titles_and_results_are_its_own_and_a_moved_file_is_found() {
    let stores = Stores::new();
    assert_eq!(
        [stores.title("00000004"), stores.title("00000006")],
        ["Bake a loaf.", "Mend the gate."]
    );
    assert_eq!(stores.texts("00000005")[2], "High at noon.");

    let other = stores.scratch.path("claude/projects/-other");
    let moved = other.join(stores.path("00000006").file_name().unwrap());
    fs::create_dir(other).and_then(|()| fs::rename(stores.path("00000006"), moved)).unwrap();
    assert_eq!(stores.texts("00000006"), ["Mend the gate.", "Mended."]);
}

#[test]
fn pis_edits_change_what_the_model_has_and_all_its_usage_counts() {
    let stores = Stores::new();
    assert_eq!(stores.texts("000000f0"), ["Sum.", "Ask."]);
    let usage = stores.session("000000f0").usage.unwrap();
    assert_eq!((usage.tokens(), usage.cost_usd), (1110, Some(7.0)));
    let locator = &stores.listed("000000f0").locator;
    let history = load(locator, View { display_history: true, ..View::WHOLE }).unwrap();
    assert_eq!(texts(&history.messages), ["Ask.", "Answer.", "Sum."]);

    let edit = json!({ "type": "context_edit", "id": "f", "parentId": "e", "targetId": "b", "replacement": { "content": "Short." } });
    append(locator, format!("{edit}\n"));
    assert_eq!(stores.texts("000000f0"), ["Sum.", "Ask.", "Short."]);
}

#[test]
fn pis_first_form_keeps_what_its_compaction_kept() {
    let store = Store::new();
    let say =
        |text: &str| json!({ "type": "message", "message": { "role": "user", "content": text } });
    let compaction = json!({ "type": "compaction", "summary": "Sum.", "firstKeptEntryIndex": 2 });
    let rows = [
        json!({ "type": "session", "id": "s" }),
        say("Gone."),
        say("Kept."),
        compaction,
        say("New."),
    ];
    assert_eq!(
        texts(&whole(&store.write(Harness::Pi, "p/s", &rows)).messages),
        ["Sum.", "Kept.", "New."]
    );
}

#[test]
fn a_message_that_is_not_understood_is_counted() {
    let message = json!({ "role": "user", "content": "Hello." });
    let mut with_block = said("1", "");
    with_block["message"]["content"] = json!([{ "type": "hologram" }]);
    let rows: [(Harness, Value); 6] = [
        (Harness::ClaudeCode, json!({ "type": "human", "uuid": "1", "message": message })),
        (Harness::ClaudeCode, with_block),
        (
            Harness::Codex,
            json!({ "type": "response_item", "payload": { "type": "hologram_call" } }),
        ),
        (Harness::Codex, json!({ "type": "item", "payload": message })),
        (Harness::Codex, message),
        (Harness::Pi, json!({ "type": "message", "id": "1", "message": { "role": "oracle" } })),
    ];
    for (harness, row) in rows {
        let store = Store::new();
        assert_eq!(
            whole(&store.write(harness, "p/s", std::slice::from_ref(&row))).parse_error_lines,
            1,
            "{row}"
        );
    }
}
