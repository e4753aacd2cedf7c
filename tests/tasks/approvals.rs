//! Hooks, rules and the questions that wait for a person.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{START, await_operation, events, live, task};
use crate::support::{Background, Station, assert_has, eventually};

/// A hook's call as Claude Code makes it.
pub(super) fn call(event: &str, id: &str, command: &str) -> String {
    json!({ "hook_event_name": event, "session_id": "talk", "tool_name": "Bash", "tool_use_id": id, "tool_input": { "command": command } }).to_string()
}

/// A running session whose environment is in `~/env`, so that a test can be its hook.
fn hooked(station: Station) -> (Station, Value) {
    let station = station.set(
        "approvals",
        r#"{ allow = ["Bash(make*)"], ask = ["Bash(git push*)"], deny = ["Bash(rm *)"] }"#,
    );
    let job = station
        .ok("grid-spawn start app-1 -- sh -c 'export -p >~/env; echo >~/ready; exec sleep 600'")
        .job();
    station.await_line("ready");
    (station, job)
}

fn hook(station: &Station, agent: &str, id: &str, command: &str) -> Background {
    station.background(&format!(
        ". ~/env; exec grid-hook {agent} <<'END'\n{}\nEND",
        call("PreToolUse", id, command)
    ))
}

/// The decision and its reason, or nothing.
#[track_caller]
fn verdict(hook: Background) -> String {
    let answer = hook.wait().exits(0).jobs().pop().unwrap_or_default();
    let part = |key: &str| answer["hookSpecificOutput"][key].as_str().unwrap_or("");
    format!("{} {}", part("permissionDecision"), part("permissionDecisionReason")).trim().into()
}

fn question(station: &Station) -> Value {
    eventually("an approval", || !station.ok("grid-task approvals").stdout.is_empty());
    station.ok("grid-task approvals").job()
}

#[test]
fn rules_answer_in_each_agents_format_and_each_call_is_recorded_once() {
    let (station, _) = hooked(Station::plain().env("ANTHROPIC_API_KEY", "a-made-up-secret"));
    let before = station.ok("grid-spawn list").job()["session"]["last_activity"].clone();
    assert_eq!(verdict(hook(&station, "claude", "1", "ls a-made-up-secret")), "");
    assert_eq!(verdict(hook(&station, "claude", "2", "make")), "allow grid allows this call");
    assert_eq!(verdict(hook(&station, "codex", "2", "make")), "");
    for agent in ["claude", "codex"] {
        assert_eq!(
            verdict(hook(&station, agent, "3", "make; rm -r x")),
            "deny grid denies this call, by Bash(rm *)"
        );
    }
    assert_eq!(hook(&station, "pi", "3", "make; rm -r x").wait().job()["block"], true);
    for _ in 0..2 {
        station.feed(". ~/env; grid-hook claude", call("PostToolUse", "1", "ls")).exits(0);
    }
    assert_eq!(
        ["tool_call", "tool_result"].map(|kind| events(&station, "app-1", kind).len()),
        [3, 1]
    );
    assert_ne!(station.ok("grid-spawn list").job()["session"]["last_activity"], before);
    station.sh("grep -r a-made-up-secret .git/grid").exits(1);
}

#[test]
fn of_two_answers_one_wins() {
    let (station, _) = hooked(Station::plain());
    let asking = hook(&station, "claude", "1", "git push");
    let (asked, status) = (question(&station), station.ok("grid-status").job());
    assert_eq!(
        [&status["execution"]["activity"], &status["standing"]["next"]],
        ["needs_input", "grid-task approvals app-1"]
    );
    station.sh(". ~/env; grid-task approve app-1").fails(3, "out_of_scope");
    let answer = |verb| {
        station.background(&format!(
            "grid-task {verb} {} --generation {}",
            asked["id"], asked["generation"]
        ))
    };
    let statuses = [answer("approve"), answer("deny")].map(|answer| answer.wait().status);
    assert_eq!(statuses, if verdict(asking).starts_with("allow") { [0, 3] } else { [3, 0] });
}

#[test]
fn a_question_is_withdrawn_with_its_hook_and_cannot_be_approved() {
    let (station, _) = hooked(Station::plain());
    for (id, signal) in [("1", Signal::SIGTERM), ("2", Signal::SIGKILL)] {
        let asking = hook(&station, "pi", id, "git push");
        let asked = question(&station);
        let ended = asking.signal(signal);
        assert!(
            signal == Signal::SIGKILL
                || ended.job()["block"] == true
                    && station.ok("grid-task approvals").stdout.is_empty()
        );
        station.sh(&format!("grid-task approve {}", asked["id"])).exits(3).says("not_pending");
    }
    let closed = || events(&station, "app-1", "approval_closed");
    eventually("both to be withdrawn", || {
        closed().iter().map(|event| &event["how"]).eq(["withdrawn"; 2].iter())
    });
}

#[test]
fn a_question_that_nobody_answers_is_denied() {
    let station = live().set_text("approvals.timeout", "1ms");
    station.ok(&format!(
        "{START}; grid-task submit app-1 --wait ask; grep 'deny.*approvals.timeout' ~/replies"
    ));
}

#[test]
fn an_agents_own_question_has_a_generation_and_is_shown_as_text() {
    let station = live();
    station.ok(&format!("{START}; grid-task submit app-1 ask"));
    let old = question(&station);
    let table = station.on_terminal("grid-task approvals");
    assert!(table.contains("make ") && !table.contains('\x1b'), "{table}");
    station.ok("grid-task cancel app-1; grid-task submit app-1 --operation again ask");
    let new = question(&station);
    assert_eq!(new["id"], old["id"]);
    station
        .sh(&format!("grid-task approve app-1 --generation {}", old["generation"]))
        .fails(3, "not_pending");
    assert_has(&task(&station, "deny app-1 --reason 'too wide'"), json!({ "decision": "deny" }));
    await_operation(&station, "again", "outcome", "done");
    assert_has(
        &station.ok("cat ~/replies").job()["response"]["response"],
        json!({ "message": "a person denied this call: too wide" }),
    );
}

#[test]
fn with_its_owner_out_of_reach_a_hook_denies() {
    let (station, job) = hooked(Station::plain().set_text("task.patience", "300ms"));
    let owner = &job["session"]["supervisor_pid"];
    station.ok(&format!("kill -STOP {owner}"));
    assert!(verdict(hook(&station, "claude", "1", "make")).starts_with("deny grid cannot judge"));
    station.ok(&format!("kill -9 {owner}; grid-spawn stop app-1"));
    assert!(verdict(hook(&station, "claude", "2", "make")).starts_with("deny"));
    station.ok("rm -r .git/grid/sessions");
    assert!(verdict(hook(&station, "codex", "3", "make")).starts_with("deny"));
    assert!(verdict(station.background(". ~/env; echo { | grid-hook claude")).starts_with("deny"));
}

#[test]
fn outside_a_station_everything_passes_and_nothing_is_written() {
    let station = Station::plain();
    for (dir, input) in [
        ("/", call("PreToolUse", "1", "rm x")),
        (".", call("PreToolUse", "1", "rm x")),
        (".", "{".into()),
    ] {
        assert_eq!(station.feed(&format!("cd {dir}; grid-hook claude"), input).exits(0).stdout, "");
    }
    station.sh("ls -d .git/grid*").exits(2);
}

#[test]
fn an_agent_that_cannot_have_hooks_runs_only_where_no_rule_needs_them() {
    let station = Station::plain().stand_in("init a; result").set("agent.args", r#"["--bare"]"#);
    assert!(
        station.ok("grid-spawn run app-1").job()["session"]["no_hooks"]
            .as_str()
            .unwrap()
            .contains("--bare")
    );
    station.sh("grid-spawn run app-2 -c approvals.default=ask").fails(3, "unsupported");
}

#[test]
fn the_notify_command_hears_of_a_question_once() {
    let station = live().set_text("notify.command", "cat >>~/heard");
    station.ok(&format!("{START}; grid-task submit app-1 ask"));
    let asked = question(&station);
    let heard = station.ok("for n in 1 2; do grid-traj tick >/dev/null; done; cat ~/heard").job();
    assert_eq!([&heard["event"], &heard["approval"]["id"]], [&json!("approval"), &asked["id"]]);
}
