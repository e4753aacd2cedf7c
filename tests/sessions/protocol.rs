//! Requests, good and bad, and clients that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Client, Conversation, Station, assert_has, eventually, request};

#[test]
fn it_needs_no_station_and_answers_what_was_asked_before_stdin_closed() {
    let station = Station::plain();
    let locator = Conversation::new(&station, "one", &["Hello.", "Hi."]).locator();
    let asked = request(1, "sessions.discover", Value::Null)
        + &request(2, "sessions.load", json!({ "locator": locator, "view": null }));
    let mut answers = station.feed("cd; grid-sessions serve", asked).exits(0).jobs();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    let found = &answers[0]["result"]["sessions"][0];
    assert_has(
        found,
        json!({ "locator": locator, "title": "Hello.", "model": "a-model", "cwd": "/work" }),
    );
    assert_has(
        &found["activity"],
        json!({ "presence": "persisted", "turn": "unknown", "execution": null }),
    );
    let session = &answers[1]["result"]["session"];
    assert_has(
        session,
        json!({ "source": "claude_code", "session_id": "one", "total_message_count": 2 }),
    );
    assert_has(&session["messages"][1], json!({ "role": "assistant", "content": "Hi." }));
    station.ok("test ! -e ~/.local && test ! -e .git/grid");
}

#[test]
fn every_method_that_capabilities_names_is_served() {
    let station = Station::plain();
    let mut client = Client::of(&station);
    let told = client.call("capabilities", json!({}));
    assert_has(
        &told,
        json!({ "version": "harness.v1", "harnesses": ["claude-code", "codex", "pi"] }),
    );
    assert!(told["methods"].as_array().unwrap().len() >= 10);
    for method in told["methods"].as_array().unwrap() {
        let id = client.ask(&method.as_str().unwrap()["harness.v1.".len()..], json!({}));
        let answer = client.frame(|frame| frame["id"] == id);
        let lacks_a_field =
            answer["error"]["code"] == -32602 && !answer.to_string().contains("unknown variant");
        assert!(answer.get("result").is_some() || lacks_a_field, "{method}: {answer}");
    }
}

#[test]
fn a_bad_request_gets_its_error_and_the_server_goes_on() {
    let station = Station::plain();
    let missing = Conversation::at(&station.home.join("missing.jsonl")).locator();
    let load = |params| request(1, "sessions.load", params).into_bytes();
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let cases: [(Vec<u8>, i32, &str); 15] = [
        ("{oops\n".into(), -32700, "one line of JSON"),
        (b"{\"id\":\"\xff\"}\n".into(), -32700, "one line of JSON"),
        ("[{}]\n".into(), -32600, "batches"),
        ("{\"id\":1,\"method\":\"harness.v1.capabilities\"}\n".into(), -32600, "2.0"),
        (request(json!({}), "capabilities", json!({})).into(), -32600, "an id"),
        (request(1, "capabilities", json!({ "x": "x".repeat(4 << 20) })).into(), -32600, "4 MiB"),
        (request(1, "sessions.nothing", json!({})).into(), -32601, "sessions.nothing"),
        (request(1, "runtimes.heartbeat", json!({})).into(), -32020, "does not serve"),
        (
            request(1, "capabilities", json!({ "x": 7 })).replace('7', &nested).into(),
            -32602,
            "recursion",
        ),
        (request(1, "sessions.discover", json!({ "limit": -1 })).into(), -32602, "params.limit"),
        (request(1, "sessions.discover", json!({ "cursor": "x" })).into(), -32000, "cursor"),
        (load(json!([])), -32602, "an object"),
        (load(json!({ "locator": missing })), -32000, "missing.jsonl"),
        (load(json!({ "locator": { "harness": "gemini" } })), -32020, "gemini"),
        (load(json!({ "locator": missing, "fidelity": "byte_lossless" })), -32020, "semantic"),
    ];
    for (line, code, words) in cases {
        let asked = [line, request("next", "capabilities", json!({})).into()].concat();
        let (good, bad): (Vec<_>, Vec<_>) = station
            .feed("grid-sessions serve", asked)
            .exits(0)
            .jobs()
            .into_iter()
            .partition(|answer| answer["id"] == "next");
        assert_eq!(
            (good.len(), bad.len(), &bad[0]["error"]["code"]),
            (1, 1, &json!(code)),
            "{bad:?}"
        );
        assert!(bad[0]["error"]["message"].as_str().unwrap().contains(words), "{bad:?}");
    }
}

#[test]
fn an_id_comes_back_as_it_was_spelled_whatever_the_line_ends_in() {
    let line = |id| format!(r#"{{"jsonrpc":"2.0",{id}"method":"harness.v1.capabilities"}}"#);
    let long = r#""id":123456789012345678901234567890,"#;
    let ran = Station::plain()
        .feed("grid-sessions serve", format!("\u{feff}{}\r\n\r\n{}", line(long), line("")))
        .exits(0);
    assert!(
        ran.stdout.contains(long)
            && ran.jobs()[1]["id"].is_null()
            && ran.jobs()[1]["result"].is_object(),
        "{ran}"
    );
}

#[test]
fn a_reduction_is_written_under_the_store_and_nowhere_else() {
    let station = Station::plain();
    let conversation =
        Conversation::new(&station, "one", &["Begin.", &"long ".repeat(9000), "Go on."]);
    let asked = request(
        1,
        "sessions.reduce",
        json!({ "locator": conversation.locator(), "target_harness": "pi", "keep_last": 1 }),
    );
    for (script, store) in [
        ("grid-sessions serve", ".local/state/grid"),
        ("XDG_STATE_HOME=~/state grid-sessions serve", "state/grid"),
        ("grid-sessions serve --store ../own", "own"),
    ] {
        let files = || station.ok("cd; find . -type f | sort").stdout;
        let (before, reduced) = (files(), station.feed(script, &*asked).exits(0).job());
        assert_has(
            &reduced["result"]["receipt"],
            json!({ "verified": true, "target_harness": "pi", "reductions": 1 }),
        );
        let after = files();
        let new: Vec<_> = after.lines().filter(|file| !before.contains(file)).collect();
        assert!(
            new.len() == 3
                && new.iter().all(|file| file.starts_with(&format!("./{store}/reductions/"))),
            "{new:?}"
        );
    }
}

/// A server that queued its answers would take every request, and hold 400 MB.
#[test]
fn a_client_that_does_not_read_is_not_read_from_and_its_going_ends_the_server() {
    let station = Station::plain();
    let locator = Conversation::new(&station, "one", &[&"x".repeat(200_000)]).locator();
    let mut command = station.direct(&["grid-sessions", "serve"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let asked = request(1, "sessions.load", json!({ "locator": locator })).repeat(2000);
    let writer = std::thread::spawn(move || stdin.write_all(asked.as_bytes()).is_ok());
    let mut answers = BufReader::new(stdout).lines();
    assert_eq!(answers.by_ref().take(20).count(), 20);
    assert!(!writer.is_finished());
    drop(answers);
    eventually("the server to end", || server.try_wait().unwrap().is_some());
    assert!(server.wait().unwrap().success() && !writer.join().unwrap());
}
