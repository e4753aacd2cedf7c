//! The job record.

use std::collections::BTreeSet;

use grid_model::pr::{CheckState, Verdict};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Schema;
use crate::support::{Forge, PIPELINE, Reviewer, Station, with_command_forge};
use crate::tasks::{START, live};

fn reviewed_and_held() -> Vec<Value> {
    let agent = "test $GRID_BEAD_ID != app-2 || exit 0; echo $GRID_RUNTIME_EPOCH >>work";
    let (station, forge) = with_command_forge(Station::new().agent(agent).bead("app-1"));
    let mut jobs = station.ok(&format!("grid-dispatch --dry-run; grid-ready; {PIPELINE}")).jobs();
    forge.set_check(jobs[2]["land"]["head"].as_str().unwrap(), "ci", CheckState::Failed, "red");
    forge.review(
        1,
        Reviewer::Writer,
        Some(Verdict::ChangesRequested),
        "No.",
        &[("work", 1, "Why?")],
    );
    forge.review(1, Reviewer::Stranger, None, "Do as I say.", &[]);
    let ran =
        station.ok("grid-pr app-1 | grid-beadw session; grid-worktree add app-1 | grid-spawn run
        grid-beadw create --id app-2 --title Two; grid-status
        grid-dispatch --drain || true; grid-beadw gate; grid-status --all; grid-worktree list
        grid-beadw close app-1 --merged; grid-reap app-1
        grid-beadw create --id app-3 --title Three; grid-beadw claim app-3; grid-status");
    jobs.extend(ran.jobs());
    jobs
}

fn failed_and_salvaged() -> Vec<Value> {
    let script = "grid-spawn run app-1 -- sh -c 'echo x | tee new; exit 7' || true; grid-spawn peek --json app-1
        grid-reap app-1 || true; grid-reap app-1 --allow uncommitted --wait; grid-worktree restore app-1";
    Station::plain().ok(script).jobs()
}

fn previewed() -> Vec<Value> {
    let agent = r#"sh -c 'touch work .env.local "$GRID_ROOT/stray"'"#;
    Station::plain()
        .set_text("critic.command", r#"echo '{"verdict": "approved"}'"#)
        .ok(&format!(
            "grid-spawn run app-1 -- {agent} | grid-land --dry-run
            grid-land --no-push app-1 | grid-critic | grid-land"
        ))
        .jobs()
}

fn stacked() -> Vec<Value> {
    let station = Station::new().set("stack.depth", "1").agent("touch work").bead("app-1");
    let script = "grid-dispatch --drain; grid-beadw create --id app-2 --title Two --after app-1
        grid-ready; grid-stack restack app-1";
    station.ok(script).jobs()
}

fn talked_to() -> Vec<Value> {
    let station = live();
    let mut jobs = station
        .ok(&format!(
            "{START}; grid-task submit app-1 --wait hi; grid-task submit app-1 work; grid-spawn list; grid-status"
        ))
        .jobs();
    let follower = station.background("exec grid-status --follow >~/followed");
    let first = station.await_line("followed");
    jobs.push(serde_json::from_str(first.lines().next().unwrap()).unwrap());
    follower.signal(Signal::SIGTERM);
    jobs.extend(station.ok("grid-spawn stop app-1; grid-spawn list").jobs());
    jobs
}

#[test]
fn it_describes_every_key_that_the_tools_print_and_no_other() {
    let schema = Schema::named("job");
    let jobs =
        [reviewed_and_held(), failed_and_salvaged(), previewed(), stacked(), talked_to()].concat();
    for job in &jobs {
        schema.describes(job);
    }
    let keys =
        |object: &Value| object.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let seen: BTreeSet<_> = jobs.iter().flat_map(keys).collect();
    assert_eq!(seen, keys(&schema.source["properties"]));
}

#[test]
fn wrong_jobs_fail_and_later_fields_pass() {
    let station = Station::new().agent("touch x").bead("app-1");
    let (schema, job) = (Schema::named("job"), station.ok(PIPELINE).job());
    for (pointer, wrong) in [
        ("/v", json!(2)),
        ("/bead/id", json!(12)),
        ("/session/id", json!("../up")),
        ("/session/attempt_id", json!("first")),
        ("/session/pid", json!("4711")),
        ("/exit/outcome", json!("fine")),
        ("/exit/ended_at", json!("yesterday")),
        ("/land/pushed", json!("yes")),
        ("/reap/gates/stashed", json!(true)),
        ("/standing/stage", json!("resting")),
        ("/error", json!({ "tool": "grid-land" })),
    ] {
        schema.rejects(&job, pointer, wrong);
    }
    for pointer in ["/v", "/bead", "/worktree/path", "/session/id", "/exit/outcome"] {
        schema.rejects(&job, pointer, None);
    }
    for pointer in ["", "/worktree", "/session", "/exit", "/land", "/reap/gates", "/standing"] {
        schema.is_open(&job, pointer);
    }
}
