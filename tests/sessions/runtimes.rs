//! Runtimes and approvals, with a script that speaks Claude Code's protocol.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Client, Conversation, Station, assert_has, eventually, is_alive};

/// It notes its input in `heard`, asks for leave when told to `ask`, and is slow to start in a
/// folder that has the file `slow`. Its conversation is the one that it resumes, or else its pid.
const AGENT: &str = r#"id=$$; for word; do case $word in --resume=*) id=${word#*=};; esac; done
    while test -e slow; do sleep 0.02; done
    while read -r line; do
        printf '%s\n' "$line" >>heard
        case $line in
        *'"initialize"'*) init $id; echo '{"type":"control_response","response":{"request_id":"hello"}}';;
        *'"content":"ask"'*) init $id; echo '{"type":"control_request","request_id":"r1","request":{"subtype":"can_use_tool","tool_name":"Bash","tool_use_id":"t1","input":{"command":"make"}}}';;
        *) init $id; result;;
        esac
    done"#;

const OUTSIDE: &str =
    r#"cd; exec grid-sessions serve --poll-ms 20 -c 'agent.claude.command=["stand-in"]'"#;

fn station() -> Station {
    Station::plain().stand_in(AGENT).set_text("agent.kind", "claude")
}

fn start(client: &mut Client, station: &Station) -> Value {
    client.call("runtimes.start", json!({ "harness": "claude-code", "cwd": station.root }))
}

fn say(client: &mut Client, opened: &Value, text: &str) -> Value {
    client.call("runtimes.send_input", json!({ "connection": opened["connection"], "text": text }))
}

fn pid(opened: &Value) -> &Value {
    &opened["handle"]["endpoint"]["pid"]
}

fn heard(station: &Station) -> String {
    fs::read_to_string(station.root.join("heard")).unwrap()
}

#[test]
fn with_no_station_a_runtime_works_in_its_folder_and_keeps_its_files_in_the_store() {
    let station = station();
    let mut client = Client::running(&station, OUTSIDE);
    let opened = start(&mut client, &station);
    assert!(client.unread.is_empty());
    assert_eq!(
        [&opened["connection"], &opened["handle"]["runtime_id"]],
        ["runtime-1", &*pid(&opened).to_string()]
    );
    let turn = say(&mut client, &opened, "hello")["turn_id"].take();
    assert_eq!(client.event("result")["result"], "Done.");
    assert_eq!(client.event("grid.result")["operation"], turn);
    assert_eq!(
        client.fault("runtimes.steer", json!({ "connection": "runtime-1", "text": "late" }))["code"],
        -32000
    );

    let close = json!({ "runtime_id": opened["handle"]["runtime_id"] });
    assert_eq!(client.call("runtimes.close", close.clone()), json!({ "closed": true }));
    assert!(!is_alive(pid(&opened)));
    assert_eq!(client.event("transport_closed")["exit"]["outcome"], "cancelled");
    assert_eq!(client.fault("runtimes.close", close)["code"], -32602);
    assert_eq!(
        client.fault("runtimes.send_input", json!({ "connection": "runtime-1", "text": "x" }))["code"],
        -32020
    );
    assert_eq!(
        station.ok("git status --porcelain; ls -d .git/grid* ../*.grid || true").text(),
        "?? heard"
    );
    assert_eq!(
        station.ok("cd ~/.local/state/grid/station; ls open sessions | grep -c ^runtime-").text(),
        "1"
    );
}

#[test]
fn the_end_of_stdin_stops_the_runtimes_that_it_started_and_no_others() {
    let station = station();
    let other = station.ok("grid-spawn start --long-lived app-1").job()["session"]["pid"].take();
    let mut client = Client::of(&station);
    let own = start(&mut client, &station);
    let join = json!({ "harness": "claude-code", "runtime_id": "app-1" });
    let [closed, joined] = [(); 2].map(|()| client.call("runtimes.attach_existing", join.clone()));
    client.call("runtimes.close", json!({ "connection": closed["connection"] }));
    let turn = say(&mut client, &joined, "hello")["turn_id"].take();
    while client.event("grid.result")["operation"] != turn {}
    assert_eq!(station.ok("grid-status").jobs().len(), 2);

    drop(client);
    assert_eq!((is_alive(pid(&own)), is_alive(&other)), (false, true));
    assert_eq!(station.ok("grid-status").ids(), ["app-1"]);
    assert_eq!(station.ok("grid-traj tick >&2; ls .git/grid/open").text().lines().count(), 1);
}

#[test]
fn a_server_that_is_killed_leaves_no_agent() {
    let station = station();
    let mut client = Client::running(&station, OUTSIDE);
    start(&mut client, &station);
    kill(Pid::from_raw(client.pid() as i32), Signal::SIGKILL).unwrap();
    eventually("all to end", || station.processes().is_empty());
}

#[test]
fn a_supervisor_that_is_killed_ends_the_connection_and_leaves_no_agent() {
    let station = Station::plain().stand_in(&format!("{AGENT}; sleep 1000"));
    let mut client = Client::of(&station);
    let opened = start(&mut client, &station);
    station.ok(&format!(
        "kill -KILL {}",
        station.ok("grid-status").job()["session"]["supervisor_pid"]
    ));
    assert!(client.event("transport_error")["message"].as_str().unwrap().contains("supervisor"));
    assert!(!is_alive(pid(&opened)));
}

#[test]
fn slow_starts_delay_no_other_request_and_end_with_the_server() {
    let station = station().set("dispatch.jobs", "9").set("budget.day_usd", "90");
    station.ok("mkdir ~/elsewhere; touch ~/elsewhere/slow");
    let mut client = Client::of(&station);
    for _ in 0..6 {
        client.ask(
            "runtimes.start",
            json!({ "harness": "claude-code", "cwd": station.home.join("elsewhere") }),
        );
    }
    assert_eq!(client.call("sessions.discover", json!({}))["sessions"], json!([]));
    start(&mut client, &station);
    assert!(client.unread.iter().all(|frame| frame.get("id").is_none()), "{:?}", client.unread);
    drop(client);
    eventually("all to end", || station.processes().is_empty());
}

#[test]
fn inputs_that_are_sent_without_waiting_keep_their_order_and_so_do_events() {
    let station = station();
    let mut client = Client::of(&station);
    start(&mut client, &station);
    let texts: Vec<_> = (0..20).map(|n| format!("input {n}")).collect();
    for text in &texts {
        client.ask("runtimes.send_input", json!({ "connection": "runtime-1", "text": text }));
    }
    let (mut sequence, mut results) = (0, [0, 0]);
    while results[1] < texts.len() {
        let event = client.notified("runtimes.event");
        sequence += 1;
        results[0] += usize::from(event["event"]["kind"] == "result");
        results[1] += usize::from(event["event"]["kind"] == "grid.result");
        assert!(event["sequence"] == sequence && results[0] >= results[1], "{event}");
    }
    let content = |line| serde_json::from_str::<Value>(line).unwrap()["message"]["content"].take();
    assert_eq!(Vec::from_iter(heard(&station).lines().skip(1).map(content)), texts);
}

#[test]
fn approvals_are_listed_oldest_first_and_each_is_answered_once() {
    let station = station();
    let mut client = Client::of(&station);
    let opened = [(); 2].map(|()| start(&mut client, &station));
    for (count, opened) in opened.iter().rev().enumerate() {
        say(&mut client, opened, "ask");
        eventually("the approval", || client.call("approvals.list", json!({}))[count].is_object());
    }
    let listed = client.call("approvals.list", json!({}));
    let newer = &opened[0]["handle"]["runtime_id"];
    assert_has(
        &listed[1],
        json!({ "harness": "claude-code", "status": "pending", "subject": "make", "runtime_id": newer }),
    );
    assert_eq!(
        client.call("approvals.list", json!({ "session": newer })).as_array().unwrap().len(),
        1
    );
    assert_eq!(client.call("approvals.list", json!({ "harness": "pi" })), json!([]));

    let id = client.event("grid.approval")["request_id"].take();
    assert_eq!(id, listed[0]["id"]);
    assert_eq!(
        client.fault("approvals.resolve", json!({ "id": id, "decision": "allow_always" }))["code"],
        -32020
    );
    let respond = |connection, id, response| json!({ "connection": connection, "request_id": id, "response": response });
    assert_eq!(
        client.fault("runtimes.respond", respond("runtime-1", id.clone(), json!("allow")))["code"],
        -32602
    );
    let resolve = json!({ "id": id, "option_id": "allow_once" });
    assert_eq!(client.call("approvals.resolve", resolve.clone())["resolved"], true);
    assert_eq!(client.fault("approvals.resolve", resolve)["code"], -32602);

    client.event("grid.approval");
    let edited = json!({ "behavior": "allow", "updatedInput": { "command": "make test" } });
    assert_eq!(
        client.fault("runtimes.respond", respond("runtime-1", json!("r1"), edited))["code"],
        -32020
    );
    client.call(
        "runtimes.respond",
        respond("runtime-1", json!("r1"), json!({ "behavior": "deny", "message": "not now" })),
    );
    eventually("both answers", || {
        heard(&station).contains("not now") && heard(&station).contains(r#""behavior":"allow""#)
    });
    assert_eq!(client.call("approvals.list", json!({})), json!([]));
}

#[test]
fn the_approvals_of_a_child_task_are_among_them() {
    let call = r#"{"hook_event_name":"PreToolUse","session_id":"child","tool_name":"Bash","tool_use_id":"t","tool_input":{"command":"ls"}}"#;
    let child = format!(
        r#"test -z "$GRID_PARENT_ID" || {{ echo '{call}' | grid-hook claude >~/verdict; result; exit; }}"#
    );
    let station =
        station().stand_in(&format!("{child}\n{AGENT}")).set_text("approvals.default", "ask");
    let mut client = Client::of(&station);
    let parent = start(&mut client, &station)["handle"]["bead"].take();
    station.ok(&format!("grid-task fork {parent} --label help --text Help."));
    eventually("the approval", || client.call("approvals.list", json!({}))[0].is_object());
    let asked = client.call("approvals.list", json!({ "session": "child" }))[0].take();
    client.call("approvals.resolve", json!({ "id": asked["id"], "decision": "deny" }));
    assert!(station.await_line("verdict").contains(r#""permissionDecision":"deny""#));
}

#[test]
fn the_policy_yolo_asks_nothing_and_keeps_the_rules() {
    for (rules, behavior) in [("[]", "allow"), (r#"["Bash(make)"]"#, "deny")] {
        let station = station().set("approvals.deny", rules);
        let mut client = Client::of(&station);
        let opened = client.call(
            "runtimes.start",
            json!({ "harness": "claude-code", "cwd": station.root, "policy": "yolo" }),
        );
        say(&mut client, &opened, "ask");
        client.event("result");
        assert!(heard(&station).contains(&format!(r#""behavior":"{behavior}""#)));
    }
}

#[test]
fn a_conversation_never_gets_a_second_agent() {
    let station = station();
    Conversation::new(&station, "one", &["Hello."]);
    let resume = json!({ "harness": "claude-code", "runtime_id": "one", "cwd": station.root });
    let (mut client, foreign) = (Client::of(&station), station.background("exec sleep 600"));
    station.ok(&format!(r#"mkdir ~/.claude/sessions; echo '{{"pid":{},"sessionId":"one"}}' >~/.claude/sessions/1.json"#, foreign.pid()));
    assert_eq!(client.fault("runtimes.resume", resume.clone())["name"], "busy");
    foreign.end();
    let [first, second] =
        ["runtimes.resume", "runtimes.attach"].map(|method| client.call(method, resume.clone()));
    assert_eq!([&first["handle"]["runtime_id"], pid(&first)], [&json!("one"), pid(&second)]);
}

#[test]
fn a_start_that_cannot_be_done_says_why() {
    let station = Station::plain()
        .stand_in("echo 'no licence' >&2; exit 3")
        .set("agent.pi.command", r#"["absent"]"#);
    let mut client = Client::of(&station);
    for (method, more, code, words) in [
        ("start", json!({}), -32000, "no licence"),
        ("start", json!({ "harness": "pi" }), -32000, "absent"),
        ("start", json!({ "cwd": "f" }), -32602, "no folder"),
        ("start", json!({ "model": "--help" }), -32602, "model"),
        ("start", json!({ "mcp_servers": [{ "name": "x" }] }), -32020, "mcp_servers"),
        ("resume", json!({ "runtime_id": "none" }), -32000, "no conversation"),
        ("attach_existing", json!({ "runtime_id": "none" }), -32000, "supervises"),
    ] {
        let mut params = json!({ "harness": "claude-code", "cwd": "." });
        params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let fault = client.fault(&format!("runtimes.{method}"), params);
        assert!(
            fault["code"] == code && fault["message"].as_str().unwrap().contains(words),
            "{fault}"
        );
    }
    let mut homeless = Client::running(&station, "cd; HOME= exec grid-sessions serve");
    assert_eq!(
        homeless.fault("runtimes.start", json!({ "harness": "pi", "cwd": "." }))["code"],
        -32602
    );
}
