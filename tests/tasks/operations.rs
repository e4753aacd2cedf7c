//! Submitting and observing.

use serde_json::json;

use super::{START, await_operation, events, kill_owner, live, operation, prompts, task};
use crate::support::{Station, assert_has, eventually};

#[test]
fn prompts_get_one_turn_each_in_order_and_closing_ends_the_session() {
    let station = live();
    station.ok(&format!("touch ~/no-start; {START}"));
    assert_eq!(task(&station, "submit app-1 one")["state"], "queued");
    station.ok("grid-spawn send app-1 two; rm ~/no-start");
    let failed = station.sh("grid-task submit app-1 --wait fail").fails(1, "agent_failed");
    assert_has(&failed["task"], json!({ "outcome": "failed", "class": "crash" }));
    assert_has(
        &task(&station, "submit app-1 --wait three"),
        json!({ "outcome": "done", "text": "Done." }),
    );
    assert_eq!(prompts(&station), ["hello", "one", "two", "fail", "three"]);
    eventually("it to be idle", || {
        station.ok("grid-status").job()["execution"]["activity"] == "idle"
    });
    station.sh("grid-task steer app-1 late").fails(3, "not_pending");
    assert_eq!(station.ok("grid-task close app-1").job()["exit"]["outcome"], "succeeded");
    station.sh("grid-task submit app-1 more").fails(3, "session_ended");
}

#[test]
fn one_id_and_body_is_one_operation_even_after_a_restart() {
    let (station, again) = (live(), "submit app-1 --operation a --wait one");
    station.ok(START);
    let first = task(&station, again);
    station.ok(r#"printf '\357\273\277one\r\n' | grid-task submit app-1 --operation a"#);
    for step in ["true", "grid-spawn stop app-1", START] {
        station.ok(step);
        assert_eq!(task(&station, again), first);
        station.sh("grid-task submit app-1 --operation a other").fails(3, "operation_conflict");
    }
    task(&station, "submit app-1 --wait two");
    assert_eq!(prompts(&station), ["hello", "one", "hello", "two"]);
}

#[test]
fn saved_work_goes_on_after_a_crash_with_no_new_input() {
    let station = live();
    let job = station.ok(START).job();
    let waiting = station.background("grid-task submit app-1 --operation cut --wait work");
    await_operation(&station, "cut", "state", "running");
    task(&station, "submit app-1 --operation next two");
    kill_owner(&station, &job);
    waiting.wait().says("it is saved").fails(3, "session_ended");

    station.ok(START);
    eventually("the prompt to be given again", || prompts(&station).len() == 3);
    assert!(
        prompts(&station)[2].starts_with("You were cut off")
            && prompts(&station)[2].ends_with("work")
    );
    task(&station, "cancel app-1 --operation cut");
    await_operation(&station, "next", "outcome", "done");
    assert_eq!(prompts(&station)[3..], ["two"]);
}

#[test]
fn text_that_a_command_may_have_had_is_unknown_and_is_not_given_again() {
    let station = Station::plain()
        .agent("test -e ~/reads && exec cat >~/got; exec sleep 600")
        .set_text("spawn.orphan_grace", "1ms");
    let job = station.ok(START).job();
    station.feed("grid-task submit app-1 --operation stuck", "x".repeat(1 << 20)).exits(0);
    task(&station, "submit app-1 --operation next afterwards");
    await_operation(&station, "stuck", "state", "starting");
    kill_owner(&station, &job);
    station.ok(&format!("touch ~/reads; {START}; grid-task close app-1"));
    assert_has(
        &operation(&station, "stuck"),
        json!({ "outcome": "unknown", "code": "outcome_unknown" }),
    );
    assert_eq!(station.ok("tail -1 ~/got; grep -c xxx ~/got || true").text(), "afterwards\n0");
}

#[test]
fn observing_gives_only_the_task_that_was_asked_for_and_goes_on_from_a_cursor() {
    let station = live();
    station.ok(START);
    task(&station, "submit app-1 --operation a work");
    task(&station, "submit app-1 --operation b two");
    let observe = |rest: &str| format!("grid-task observe app-1 {rest}");
    eventually("output", || station.ok(&observe("--operation a")).job()["output"] == "working\n");
    let snapshot = station.ok(&observe("")).job();
    assert_eq!(snapshot["operations"].as_array().unwrap().len(), 2, "{snapshot}");
    let cursor = &snapshot["cursor"];
    let following =
        station.background(&observe(&format!("--operation b --follow --after {cursor}")));
    task(&station, "cancel app-1");
    let changes = following.wait().exits(0).jobs();
    assert!(changes.iter().all(|change| change["operation"] == "b"), "{changes:?}");
    assert_eq!(
        changes.iter().filter_map(|change| change["text"].as_str()).collect::<String>(),
        "re-two\n"
    );
    assert_eq!(changes.last().unwrap()["result"]["outcome"], "done");
    assert_has(
        &station.ok(&observe("--operation b")).job(),
        json!({ "output": "re-two\n", "output_is_whole": true }),
    );
    station.sh(&observe("--operation c")).exits(1).says("no_operation");
    station.sh(&observe("--after 9999")).exits(2);
}

#[test]
fn retention_drops_only_old_output_and_a_large_result_says_what_it_lost() {
    let station = live().set_text("task.retention", "2KiB").set_text("task.result_size", "1KiB");
    station.ok(START);
    task(&station, "submit app-1 --operation old --wait flood");
    let big = task(&station, "submit app-1 --operation big --wait big");
    for _ in 0..3 {
        task(&station, "submit app-1 --wait flood");
    }
    assert_eq!(
        big["text"].as_str().unwrap().len() as u64 + big["omitted"]["text"].as_u64().unwrap(),
        8892
    );
    assert!(station.ok("cat .git/grid/sessions/*/results/big.json").stdout.len() <= 1024);
    let old = station.ok("grid-task observe app-1 --operation old").job();
    assert_eq!(
        (&old["operations"][0]["outcome"], &old["output_is_whole"]),
        (&json!("done"), &json!(false))
    );
    eventually("every result", || events(&station, "app-1", "result").len() == 6);
}

#[test]
fn a_full_queue_refuses_work_and_still_takes_a_cancel() {
    let station = live().set("task.max_open", "2");
    station.ok(&format!("touch ~/no-start; {START}; grid-task submit app-1 --operation a one"));
    station.sh("grid-task submit app-1 --operation b two").fails(3, "too_many_requests");
    task(&station, "cancel app-1 --operation a");
    assert_eq!(task(&station, "submit app-1 --operation b two")["state"], "queued");
}

#[test]
fn what_a_command_cannot_do_is_listed_and_refused_by_name() {
    let station = Station::plain().agent("exec cat");
    let agents = &station.ok("grid-spawn capabilities").jobs()[0]["agents"];
    let steers = |agent: &str| agents[agent].as_array().unwrap().contains(&json!("steer"));
    assert_eq!(["claude", "codex", "pi", "command"].map(steers), [true, true, true, false]);
    station.ok(START);
    station.sh("grid-task steer app-1 now").says("steer").fails(3, "unsupported");
    station.sh("grid-task fork app-1 --label a --text b --context all").fails(3, "unsupported");
    station.sh("echo | grid-task submit app-1").exits(2).says("empty");
    station.sh("grid-task submit app-1 --operation ../x text").exits(2);
}

#[test]
fn the_script_in_the_manual_works() {
    let (station, page) = (live(), include_str!("../../docs/reference/mailbox.md"));
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("    cd "))
        .map_while(|line| line.strip_prefix("    "));
    station.ok(START);
    let script = lines.collect::<Vec<_>>().join("\n").replace("SESSION", "*");
    assert_has(&station.ok(&script).job(), json!({ "outcome": "done", "text": "Done." }));
}

#[test]
fn saved_work_outlasts_a_failed_close_and_a_run_with_one_turn_and_ends_with_a_stop() {
    let station = live();
    let job = station.ok(START).job();
    station
        .ok("grid-task submit app-1 --operation a work; grid-task submit app-1 --operation b two");
    await_operation(&station, "a", "state", "running");
    let close = station.background("grid-task close app-1");
    eventually("the close", || station.ok("grid-task observe app-1").stdout.contains("close"));
    station.ok(&format!("kill -9 {}", job["session"]["pid"]));
    close.wait().fails(1, "not_delivered");
    station.ok("grid-spawn wait app-1 || grid-spawn run app-1 -- true");
    station
        .sh("grid-task submit app-1 --operation a work")
        .says("it is saved")
        .fails(3, "session_ended");
    station.ok("grid-spawn stop app-1");
    assert_eq!(["a", "b"].map(|id| operation(&station, id)["outcome"].clone()), ["cancelled"; 2]);
}

#[test]
fn a_close_waits_with_its_queue_for_the_next_owner() {
    let station = live();
    let job = station.ok(&format!("touch ~/no-start; {START}")).job();
    let close = station.background("grid-task close app-1");
    eventually("the close", || station.ok("grid-task observe app-1").stdout.contains("close"));
    kill_owner(&station, &job);
    close.wait().exits(3);
    station.ok("rm ~/no-start; grid-spawn run --long-lived app-1");
    assert_eq!(prompts(&station), ["hello"]);
}
