//! Talking to running sessions: grid-task and grid-hook.

mod approvals;
mod cancel;
mod children;
mod guests;
mod operations;

use serde_json::Value;

use crate::support::{Station, eventually, is_alive};

/// It speaks Claude Code's live protocol, notes each prompt in `~/prompts`, and does what the
/// prompt's last word says. Each `~/no-*` file holds it up at that point.
const LIVE: &str = r#"
hold() { echo $1 >>~/held; while [ -e ~/no-$1 ]; do sleep 0.02; done; }
while read -r line; do case $line in
    *'"initialize"'*) hold start; echo '{"type":"control_response","response":{"request_id":"hello"}}' ;;
    *'"interrupt"'*) hold interrupt; unknown ;;
    *'"control_response"'*) printf '%s\n' "$line" >>~/replies; result ;;
    *) text=$(printf '%s\n' "$line" | sed 's/.*"content":"//; s/"}.*//'); printf '%s\n' "$text" >>~/prompts
        hold admission; init talk
        case ${text##*[ n]} in
            work) say working; setsid sh -c 'echo $$ >~/tool; exec sleep 600' >/dev/null 2>&1 & ;;
            ask) echo '{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"Bash","tool_use_id":"t","input":{"command":"make \u001b[2J"}}}' ;;
            flood) seq 1 3000 | while read -r n; do say "line-$n"; done; result ;;
            big) echo '{"type":"result","subtype":"success","result":"'$(seq -s- 1 2000)'"}' ;;
            fail) unknown ;;
            *) say "re-${text##* }"; result ;;
        esac ;;
esac; done"#;

/// A clone whose agent is [`LIVE`], with the first prompt "hello".
pub(crate) fn live() -> Station {
    let station = Station::plain().stand_in(LIVE).set_text("agent.prompt", "../prompt");
    std::fs::write(station.home.join("prompt"), "hello").unwrap();
    station.set_text("task.cancel_grace", "200s").set_text("spawn.orphan_grace", "1ms")
}

pub(crate) const START: &str = "grid-spawn start --long-lived app-1";

/// Runs grid-task, which must succeed, and gives the job's `task`.
#[track_caller]
fn task(station: &Station, arguments: &str) -> Value {
    station.ok(&format!("grid-task {arguments}")).job()["task"].clone()
}

/// An operation of `app-1` as it stands, or null.
fn operation(station: &Station, id: &str) -> Value {
    let snapshot = station.sh(&format!("grid-task observe app-1 --operation {id}")).jobs().pop();
    snapshot.map_or(Value::Null, |snapshot| snapshot["operations"][0].clone())
}

#[track_caller]
fn await_operation(station: &Station, id: &str, field: &str, value: &str) -> Value {
    let mut found = Value::Null;
    eventually(&format!("{id} to be {value}"), || {
        found = operation(station, id);
        found[field] == value
    });
    found
}

fn events(station: &Station, id: &str, kind: &str) -> Vec<Value> {
    let all = station.ok(&format!("grid-task observe {id} --after 0")).jobs();
    all.into_iter().filter(|event| event["event"] == kind).collect()
}

pub(crate) fn prompts(station: &Station) -> Vec<String> {
    station.ok("cat ~/prompts").stdout.lines().map(String::from).collect()
}

/// Kills a job's supervisor, and ends what it leaves.
pub(crate) fn kill_owner(station: &Station, job: &Value) {
    let owner = &job["session"]["supervisor_pid"];
    station.ok(&format!("kill -9 {owner}"));
    eventually("the owner to go", || !is_alive(owner));
    station.sh(&format!("grid-spawn wait {}", job["bead"]["id"])).fails(1, "agent_lost");
}
