//! The files of a session's mailbox.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Schema;
use crate::support::{Station, eventually};
use crate::tasks::{START, live};

fn files(station: &Station, pattern: &str) -> Vec<Value> {
    station.ok(&format!("cat .git/grid/sessions/*/{pattern}")).jobs()
}

fn words(values: &[Value], field: &str) -> BTreeSet<String> {
    values.iter().filter_map(|value| Some(value[field].as_str()?.into())).collect()
}

fn hook(event: &str) -> String {
    let call = json!({ "hook_event_name": event, "session_id": "talk", "tool_name": "Bash", "tool_use_id": "t", "tool_input": { "command": "make" } });
    format!("(. ~/env; echo '{call}' | grid-hook claude)")
}

#[test]
fn it_describes_the_results_operations_approvals_and_events_of_a_session() {
    let station = live().set_text("task.result_size", "2KiB").set_text("task.retention", "4KiB");
    station.ok(&format!(
        "{START}; for text in flood big; do grid-task submit app-1 --wait $text; done
        grid-task submit app-1 --wait fail || true; grid-task cancel app-1 --operation early
        grid-task submit app-1 ask; grid-task submit app-1 --operation last hi"
    ));
    eventually("an approval", || !station.ok("grid-task approvals").stdout.is_empty());
    let (approval, open) = (files(&station, "approvals/*"), files(&station, "operations/*"));
    let asked = &approval[0];
    station.ok(&format!(
        "grid-task approve {} --generation {}; grid-task submit app-1 --operation last --wait hi
        grid-spawn stop app-1",
        asked["id"], asked["generation"]
    ));
    let (mut results, mut events) = (files(&station, "results/*"), files(&station, "events/*"));
    let observed = station.ok("grid-task observe app-1 --after 0").jobs();
    events.extend(observed.into_iter().filter(|event| event["event"] != "snapshot"));

    let agent =
        "if grep -q 'be a child'; then exit; fi; export -p >~/env; echo >~/ready; exec sleep 600";
    let parent = Station::plain().agent(agent).set("approvals.allow", r#"["Bash"]"#);
    parent.ok("grid-spawn start app-1");
    parent.await_line("ready");
    parent.ok(&format!("{}; {}", hook("PreToolUse"), hook("PostToolUse")));
    let forked = parent.ok(
        "grid-task fork app-1 --label a --text 'be a child' --wait; grid-spawn list; grid-spawn stop app-1",
    );
    let job = Schema::named("job");
    for one in forked.jobs() {
        job.describes(&one);
    }
    results.extend(files(&parent, "results/*"));
    events.extend(files(&parent, "events/*"));

    for (name, values, field, wrong) in [
        ("result", &results, "/outcome", json!("fine")),
        ("operation", &open, "/state", json!("done")),
        ("approval", &approval, "/deadline", json!(60)),
        ("event", &events, "/event", json!("party")),
    ] {
        let schema = Schema::named(&format!("mailbox-{name}"));
        for value in values {
            schema.describes(value);
        }
        schema.rejects(&values[0], field, wrong);
        schema.rejects(&values[0], field, None);
        schema.rejects(&values[0], "/v", json!(2));
        schema.is_open(&values[0], "");
    }
    let kinds = Schema::named("mailbox-event").source["oneOf"].as_array().unwrap().clone();
    let kinds: Vec<_> = kinds.iter().map(|kind| kind["properties"]["event"].clone()).collect();
    assert_eq!(words(&events, "event"), words(&kinds, "const"));
    assert!(results.iter().any(|result| result["omitted"].is_object()));
}

#[test]
fn it_describes_a_clients_requests_and_rejects_what_the_owner_does() {
    let (station, schema) = (live(), Schema::named("mailbox-request"));
    let owner = station.ok(START).job()["session"]["supervisor_pid"].clone();
    station.ok(&format!("kill -STOP {owner}"));
    let client = station.background("grid-task submit app-1 --operation one --wait hi");
    eventually("the request", || station.sh("ls .git/grid/sessions/*/requests/*.json").status == 0);
    let request = files(&station, "requests/*.json").remove(0);
    station.ok(&format!("kill -CONT {owner}"));
    client.wait().exits(0);
    schema.describes(&request);
    schema.is_open(&request, "");

    let post = |name: &str, request: &Value| {
        let script = format!(
            "cd .git/grid/sessions/*/; cat >requests/.new; mv requests/.new requests/{name}.json
            until test -e results/{name}.json; do sleep 0.05; done; cat results/{name}.json"
        );
        let result = station.feed(&script, request.to_string()).exits(0).job();
        Schema::named("mailbox-result").describes(&result);
        result["outcome"].clone()
    };
    let least = json!({ "v": 1, "token": request["token"], "op": "submit", "text": "hi" });
    schema.describes(&least);
    assert_eq!(post("least", &least), "done");
    for (field, value) in [
        ("v", json!(2)),
        ("op", json!("dance")),
        ("text", json!(1)),
        ("operation", json!("../up")),
        ("token", Value::Null),
    ] {
        schema.rejects(&least, &format!("/{field}"), value.clone());
        let mut wrong = least.clone();
        wrong[field] = value;
        assert_eq!(post(&format!("wrong-{field}"), &wrong), "refused", "{wrong}");
    }
}
