//! The real agents write transcripts, and a client that has only the protocol reads them.

use std::io::{BufRead, Write};
use std::process::Stdio;

use grid_test_servers::{Step, script};
use serde_json::{Value, json};

use crate::agents::station;
use crate::installed::{run_and_say, with_model};
use crate::support::{Client, Station, assert_has, eventually};

/// A letter for each message: its role's, or `c` for one that calls a tool, or `!` for an interrupt.
fn shape(messages: &Value) -> String {
    let letter = |message: &Value| match message["role"].as_str().unwrap() {
        _ if message["metadata"]["kind"] == "interrupt" => '!',
        _ if message["tool_calls"].is_array() => 'c',
        role => role.chars().next().unwrap(),
    };
    messages.as_array().unwrap().iter().map(letter).collect()
}

/// Applies a follower's events until the messages are those that a load gives.
fn catch_up(client: &mut Client, messages: &mut Value, locator: &Value) -> Value {
    let session = client.call("sessions.load", json!({ "locator": locator }))["session"].take();
    while *messages != session["messages"] {
        let mut change = client.change();
        match change["messages"].take() {
            Value::Array(more) => messages.as_array_mut().unwrap().extend(more),
            _ => *messages = change["session"]["messages"].take(),
        }
    }
    assert_eq!(session["parse_error_lines"], 0);
    session
}

fn follow(client: &mut Client, locator: &Value) -> Value {
    client.call("sessions.follow", json!({ "locator": locator }))["initial"]["session"]["messages"]
        .take()
}

/// The command line of an agent that grid does not start.
fn by_hand(agent: &str) -> &str {
    match agent {
        "claude" => "claude -p --allowedTools=Bash",
        "codex" => "codex exec -s workspace-write -",
        _ => "pi -p",
    }
}

fn a_plain_conversation_that_grid_did_not_start_is_indexed_and_loaded(agent: &str) {
    let (station, _model, _) = with_model(Station::plain(), agent);
    let (mut client, prompt) = (Client::of(&station), script(&[Step::Say("Héllo.".into())]));
    client.call("sessions.index.subscribe", json!({}));
    station.feed(by_hand(agent), &*prompt).exits(0);
    let added = client.notified("sessions.index_event")["changes"][0].take();
    let found = client.newest();
    assert_eq!(
        [&added["kind"], &added["descriptor"]["locator"]],
        [&json!("added"), &found["locator"]]
    );
    assert_has(&found, json!({ "cwd": station.root, "title": prompt, "bead": null }));
    assert_eq!(
        [&found["latest_message_candidates"][0]["content"], &found["activity"]["presence"]],
        ["Héllo.", "persisted"]
    );

    let session =
        client.call("sessions.load", json!({ "locator": found["locator"] }))["session"].take();
    assert_eq!(
        (&*shape(&session["messages"]), &session["messages"][1]["content"]),
        ("ua", &json!("Héllo."))
    );
    assert!(session["model"].is_string() && session["model"] == found["model"], "{found}");
}

fn one_that_works_outside_grid_is_persisted_and_shows_in_its_registry(agent: &str) {
    let (station, _model, _) = with_model(Station::plain(), agent);
    let prompt = run_and_say("touch begun; until test -e go; do sleep 0.05; done", "Done.");
    std::fs::write(station.home.join("prompt"), prompt).unwrap();
    let (running, mut client) =
        (station.background(&format!("exec {} <~/prompt", by_hand(agent))), Client::of(&station));
    eventually("the tool", || station.root.join("begun").exists());
    let locator = client.newest()["locator"].take();
    let mut messages = follow(&mut client, &locator);
    assert_eq!(client.state()["state"], "persisted");
    let activity =
        client.call("sessions.activity.subscribe", json!({ "locators": [locator] }))["initial"][0]
            .take();
    let expected = match agent {
        "claude" => ["running", "claude_registry"],
        "codex" => ["running", "codex_writer_lock"],
        _ => ["persisted", "none"],
    };
    assert_eq!([&activity["presence"], &activity["evidence"]["source"]], expected);

    station.ok("touch go");
    running.wait().exits(0);
    assert_eq!(shape(&catch_up(&mut client, &mut messages, &locator)["messages"]), "ucta");
    while agent != "pi"
        && client.notified("sessions.activity_event")["activities"][0]["presence"] != "persisted"
    {
    }
}

fn one_with_tools_is_followed_through_its_resumption(agent: &str) {
    let (station, _model) = station(agent, &run_and_say("echo out$((6*7))", "Ran it."));
    let (job, mut client) = (station.ok("grid-spawn run app-1").job(), Client::of(&station));
    let found = client.newest();
    assert_eq!(
        [&found["bead"], &found["locator"]["session_id"]],
        [&json!("app-1"), &job["exit"]["agent_session"]]
    );
    let mut messages = follow(&mut client, &found["locator"]);
    assert_eq!(shape(&messages), "ucta");
    assert_eq!(messages[1]["tool_calls"][0]["id"], messages[2]["tool_call_id"]);
    assert!(messages[2]["content"].as_str().unwrap().contains("out42"), "{messages}");

    station.ok("grid-spawn run app-1");
    let session = catch_up(&mut client, &mut messages, &found["locator"]);
    assert_eq!(shape(&messages), "uctaucta");
    assert_has(&session["usage"], json!({ "input_tokens": 400, "output_tokens": 80 }));
    assert_eq!(station.ok("grid-sessions show app-1").jobs().len(), 8);
}

fn one_that_is_stopped_in_a_tool_keeps_its_call_and_what_follows(agent: &str) {
    let (station, _model) =
        station(agent, &run_and_say("test -e begun || { touch begun; sleep 1000; }", "Went on."));
    station.ok("grid-spawn start app-1");
    eventually("the tool", || station.worktree("app-1").join("begun").exists());
    let mut client = Client::of(&station);
    let locator = client.newest()["locator"].take();
    let mut messages = Value::Null;
    eventually("the call to be written", || {
        messages =
            client.call("sessions.load", json!({ "locator": locator }))["session"]["messages"]
                .take();
        shape(&messages) == "uc"
    });
    messages = follow(&mut client, &locator);
    while client.state()["state"] != "busy" {}
    station.sh("grid-spawn stop app-1");
    while client.state()["state"] != "persisted" {}

    station.ok("grid-spawn run app-1");
    catch_up(&mut client, &mut messages, &locator);
    let shape = shape(&messages);
    assert!(shape.starts_with("uc") && shape.ends_with("ucta") && shape.len() >= 6, "{shape}");
}

fn a_subagent_is_under_its_parent(agent: &str) {
    let wait = Step::Shell("until test -e go; do sleep 0.05; done".into());
    let (station, _model) = station(agent, &script(&[Step::Delegate("Lend a hand.".into()), wait]));
    station.ok("grid-spawn start app-1");
    let mut client = Client::of(&station);
    let locator = client.newest()["locator"].take();
    eventually("the subagent's answer", || {
        let session = client.call("sessions.load", json!({ "locator": locator }))["session"].take();
        session["subagents"][0]["messages"].as_array().is_some_and(|all| all.len() > 1)
    });
    station.within("app-1", "touch go; grid-spawn wait app-1");

    let session = client.call("sessions.load", json!({ "locator": locator }))["session"].take();
    let child = &session["subagents"][0];
    assert_eq!(shape(&child["messages"]), "ua");
    assert_eq!(child["messages"][1]["content"], "The prompt holds no script.");
    assert_eq!(child["lineage"]["parent_session_id"], locator["session_id"]);
    assert_has(&client.newest(), json!({ "locator": locator, "child_session_count": 1 }));
    let family =
        client.call("sessions.discover", json!({ "root_session_id": locator["session_id"] }));
    assert_eq!([&family["sessions"][0]["bead"], &family["sessions"][1]["bead"]], ["app-1"; 2]);
}

#[test]
fn a_subagent_of_claude_is_under_its_parent() {
    a_subagent_is_under_its_parent("claude");
}

#[test]
fn a_subagent_of_codex_is_under_its_parent() {
    a_subagent_is_under_its_parent("codex");
}

for_each_agent!(
    a_plain_conversation_that_grid_did_not_start_is_indexed_and_loaded,
    one_that_works_outside_grid_is_persisted_and_shows_in_its_registry,
    one_with_tools_is_followed_through_its_resumption,
    one_that_is_stopped_in_a_tool_keeps_its_call_and_what_follows,
);

/// The real `codex app-server`, with which Codex's own screens fork, revert, name and archive.
struct AppServer {
    child: std::process::Child,
    lines: std::io::Lines<std::io::BufReader<std::process::ChildStdout>>,
}

impl AppServer {
    fn start(station: &Station) -> Self {
        let mut command = station.direct(&["codex", "app-server"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
        let mut server = Self { child, lines };
        server.call("initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
        server
    }

    fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        self.lines
            .by_ref()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .find(is_it)
            .unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "id": method, "method": method, "params": params });
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut answer = self.until(|message| message["id"] == method);
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    /// Has the model say this. Returns the turn's id.
    fn turn(&mut self, thread: &Value, words: &str) -> Value {
        let input = json!([{ "type": "text", "text": script(&[Step::Say(words.into())]) }]);
        let turn =
            self.call("turn/start", json!({ "threadId": thread, "input": input }))["turn"]["id"]
                .take();
        self.until(|message| message["method"] == "turn/completed");
        turn
    }
}

#[test]
fn a_conversation_that_codex_reverts_forks_names_and_archives_stays_whole() {
    let (station, _model, _) = with_model(Station::plain(), "codex");
    let mut codex = AppServer::start(&station);
    let first = codex.call("thread/start", json!({}))["thread"]["id"].take();
    codex.turn(&first, "One.");
    let second_turn = codex.turn(&first, "Two.");
    codex.call("thread/revert", json!({ "threadId": first, "beforeTurnId": second_turn }));
    codex.turn(&first, "Three.");
    let fork = codex.call("thread/fork", json!({ "threadId": first }))["thread"]["id"].take();
    codex.turn(&fork, "Four.");
    codex.call("thread/name/set", json!({ "threadId": fork, "name": "Counting" }));

    let answers = |id: &Value| {
        let shown = station.ok(&format!("grid-sessions show {id}"));
        assert_eq!(shown.stderr, "");
        let answers = shown.jobs().into_iter().filter(|message| message["role"] == "assistant");
        Vec::from_iter(answers.map(|message| message["content"].clone()))
    };
    let listed = station.ok("grid-sessions list").jobs();
    assert_eq!((listed.len(), &listed[0]["title"]), (2, &json!("Counting")), "{listed:?}");
    assert_eq!(answers(&first), ["One.", "Three."]);
    assert_eq!(answers(&fork), ["One.", "Three.", "Four."]);

    codex.call("thread/archive", json!({ "threadId": first }));
    assert_eq!(answers(&fork), ["One.", "Three.", "Four."]);
    let session =
        Client::of(&station).call("sessions.load", json!({ "locator": listed[1]["locator"] }));
    assert_eq!(shape(&session["session"]["messages"]), "uaua");
    drop(codex.child.stdin.take());
    codex.child.wait().unwrap();
}
