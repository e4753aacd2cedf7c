//! What an agent can do from its node, and what stays on the station's host.

use serde_json::json;

use super::{ALL_JOBS, station};
use crate::support::{assert_has, eventually};
use crate::tasks::{START, live, prompts};

#[test]
fn no_tool_on_the_node_opens_a_database() {
    let agent =
        "for tool in grid-status 'grid-traj log' 'grid-reap --all' 'grid-spawn stop --all' grid-dispatch; do
        $tool 2>&1 >/dev/null | grep -o other_host; done";
    let station = station(agent);
    let job = station.ok("grid-spawn run app-1").job();
    assert_eq!(job["exit"]["summary"], ["other_host"; 5].join("\n"));
}

#[test]
fn a_live_agent_takes_prompts_and_asks_for_approval() {
    let station = live().on_slurm(true);
    station.ok(START);
    let done = station.ok("grid-task submit app-1 --wait 'say one'").job();
    assert_eq!(done["task"]["outcome"], "done");
    let asking = station.background("grid-task submit app-1 --wait ask");
    eventually("an approval", || !station.ok("grid-task approvals").stdout.is_empty());
    assert_eq!(station.ok("grid-status").job()["execution"]["activity"], "needs_input");
    station.ok("grid-task approve app-1");
    asking.wait().exits(0);
    station.ok("grid-task close app-1; grid-spawn wait app-1");
    assert_eq!(prompts(&station), ["hello", "say one", "ask"]);
}

#[test]
fn a_hook_on_the_node_keeps_the_rules() {
    let call = json!({ "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": { "command": "rm x" } });
    let station = station(&format!("echo '{call}' | grid-hook claude"))
        .set("approvals.deny", "['Bash(rm *)']");
    let summary = &station.ok("grid-spawn run app-1").job()["exit"]["summary"];
    assert!(summary.as_str().unwrap().contains(r#""permissionDecision":"deny""#), "{summary}");
}

#[test]
fn a_child_task_is_a_job_of_its_own_on_its_parents_slot() {
    let station = station(r#"eval "$(tail -1)""#)
        .set_text("agent.prompt", "../prompt")
        .set("dispatch.jobs", "1");
    let parent = "echo mine >n; grid-task fork --label a --text 'cat n' --wait >~/child";
    std::fs::write(station.home.join("prompt"), parent).unwrap();
    station.ok("grid-spawn run app-1");
    let task = &station.ok("cat ~/child").job()["task"];
    assert_has(task, json!({ "outcome": "done", "text": "mine" }));
    assert_eq!(station.ok(ALL_JOBS).text(), "COMPLETED\nCOMPLETED");
    station.ok("grid-traj tick; grid-traj verify");
    assert_eq!(station.told("attempt.terminal", "outcome"), ["succeeded"; 2]);
    assert!(!station.on_terminal("grid-status").contains("dropped"));
}

#[test]
fn stopping_or_cancelling_a_parent_ends_its_childs_job() {
    for end in ["grid-spawn stop app-1", "scancel 1; ! grid-spawn wait app-1"] {
        let station = station(r#"eval "$(tail -1)""#).set_text("agent.prompt", "../prompt");
        station.ok("echo 'exec sleep 600' >~/prompt; grid-spawn start app-1");
        station.ok("grid-task fork app-1 --label a --text 'echo >~/child; exec sleep 600'");
        station.await_line("child");
        station.ok(end);
        assert_eq!(station.ok("squeue -h").stdout, "");
        assert_eq!(station.processes(), [0; 0]);
    }
}
