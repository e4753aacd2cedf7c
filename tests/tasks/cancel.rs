//! A cancel at each point of a prompt's life. The agent or the owner is held there meanwhile.

use serde_json::json;

use super::{START, await_operation, kill_owner, live, operation, prompts, task};
use crate::support::{Background, Station, assert_has, eventually, is_alive};

fn cancel(station: &Station) -> Background {
    station.background("grid-task cancel app-1 --operation a")
}

/// Both have their results, nothing stays open, and the agent takes the next prompt.
#[track_caller]
fn assert_cancelled(station: &Station, cancel: Background) {
    assert_has(
        &cancel.wait().exits(0).job()["task"],
        json!({ "outcome": "done", "target_outcome": "cancelled" }),
    );
    assert_eq!(operation(station, "a")["outcome"], "cancelled");
    station.ok("rm -f ~/no-*");
    task(station, "submit app-1 --wait next");
    eventually("nothing to be open", || {
        station.ok("grid-task observe app-1").job()["operations"] == json!([])
    });
}

#[test]
fn before_its_target_has_arrived() {
    let station = live();
    station.ok(START);
    assert_cancelled(&station, cancel(&station));
    station.sh("grid-task submit app-1 --operation a work").fails(1, "agent_cancelled");
    station.ok("grid-task cancel app-1 --operation slip").says("there is no operation");
    assert_eq!(prompts(&station), ["hello", "next"]);
}

#[test]
fn before_the_owner_has_taken_either() {
    let station = live();
    let owner = &station
        .ok(&format!("{START}; grid-task submit app-1 --wait one >/dev/null"))
        .job()["session"]["supervisor_pid"];
    let await_requests = |count| {
        eventually("the request", || {
            station.ok("ls .git/grid/sessions/*/requests").stdout.lines().count() == count
        });
    };
    await_requests(0);
    station.ok(&format!("kill -STOP {owner}"));
    let submit = station.background("grid-task submit app-1 --operation a --wait work");
    await_requests(1);
    let cancel = cancel(&station);
    await_requests(2);
    station.ok(&format!("kill -CONT {owner}"));
    submit.wait().fails(1, "agent_cancelled");
    assert_cancelled(&station, cancel);
}

#[test]
fn while_it_is_queued_and_the_agent_is_getting_ready() {
    let station = live();
    station.ok(&format!("touch ~/no-start; {START}; grid-task submit app-1 --operation a work"));
    assert_cancelled(&station, cancel(&station));
    assert_eq!(prompts(&station), ["hello", "next"]);
}

#[test]
fn at_admission() {
    let station = live();
    station.ok(&format!("{START}; grid-task submit app-1 --wait one; touch ~/no-admission; grid-task submit app-1 --operation a work"));
    await_operation(&station, "a", "state", "starting");
    let cancel = cancel(&station);
    await_operation(&station, "a", "state", "cancelling");
    station.ok("rm ~/no-admission");
    assert_cancelled(&station, cancel);
}

fn working(station: &Station) -> (serde_json::Value, String) {
    let job = station.ok(&format!("touch ~/no-interrupt; {START}")).job();
    task(station, "submit app-1 --operation a work");
    await_operation(station, "a", "state", "running");
    (job, station.await_line("tool"))
}

#[test]
fn while_it_runs_and_only_once_its_processes_are_gone() {
    let station = live();
    let (_, tool) = working(&station);
    let mut cancel = cancel(&station);
    eventually("the interrupt", || station.ok("cat ~/held").stdout.contains("interrupt"));
    assert!(
        operation(&station, "a")["state"] == "cancelling" && cancel.is_running() && is_alive(&tool)
    );
    station.ok("rm ~/no-interrupt");
    await_operation(&station, "a", "outcome", "cancelled");
    assert!(!is_alive(&tool));
    assert_cancelled(&station, cancel);
}

#[test]
fn an_agent_that_will_not_end_its_turn_is_ended() {
    let station = live().set_text("task.cancel_grace", "1ms");
    let (_, tool) = working(&station);
    assert_eq!(cancel(&station).wait().exits(0).job()["task"]["target_outcome"], "cancelled");
    assert!(!is_alive(&tool));
    station.sh("grid-spawn wait app-1").says("cancel_grace").fails(1, "agent_cancelled");
    station.ok("grid-spawn start app-2 -c dispatch.jobs=1 -- true");
}

#[test]
fn with_its_owner_killed_it_stays_open_until_the_next_one_has_seen_the_end() {
    let station = live();
    let (job, _) = working(&station);
    let cancel = cancel(&station);
    await_operation(&station, "a", "state", "cancelling");
    kill_owner(&station, &job);
    cancel.wait().fails(3, "session_ended");
    assert_eq!(operation(&station, "a")["state"], "cancelling");
    station.ok(START);
    await_operation(&station, "a", "outcome", "cancelled");
    eventually("nothing to be open", || {
        station.ok("grid-task observe app-1").job()["operations"] == json!([])
    });
}

#[test]
fn after_the_end_it_changes_nothing() {
    let station = live();
    station.ok(START);
    let done = task(&station, "submit app-1 --operation a --wait one");
    assert_eq!(cancel(&station).wait().exits(0).job()["task"]["target_outcome"], "done");
    assert_eq!(operation(&station, "a"), done);
}

#[test]
fn a_stop_cancels_all_that_is_open_and_a_close_after_a_cancel_is_no_success() {
    let station = live();
    working(&station);
    station.ok("grid-task submit app-1 --operation b two; grid-spawn stop app-1; rm ~/no-*");
    assert_eq!(["a", "b"].map(|id| operation(&station, id)["outcome"].clone()), ["cancelled"; 2]);
    station.ok(&format!("{START}; grid-task submit app-1 --operation c work"));
    await_operation(&station, "c", "state", "running");
    station.ok("grid-spawn interrupt app-1");
    assert_eq!(station.ok("grid-task close app-1").job()["exit"]["outcome"], "cancelled");
}
