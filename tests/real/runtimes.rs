//! A client that has only the protocol drives each real agent, with no station.

use grid_test_servers::{Model, Step, script};
use serde_json::{Value, json};

use crate::installed::{run_and_say, with_model};
use crate::support::{Client, Station, assert_has, eventually};

struct Driver {
    client: Client,
    harness: &'static str,
    opened: Value,
    model: Model,
    station: Station,
}

impl Driver {
    /// The agent works in `~/work`, which is no repository.
    fn start(agent: &'static str, policy: &str) -> Self {
        let (station, model, variables) = with_model(Station::plain(), agent);
        station.ok("mkdir ~/work");
        let mut client = Client::running(
            &station,
            &format!("cd; exec grid-sessions serve -c 'agent.pass_env={}'", json!(variables)),
        );
        let harness = if agent == "claude" { "claude-code" } else { agent };
        let opened = client.call(
            "runtimes.start",
            json!({ "harness": harness, "cwd": station.home.join("work"), "policy": policy }),
        );
        Self { client, harness, opened, model, station }
    }

    fn call(&mut self, method: &str, mut params: Value) -> Value {
        params["connection"] = self.opened["connection"].clone();
        self.client.call(&format!("runtimes.{method}"), params)
    }

    fn say(&mut self, text: &str) -> Value {
        self.call("send_input", json!({ "text": text }))["turn_id"].take()
    }

    fn result(&mut self, turn: &Value) -> Value {
        let is_its = |frame: &Value| {
            let event = &frame["params"]["event"];
            event["kind"] == "grid.result" && event["payload"]["operation"] == *turn
        };
        self.client.frame(is_its)["params"]["event"]["payload"]["result"].take()
    }

    fn has(&self, file: &str) -> bool {
        self.station.home.join("work").join(file).exists()
    }

    /// Gives what the attempt has used.
    fn close(&mut self) -> Value {
        self.call("close", json!({}));
        let used = self.client.event("transport_closed")["exit"]["usage"].take();
        eventually("the supervisor to go", || self.station.processes() == [self.client.pid()]);
        used
    }
}

fn it_is_started_approved_denied_closed_and_resumed(agent: &'static str) {
    let mut driver = Driver::start(agent, "default");
    let id = driver.opened["handle"]["runtime_id"].clone();
    let steps = ["touch allowed", "touch denied"].map(|command| Step::Shell(command.into()));
    let turn = driver.say(&script(&steps));
    driver.client.event("grid.approval");
    let mut asked = Value::Null;
    eventually("the approval", || {
        asked = driver.client.call("approvals.list", json!({}))[0].clone();
        asked.is_object()
    });
    assert_has(
        &asked,
        json!({ "harness": driver.harness, "subject": "touch allowed", "runtime_id": id }),
    );
    let found = driver.client.newest();
    assert_eq!(
        [&found["locator"]["session_id"], &found["activity"]["turn"]],
        [&id, &json!("needs_input")]
    );
    assert!(!driver.has("allowed"));
    driver.client.call("approvals.resolve", json!({ "id": asked["id"], "decision": "allow_once" }));
    let second = driver.client.event("grid.approval")["request_id"].take();
    driver.call("respond", json!({ "request_id": second, "response": { "decision": "deny" } }));
    assert_has(&driver.result(&turn), json!({ "outcome": "done", "text": "Done." }));
    assert_eq!((driver.has("allowed"), driver.has("denied")), (true, false));
    // Each agent's own word for the end of a turn.
    driver.client.event(match agent {
        "claude" => "result",
        "codex" => "turn/completed",
        _ => "agent_end",
    });
    driver.close();
    let load = json!({ "locator": found["locator"], "options": {} });
    assert_eq!(
        driver.client.call("sessions.load", load.clone())["summary"]["last_assistant_text"],
        "Done."
    );

    driver.opened = driver
        .client
        .call("runtimes.resume", json!({ "harness": driver.harness, "runtime_id": id }));
    assert_eq!(driver.opened["handle"]["runtime_id"], id);
    let turn = driver.say(&script(&[Step::Say("Again.".into())]));
    assert_eq!(driver.result(&turn)["text"], "Again.");
    assert_eq!(driver.model.prompts_in_last_request(), 2);
    // Only its one answer counts against the caps, and not the three before it.
    let used = driver.close();
    assert!(used["input_tokens"] == 100 && used["cost_usd"].as_f64() < Some(0.001), "{used}");
    assert_eq!(
        driver.client.call("sessions.load", load)["summary"]["last_assistant_text"],
        "Again."
    );
}

fn it_is_interrupted_and_steered_and_ends_with_stdin(agent: &'static str) {
    let mut driver = Driver::start(agent, "yolo");
    let turn = driver.say(&run_and_say("touch begun && sleep 1000", "Never."));
    eventually("the tool", || driver.has("begun"));
    driver.call("interrupt", json!({}));
    assert_eq!(driver.result(&turn)["outcome"], "cancelled");

    let turn = driver
        .say(&run_and_say("touch waits; until test -e go; do sleep 0.1; done", "Not steered."));
    eventually("the tool", || driver.has("waits"));
    let steer = script(&[Step::Say("Steered.".into())]);
    driver.call("steer", json!({ "text": steer }));
    driver.station.ok("touch ~/work/go");
    assert_eq!(driver.result(&turn)["text"], "Steered.");

    let locator = driver.client.newest()["locator"].take();
    let Driver { client, station, .. } = driver;
    drop(client);
    eventually("all to end", || station.processes().is_empty());
    let session =
        Client::of(&station).call("sessions.load", json!({ "locator": locator }))["session"].take();
    let messages = session["messages"].as_array().unwrap();
    let prompts: Vec<_> = messages
        .iter()
        .filter(|one| one["role"] == "user" && one["metadata"]["kind"].is_null())
        .collect();
    assert_eq!(
        (prompts.len(), &prompts[2]["content"], &session["parse_error_lines"]),
        (3, &json!(steer), &json!(0))
    );
    let is_interrupt = |one: &Value| {
        one["metadata"]["kind"] == "interrupt" || one["metadata"]["stop_reason"] == "aborted"
    };
    assert!(messages.iter().any(is_interrupt), "{}", session["messages"]);
}

for_each_agent!(
    it_is_started_approved_denied_closed_and_resumed,
    it_is_interrupted_and_steered_and_ends_with_stdin
);
