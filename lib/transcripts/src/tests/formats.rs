//! What is made of each format, and of damage to it.

use proptest::prelude::*;

use super::*;
use crate::Role;

const HISTORY: View = View { display_history: true, ..View::WHOLE };

#[test]
fn the_blocks_of_an_answer_are_one_message_whose_usage_counts_once() {
    let store = Store::new();
    let session = whole(&store.claude(&[
        json!({ "type": "queue-operation" }),
        said("ask", ""),
        block("a", "ask", "m1", json!({ "type": "thinking", "thinking": "Hm." })),
        block("b", "a", "m1", words("Looking.")),
        block("c", "b", "m1", call("t1")),
        block("d", "c", "m1", call("t2")),
        result("e", "c", "t1", "one"),
        result("f", "d", "t2", "two"),
        block("g", "f", "m2", words("Done.")),
    ]));
    assert_eq!(texts(&session.messages), ["ask", "Looking.", "one", "two", "Done."]);
    let answer = json!(session.messages[1]);
    assert_eq!(answer["metadata"]["reasoning"], "Hm.");
    let function = json!({ "name": "Bash", "arguments": r#"{"command":"ls"}"# });
    assert_eq!(
        answer["tool_calls"][1],
        json!({ "type": "function", "id": "t2", "function": function })
    );
    assert_eq!(session.messages[3].tool_call_id.as_deref(), Some("t2"));
    assert_eq!((session.usage.unwrap().tokens(), session.parse_error_lines), (240, 0));
}

#[test]
fn a_compaction_replaces_what_came_before_it_except_in_the_history() {
    let store = Store::new();
    let mut rows = chain(2);
    let boundary = json!({ "subtype": "compact_boundary", "logicalParentUuid": "1" });
    rows.extend([
        with(row("system", "cut", "", Value::Null), boundary),
        with(said("summary", "cut"), json!({ "isCompactSummary": true })),
        said("next", "summary"),
    ]);
    let locator = store.claude(&rows);
    assert_eq!(texts(&whole(&locator).messages), ["summary", "next"]);
    assert_eq!(
        texts(&crate::load(&locator, HISTORY).unwrap().messages),
        ["0", "1", "summary", "next"]
    );
}

#[test]
fn codex_gives_each_message_once_without_what_it_added_or_took_back() {
    let record = |kind, payload| json!({ "type": kind, "payload": payload });
    let item = |role, text| json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] });
    let message = |role, text| record("response_item", item(role, text));
    let total = |input| {
        let tokens =
            json!({ "input_tokens": input, "cached_input_tokens": 10, "output_tokens": 5 });
        record(
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": tokens } }),
        )
    };
    let store = Store::new();
    let rows = [
        record("session_meta", json!({ "id": "thread", "cwd": "/work" })),
        message("developer", "rules"),
        message("user", "<environment_context>"),
        message("user", "ask"),
        record("event_msg", json!({ "type": "item_completed", "item": { "type": "UserMessage" } })),
        record(
            "response_item",
            json!({ "type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "ls()" }),
        ),
        record(
            "response_item",
            json!({ "type": "custom_tool_call_output", "call_id": "c", "output": "f" }),
        ),
        total(100),
        message("user", "mistake"),
        message("assistant", "Oh."),
        record("event_msg", json!({ "type": "thread_rolled_back", "num_turns": 1 })),
        total(200),
    ];
    let locator = store.write(Harness::Codex, "rollout", &rows);
    let session = whole(&locator);
    assert_eq!(texts(&session.messages), ["ask", "", "f"]);
    assert_eq!(session.messages[1].tool_calls[0].arguments, r#"{"input":"ls()"}"#);
    assert_eq!((&*session.session_id, session.usage.unwrap().input_tokens), ("thread", 190));

    let history = [item("user", "ask"), item("user", "summary")];
    append(
        &locator,
        lines(&[record(
            "compacted",
            json!({ "message": "summary", "replacement_history": history }),
        )]),
    );
    assert_eq!(texts(&whole(&locator).messages), ["ask", "summary"]);
}

#[test]
fn pi_follows_its_last_entry_and_keeps_what_its_compaction_keeps() {
    let entry = |id: &str, parent: Option<&str>| json!({ "type": "message", "id": id, "parentId": parent, "message": { "role": "user", "content": id } });
    let store = Store::new();
    let locator = store.write(Harness::Pi, "time_id", &[
        json!({ "type": "session", "id": "id", "cwd": "/work" }),
        entry("a", None),
        entry("abandoned", Some("a")),
        entry("b", Some("a")),
        json!({ "type": "compaction", "id": "c", "parentId": "b", "summary": "summary", "firstKeptEntryId": "b" }),
        entry("d", Some("c")),
    ]);
    assert_eq!(texts(&whole(&locator).messages), ["summary", "b", "d"]);
    append(&locator, lines(&[json!({ "type": "label", "id": "e", "parentId": "abandoned" })]));
    assert_eq!(texts(&whole(&locator).messages), ["a", "abandoned"]);
}

#[test]
fn subagents_are_under_their_parent_and_one_that_cannot_be_read_is_counted() {
    let store = Store::new();
    let parent = store.claude(&chain(1));
    let own = with(said("task", ""), json!({ "isSidechain": true, "sessionId": "one" }));
    let child = store.write(Harness::ClaudeCode, "project/one/subagents/agent-7", &[own]);
    fs::write(child.path().with_extension("meta.json"), r#"{"toolUseId":"t1"}"#).unwrap();
    fs::create_dir(child.path().with_file_name("agent-8.jsonl")).unwrap();
    let session = whole(&parent);
    let [child] = &session.subagents[..] else { panic!("{session:?}") };
    assert_eq!(texts(&child.messages), ["task"]);
    assert_eq!(
        [child.agent_id.as_deref(), child.parent_tool_use_id.as_deref()],
        [Some("7"), Some("t1")]
    );
    assert_eq!(session.parse_error_lines, 1);
}

#[test]
fn a_type_of_the_future_is_skipped_and_can_still_be_a_parent() {
    let store = Store::new();
    let future =
        json!({ "type": "novel", "uuid": "x", "parentUuid": "a", "message": 7, "isMeta": "yes" });
    let session =
        whole(&store.claude(&[said("a", ""), said("abandoned", "a"), future, said("b", "x")]));
    assert_eq!(
        (texts(&session.messages), session.parse_error_lines),
        (vec!["a".into(), "b".into()], 0)
    );
}

#[test]
fn a_cycle_of_parents_is_counted_and_spoils_nothing_else() {
    let store = Store::new();
    let session =
        whole(&store.claude(&[said("a", ""), said("b", "c"), said("c", "b"), said("d", "c")]));
    assert_eq!(texts(&session.messages), ["a", "b", "c", "d"]);
    assert_eq!(session.parse_error_lines, 1);
}

#[test]
fn half_of_a_surrogate_pair_and_crlf_are_no_damage() {
    let store = Store::new();
    let locator = store.claude(&[]);
    append(
        &locator,
        lines(&chain(2)).replace('\n', "\r\n\n").replace(r#"t":"1""#, r#"t":"\ud83d""#),
    );
    let session = whole(&locator);
    assert_eq!(
        (texts(&session.messages).concat(), session.parse_error_lines),
        ("0\u{fffd}".into(), 0)
    );
}

#[test]
fn a_line_that_starts_with_a_byte_order_mark_is_counted_as_corrupt() {
    let store = Store::new();
    let locator = store.claude(&[]);
    append(&locator, format!("\u{feff}{}", lines(&chain(2))));
    assert_eq!(whole(&locator).parse_error_lines, 1);
}

#[test]
fn a_line_beyond_the_limits_of_size_or_nesting_is_counted() {
    let store = Store::new();
    let locator = store.claude(&chain(1));
    let nested = r#"{"content":"#.repeat(100_000) + "\"\"" + &"}".repeat(100_000);
    append(&locator, format!("{{\"type\":\"user\",\"message\":{nested}}}\n"));
    let file = fs::OpenOptions::new().write(true).open(locator.path()).unwrap();
    file.set_len(file.metadata().unwrap().len() + crate::lines::MAX_LINE_BYTES as u64).unwrap();
    append(&locator, format!("\n{}\n", said("1", "0")));
    let session = whole(&locator);
    assert_eq!((texts(&session.messages).concat(), session.parse_error_lines), ("01".into(), 2));
}

#[test]
fn threads_that_share_a_large_file_give_what_one_reader_does() {
    let store = Store::new();
    let mut rows = chain(200);
    let text = "x".repeat(crate::parallel::MIN_CHUNK_BYTES as usize / 40);
    for row in &mut rows {
        row["message"]["content"] = format!("{} {text}", row["uuid"]).into();
    }
    for at in [30, 99, 100, 101, 170] {
        rows[at] = json!("damaged");
    }
    let locator = store.claude(&rows);
    append(&locator, "{\"half\":");
    let shared = whole(&locator);
    let alone = crate::load(&locator, View { tail_messages: Some(200), ..View::WHOLE });
    assert!(shared == alone.unwrap());
    assert_eq!((shared.messages.len(), shared.parse_error_lines), (195, 5));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_messages_are_the_path_from_the_root_to_the_last_row(picks: Vec<prop::sample::Index>) {
        let parents: Vec<_> = picks.iter().enumerate().map(|(at, pick)| pick.index(at + 1)).collect();
        let rows = parents.iter().enumerate().map(|(at, parent)| said(&(at + 1).to_string(), &parent.to_string()));
        let store = Store::new();
        let session = whole(&store.claude(&Vec::from_iter(chain(1).into_iter().chain(rows))));
        let upwards = std::iter::successors(Some(parents.len()), |at| Some(parents[at.checked_sub(1)?]));
        let mut path: Vec<_> = upwards.map(|at| at.to_string()).collect();
        path.reverse();
        prop_assert_eq!(texts(&session.messages), path);
    }

    #[test]
    fn a_damaged_line_costs_its_own_message_alone(damage in prop::collection::vec(0..6usize, 1..30)) {
        let store = Store::new();
        let locator = store.claude(&[]);
        let mut whole_ones = Vec::new();
        for (row, damage) in chain(damage.len()).iter().zip(&damage) {
            let mut line = row.to_string().into_bytes();
            match damage {
                0 => line.truncate(line.len() / 2),
                1 => line[12] = 0xff,
                2 => line = b"[1, 2]".into(),
                _ => whole_ones.push(row["uuid"].as_str().unwrap().to_owned()),
            }
            append(&locator, [&line[..], b"\n"].concat());
        }
        let session = whole(&locator);
        prop_assert_eq!(session.parse_error_lines, damage.len() - whole_ones.len());
        prop_assert!(session.messages.iter().all(|message| message.role == Role::User));
        prop_assert_eq!(texts(&session.messages), whole_ones);
    }
}
