//! What a conversation is doing, and on what evidence.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Client, Conversation, EXECUTION_VIEW, Station, assert_has, eventually};

/// A station whose agent has the conversation `one`, and works until `~/go` exists.
fn at_work() -> (Station, Value, Value) {
    let agent = "init one; until test -e ~/go; do sleep 0.02; done; result";
    let station = Station::plain().stand_in(agent).set_text("agent.kind", "claude");
    let locator = Conversation::new(&station, "one", &["Hello."]).locator();
    let job = station.ok("grid-spawn start app-1").job();
    eventually("its bead", || station.ok("grid-sessions list").job()["bead"] == "app-1");
    (station, locator, job["session"].clone())
}

#[test]
fn runtime_state_is_that_of_the_execution_view_which_only_those_who_ask_are_given() {
    let (station, locator, session) = at_work();
    let [mut plain, mut asking] = [(); 2].map(|()| Client::of(&station));
    asking.call("capabilities", json!({ "client_capabilities": [EXECUTION_VIEW] }));
    for client in [&mut plain, &mut asking] {
        let following = client.call("sessions.follow", json!({ "locator": locator }));
        assert_eq!(following["initial"]["session"]["bead"], "app-1");
    }
    assert_eq!(plain.state(), json!({ "type": "runtime_state", "state": "busy" }));
    let first = asking.state()["execution"].take();
    assert_has(&first, json!({ "evidence": "live", "activity": "working", "control": true }));
    assert_has(&first["publication"], json!({ "fence": session["attempt_id"], "generation": 1 }));
    let activity = asking.newest()["activity"].take();
    assert_has(&activity, json!({ "presence": "running", "turn": "working", "execution": first }));

    station.ok("touch ~/go; grid-spawn wait app-1");
    while plain.state()["state"] != "persisted" {}
    let mut latest = first.clone();
    while latest["evidence"] != "exited" {
        let next = asking.state()["execution"].take();
        assert!(
            next["publication"]["revision"].as_u64() > latest["publication"]["revision"].as_u64()
        );
        latest = next;
    }

    station.ok("grid-reap app-1");
    let mut again = Client::of(&station);
    again.call("capabilities", json!({ "client_capabilities": [EXECUTION_VIEW] }));
    let found = again.newest();
    let execution = &found["activity"]["execution"];
    assert_eq!([&found["bead"], &execution["evidence"]], ["app-1", "exited"]);
    assert!(
        execution["publication"]["incarnation"].as_str()
            > first["publication"]["incarnation"].as_str()
    );
}

#[test]
fn an_agent_whose_supervisor_is_killed_is_not_said_to_work() {
    let (station, locator, session) = at_work();
    let mut client = Client::of(&station);
    let initial =
        client.call("sessions.activity.subscribe", json!({ "locators": [locator] }))["initial"]
            .take();
    assert_eq!(
        [&initial[0]["turn"], &initial[0]["evidence"]["source"]],
        ["working", "grid_supervisor"]
    );
    kill(Pid::from_raw(session["supervisor_pid"].as_i64().unwrap() as i32), Signal::SIGKILL)
        .unwrap();
    assert_eq!(client.notified("sessions.activity_event")["activities"][0]["turn"], "unknown");
}

#[test]
fn a_registry_counts_only_while_its_process_lives_and_only_for_activity() {
    let station = Station::plain();
    let locators =
        ["one", "stale"].map(|id| Conversation::new(&station, id, &["Hello."]).locator());
    let (agent, mut client) = (station.background("exec sleep 600"), Client::of(&station));
    let register = |name: &str, entry: Value| {
        fs::write(station.home.join("entry"), entry.to_string()).unwrap();
        station
            .ok(&format!("mkdir -p ~/.claude/sessions; mv ~/entry ~/.claude/sessions/{name}.json"));
    };
    // Its pid has gone to another process.
    register(
        "1",
        json!({ "pid": agent.pid(), "sessionId": "stale", "procStart": "1", "status": "busy" }),
    );
    let watched = client.call("sessions.activity.subscribe", json!({ "locators": locators }));
    assert_eq!(
        [&watched["initial"][0]["presence"], &watched["initial"][1]["presence"]],
        ["persisted"; 2]
    );
    client.call("sessions.follow", json!({ "locator": locators[0] }));
    assert_eq!(client.state()["state"], "persisted");

    for (status, turn) in [("busy", "working"), ("waiting", "needs_input"), ("idle", "idle")] {
        register("2", json!({ "pid": agent.pid(), "sessionId": "one", "status": status }));
        let event = client.notified("sessions.activity_event");
        let [changed] = &event["activities"].as_array().unwrap()[..] else { panic!("{event}") };
        assert_has(changed, json!({ "session_id": "one", "presence": "running", "turn": turn }));
        assert_has(
            &changed["evidence"],
            json!({ "source": "claude_registry", "native_state": status }),
        );
    }
    agent.end();
    assert_eq!(
        client.notified("sessions.activity_event")["activities"][0]["presence"],
        "persisted"
    );
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}
