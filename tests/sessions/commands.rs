//! The verbs for people and pipes.

use std::fs;

use serde_json::json;

use crate::support::{Conversation, Station, assert_has, eventually};

#[test]
fn a_conversation_is_found_by_its_bead_its_session_or_the_start_of_its_id() {
    let station = Station::plain().stand_in("init abc-1; result").set_text("agent.kind", "claude");
    Conversation::new(&station, "abc-1", &["Hello.", "Hi."]);
    Conversation::new(&station, "abd-2", &["Other."]);
    let job = station.ok("grid-spawn run app-1").job();
    for id in ["app-1", job["session"]["id"].as_str().unwrap(), "abc-1", "abc"] {
        let message = station.ok(&format!("grid-sessions show {id} --tail 1")).job();
        assert_has(
            &message,
            json!({ "v": 1, "session_id": "abc-1", "role": "assistant", "content": "Hi." }),
        );
    }
    station.sh("grid-sessions show ab").exits(2).says("abd-2");
    station.sh("grid-sessions show app-2").exits(1).says("no_session");
    assert_eq!(station.ok("grid-sessions list app-1").job()["title"], "Hello.");
    assert_eq!(
        station.ok("grid-sessions list --query OTHER --agent claude").job()["title"],
        "Other."
    );
    assert_eq!(
        station.ok("grid-sessions list --workspace .; grid-sessions list --limit 1").jobs().len(),
        1
    );
}

#[test]
fn no_control_sequence_of_a_transcript_reaches_a_terminal() {
    let (station, hostile) = (Station::plain(), "\x1b]0;title\x07\u{9b}2J\u{202e}\r\x7f seen");
    Conversation::new(&station, "one", &[hostile, &"long ".repeat(9000), hostile]);
    let discover = crate::support::request(1, "sessions.discover", json!({}));
    let serve = format!("serve <<'END'\n{discover}END");
    for words in
        ["list", "list --json", "show one", "show one --json", "reduce one --keep 1", &serve]
    {
        let shown = station.on_terminal(&format!("grid-sessions 2>&1 {words}"));
        assert!(
            shown.contains("seen") && !shown.contains(grid_model::text::is_terminal_control),
            "{words}: {shown:?}"
        );
    }
    assert_eq!(station.ok("grid-sessions show one").jobs()[0]["content"], hostile);
}

#[test]
fn a_terminal_gets_text_and_is_told_of_damage() {
    let station = Station::plain();
    let mut conversation = Conversation::new(&station, "one", &["Two\nlines."]);
    station.ok("echo junk >>~/.claude/projects/work/one.jsonl");
    conversation.add(&["Hi."]);
    let shown = station.on_terminal("grid-sessions show one 2>&1");
    let body = "user\n  Two\n  lines.\n\nassistant\n  Hi.\n\ngrid-sessions: one: 1 of its lines could not be read or understood\n";
    assert!(
        shown.starts_with("== conversation one, a-model, /work") && shown.ends_with(body),
        "{shown}"
    );
    station.ok(r#"echo '{"type":"mode","cwd":"/work"}' >~/.claude/projects/work/one.jsonl"#);
    station.ok("grid-sessions show one").says("one: it has no message");
}

#[test]
fn follow_prints_events_as_they_come() {
    let station = Station::plain();
    let mut conversation = Conversation::new(&station, "one", &["Hello."]);
    let follower = station.background("exec grid-sessions follow one >~/out");
    let has = |words: &str| {
        fs::read_to_string(station.home.join("out")).is_ok_and(|out| out.contains(words))
    };
    eventually("the snapshot", || has("session_snapshot") && has("persisted"));
    conversation.add(&["Hi."]);
    eventually("the message", || has("messages_appended") && has("Hi."));
    follower.end();
}

#[test]
fn reduce_gives_a_record_or_only_the_prompt() {
    let station = Station::plain();
    Conversation::new(&station, "one", &["Begin.", &"long ".repeat(9000), "Go on."]);
    assert_eq!(
        station.ok("grid-sessions reduce one --keep 1 --to codex").job()["receipt"]["target_harness"],
        "codex"
    );
    assert!(
        station
            .ok("grid-sessions reduce one --keep 1 --prompt")
            .says("sidecar")
            .stdout
            .ends_with("## user\nGo on.\n")
    );
    station.sh("grid-sessions reduce one").exits(3).says("as small as");
}
