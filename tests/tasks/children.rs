//! Child tasks. The agent runs the last line of its prompt.

use serde_json::{Value, json};

use super::approvals::call;
use super::{await_operation, events, kill_owner, operation, task};
use crate::support::{Station, assert_has, eventually, is_alive};

const BUSY: &str = "echo $$ >~/child; exec sleep 600";

fn station(parent: &str) -> Station {
    let station =
        Station::plain().agent(r#"eval "$(tail -1)""#).set_text("agent.prompt", "../prompt");
    std::fs::write(station.home.join("prompt"), parent).unwrap();
    station.set_text("spawn.orphan_grace", "1ms")
}

fn fork(label: &str, text: &str) -> String {
    format!("fork app-1 --label {label} --text '{text}'")
}

fn outcomes(station: &Station) -> Vec<Value> {
    station.ok("grid-spawn list").jobs().iter().map(|job| job["exit"]["outcome"].clone()).collect()
}

#[test]
fn a_child_has_the_parents_present_files_and_leaves_them_as_they_were() {
    let station = station("exec sleep 600");
    station.ok("grid-spawn start app-1");
    let state = "git status --porcelain=2 --branch --show-stash; git diff; git diff --cached";
    let before = station
        .within(
            "app-1",
            &format!("echo staged >s; git add s; echo later >>s; echo new >n; rm f; {state}"),
        )
        .stdout;
    let command = fork("a", "cat s n >seen; test ! -e f; echo made it") + " --wait";
    let done = task(&station, &command);
    assert_has(&done, json!({ "outcome": "done", "text": "made it" }));
    let child = &done["child"];
    assert_eq!(
        station
            .ok(&format!(
                "git show {}:seen; git diff --name-only {} {}",
                child["branch"], child["start"], done["head"]
            ))
            .text(),
        "staged\nlater\nnew\nseen"
    );
    assert_eq!(station.within("app-1", state).stdout, before);

    station.within("app-1", "echo changed >n");
    assert_eq!(task(&station, &command), done);
    station.sh(&format!("grid-task {}", fork("a", "true"))).fails(3, "operation_conflict");
    let listed = station.ok(&format!("grid-spawn wait {}", child["bead"])).job();
    assert_has(&listed["session"]["parent"], json!({ "bead": "app-1", "label": "a", "depth": 1 }));
    let failed =
        station.sh(&format!("grid-task {} --wait", fork("b", "exit 7"))).fails(1, "agent_failed");
    assert!(failed["task"]["child"]["branch"].is_string());
}

#[test]
fn parents_that_wait_lend_their_slot_down_to_the_stated_depth() {
    let again =
        r#"echo "$GRID_SLOT" >>~/slots; grid-task fork --label again --wait <~/prompt >/dev/null"#;
    let station = station(again).set("dispatch.jobs", "1");
    station.sh("grid-spawn run app-1 -c task.depth=2").exits(1);
    assert_eq!(station.ok("cat ~/slots").text(), "0\n1\n2");
    assert!(station.ok("grid-spawn list | grid-spawn logs").stdout.contains("too_deep"));
    assert_eq!(station.processes(), [0; 0]);
}

#[test]
fn a_parent_that_exits_first_ends_only_when_its_children_have() {
    let station = station("for n in 1 2; do grid-task fork --label c$n --text 'mkdir ~/one; until test -e ~/go; do sleep 0.02; done; rmdir ~/one'; done").set("dispatch.jobs", "1");
    let mut run = station.background("grid-spawn run app-1");
    eventually("a child", || station.home.join("one").exists());
    station.sh("grid-spawn start app-2 -- true").fails(3, "no_slot");
    assert!(run.is_running());
    station.ok("touch ~/go");
    assert_has(
        &run.wait().exits(0).job()["exit"],
        json!({ "outcome": "succeeded", "ended_by": null }),
    );
    assert_eq!(outcomes(&station), ["succeeded"; 3]);
}

#[track_caller]
fn assert_cancels(station: &Station) {
    assert_eq!(task(station, "cancel app-1 --label a")["target_outcome"], "cancelled");
    assert_eq!(operation(station, "fork-a")["outcome"], "cancelled");
    // The parent and its supervisor.
    assert_eq!(station.processes().len(), 2);
    station.ok("grid-spawn run app-2 -c dispatch.jobs=2 -c worktree.setup=true -- true");
}

#[test]
fn a_cancel_during_preparation_leaves_no_process() {
    let setup = r#"test "$GRID_BEAD_ID" = app-1 || { setsid sleep 600 & echo $! >~/setup; wait; }"#;
    let station = station("exec sleep 600").set_text("worktree.setup", setup);
    station.ok("grid-spawn start app-1");
    let child = task(&station, &fork("a", BUSY))["child"].clone();
    station.await_line("setup");
    assert_cancels(&station);
    station.ok(&format!("grid-reap {}", child["bead"]));
}

#[test]
fn a_cancel_while_a_child_waits_for_a_slot_starts_nothing() {
    let station = station("exec sleep 600").set("dispatch.jobs", "1");
    station.ok("grid-spawn start app-1");
    let child = task(&station, &fork("a", BUSY))["child"].clone();
    eventually("its files", || {
        std::path::Path::new(child["worktree"].as_str().unwrap()).join("f").exists()
    });
    assert_cancels(&station);
    assert!(!station.home.join("child").exists());
}

#[test]
fn a_cancel_of_a_running_child_needs_the_binding_of_its_fork() {
    let station = station("exec sleep 600");
    station.ok("grid-spawn start app-1");
    station
        .sh(&format!("grid-task {} --agent-session other", fork("a", BUSY)))
        .fails(3, "guard_mismatch");
    task(&station, &fork("a", BUSY));
    let child = station.await_line("child");
    station.sh("grid-task cancel app-1 --label a --agent-session other").fails(3, "guard_mismatch");
    assert!(is_alive(child));
    assert_cancels(&station);
}

#[test]
fn stopping_a_parent_drains_its_children_first() {
    let station = station(
        "trap 'kill -0 $(cat ~/child) || echo >~/first; exit' TERM; echo >~/ready; sleep 600 & wait",
    );
    station.ok("grid-spawn start app-1");
    task(&station, &fork("a", BUSY));
    station.await_line("child");
    station.await_line("ready");
    station.ok("grid-spawn stop app-1; test -e ~/first");
    assert_eq!(outcomes(&station), ["cancelled"; 2]);
    assert_eq!(
        (station.processes().len(), operation(&station, "fork-a")["outcome"].as_str()),
        (0, Some("cancelled"))
    );
}

#[test]
fn the_next_owner_goes_on_with_the_same_child_from_the_same_cut() {
    for signal in ["KILL", "TERM"] {
        let station = station("exec sleep 600");
        let job = station.ok("grid-spawn start app-1").job();
        station.within("app-1", "echo early >n");
        let start = task(&station, &fork("a", &format!("test ! -e ~/child || exec cat n; {BUSY}")))
            ["child"]["start"]
            .clone();
        station.await_line("child");
        await_operation(&station, "fork-a", "state", "running");
        match signal {
            "KILL" => kill_owner(&station, &job),
            _ => drop(
                station
                    .sh(&format!(
                        "kill {}; grid-spawn wait app-1",
                        job["session"]["supervisor_pid"]
                    ))
                    .exits(1),
            ),
        }
        station.within("app-1", "echo late >n; grid-spawn start app-1");
        let done = await_operation(&station, "fork-a", "outcome", "done");
        assert_eq!((done["text"].as_str(), &done["child"]["start"]), (Some("early"), &start));
    }
}

#[test]
fn stop_ends_the_children_of_an_owner_that_was_killed_with_its_runner() {
    let station = station("exec sleep 600");
    let owner = &station.ok("grid-spawn start app-1").job()["session"]["supervisor_pid"];
    task(&station, &fork("a", BUSY));
    station.await_line("child");
    await_operation(&station, "fork-a", "state", "running");
    let is_runner = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.contains("--internal-fork"))
    };
    station.ok(&format!(
        "kill -9 {owner} {}; grid-spawn stop app-1",
        station.processes().into_iter().find(is_runner).unwrap()
    ));
    eventually("all to go", || station.processes().is_empty());
    assert_eq!(operation(&station, "fork-a")["outcome"], "cancelled");
}

#[test]
fn children_spend_the_parents_budget() {
    let station = station(
        "burn a 600; grid-task fork --agent-session talk --label a --text 'burn b 500; exec sleep 600' --wait >&2",
    );
    let station = station.set("agent.command", "[]").stand_in(r#"init talk; until grep -qs talk "$GRID_HOME/sessions/$GRID_SESSION_ID/1/progress.json"; do sleep 0.02; done; eval "$(tail -1)""#);
    station.sh("grid-spawn run app-1 -c budget.bead_tokens=1000");
    assert_has(
        &events(&station, "app-1", "result")[0]["result"],
        json!({ "outcome": "failed", "class": "budget" }),
    );
    station
        .sh("grid-spawn run app-1 -c budget.bead_tokens=1000")
        .says("1100 tokens")
        .fails(3, "budget_reached");
}

#[test]
fn what_a_child_cannot_be_given_is_named() {
    let station = station(
        "grid-task observe --follow 2>&1 >/dev/null | grep -c label >~/refused; exec sleep 600",
    );
    station.ok("grid-spawn start app-1");
    station.within("app-1", r#"git submodule -q add "$REMOTE" s; git commit -qm s; echo edit >>s/f; git clone -q "$REMOTE" n"#);
    let forked = station
        .ok(&format!("grid-task {} --wait", fork("a", "true")))
        .says("lacks the changes")
        .job();
    assert_eq!(
        (&forked["task"]["child"]["left_out"], &*station.await_line("refused")),
        (&json!(["n", "s"]), "1")
    );
}

/// The parent is heard of by its output or by its hook, and writes its rows once the fork has begun.
#[test]
fn a_childs_context_has_what_the_parent_writes_late() {
    let by_output = r#"echo '{"type":"assistant","uuid":"late","message":{}}'"#.to_owned();
    let by_hook = format!("echo '{}' | grid-hook claude", call("PreToolUse", "late", "ls"));
    for tell in [by_output, by_hook] {
        let station = Station::plain().stand_in(&format!(
            r#"test -z "$GRID_PARENT_ID" || {{ say child; result; exit; }}
            mkdir -p ~/.claude/projects/p; cd ~/.claude/projects/p
            echo '{{"type":"user","uuid":"first","message":{{"content":"Go."}}}}' >talk.jsonl
            init talk; {tell}; echo '{{"type":"assistant","parent_tool_use_id":"t","message":{{"id":"sub","usage":{{"input_tokens":7}}}}}}'
            until test -e ~/forked; do sleep 0.02; done; sleep 0.3
            echo '{{"type":"assistant","uuid":"late","parentUuid":"first"}}' >>talk.jsonl
            exec sleep 600"#
        ));
        station.ok("grid-spawn start app-1");
        let heard = "grep -qs 'input_tokens.: *7' .git/grid/sessions/*/*/progress.json";
        eventually("the parent to be heard", || station.sh(heard).status == 0);
        let forking = station.background(&format!("grid-task {} --context all", fork("a", "b")));
        eventually("the fork", || {
            station.ok("grid-task observe app-1").stdout.contains(r#""op":"fork""#)
        });
        station.ok("touch ~/forked");
        let manifest = &forking.wait().exits(0).job()["task"]["child"]["context"];
        let pinned = station.ok(&format!("cat {manifest}")).stdout;
        let pinned: Value = serde_json::from_str(&pinned).unwrap();
        assert_eq!(pinned["chunks"][0]["lines"], json!([1, 2]), "{tell}");
    }
}

#[test]
fn a_file_that_goes_while_the_parents_are_read_fails_no_fork() {
    let station = station("exec sleep 600");
    station.ok("grid-spawn start app-1; git config filter.tidy.clean 'rm -f b; cat'");
    station.within("app-1", "echo 'a filter=tidy' >.gitattributes; echo x >a; echo x >b");
    assert_eq!(task(&station, &(fork("c", "echo ?") + " --wait"))["text"], "a f");
}
