//! Live sessions, hooks and child tasks, with each real agent.

use grid_test_servers::{Step, script};
use serde_json::{Value, json};

use crate::agents::station;
use crate::installed::{is_acp, run_and_say};
use crate::support::{Station, assert_has, eventually, is_alive};

fn submit(station: &Station, options: &str, text: &str) -> Value {
    station.feed(&format!("grid-task submit app-1 {options}"), text).exits(0).job()["task"].clone()
}

fn result(station: &Station, operation: &str) -> Value {
    station.sh(&format!("grid-task observe app-1 --operation {operation} --follow"));
    station.ok(&format!("grid-task observe app-1 --operation {operation}")).job()["operations"][0]
        .clone()
}

fn events(station: &Station, id: &str, kind: &str) -> Vec<Value> {
    let all = station.ok(&format!("grid-task observe {id} --after 0")).jobs();
    all.into_iter().filter(|event| event["event"] == kind).collect()
}

fn question(station: &Station) -> Value {
    eventually("an approval", || !station.ok("grid-task approvals").stdout.is_empty());
    station.ok("grid-task approvals").job()
}

fn has(station: &Station, file: &str) -> bool {
    station.worktree("app-1").join(file).exists()
}

fn a_live_session_takes_more_messages_a_steer_and_an_interrupt(agent: &str) {
    let (station, model) = station(agent, &run_and_say("true", "First."));
    // Codex's sandbox has process ids of its own.
    let sleepers = || {
        station
            .processes()
            .into_iter()
            .filter(|pid| {
                std::fs::read(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|line| line == b"sleep\x001000\0")
            })
            .count()
    };
    station.ok("grid-spawn start --long-lived app-1");
    assert_has(
        &submit(&station, "--wait", &run_and_say("touch second", "Second.")),
        json!({ "outcome": "done", "text": "Second." }),
    );
    assert_eq!(
        (result(&station, "prompt-1")["text"].as_str(), model.prompts_in_last_request()),
        (Some("First."), 2)
    );

    submit(
        &station,
        "--operation long",
        &run_and_say("true && { sleep 1000 & sleep 1000; }", "Never."),
    );
    eventually("the tool", || sleepers() == 2);
    assert_eq!(station.ok("grid-status").job()["execution"]["activity"], "working");
    assert_eq!(station.ok("grid-task cancel app-1").job()["task"]["target_outcome"], "cancelled");
    assert_eq!((sleepers(), result(&station, "long")["outcome"].as_str()), (0, Some("cancelled")));

    submit(
        &station,
        "--operation steered",
        &run_and_say("touch waits; until test -e go; do sleep 0.1; done", "Not steered."),
    );
    eventually("the tool", || has(&station, "waits"));
    let steer = station.background(&format!(
        "grid-task steer app-1 --operation steer '{}'",
        script(&[Step::Say("Steered.".into())])
    ));
    eventually("the steer", || station.sh("grid-task observe app-1 --operation steer").status == 0);
    station.within("app-1", "touch go");
    // ACP has no way to add to a turn.
    let (status, text) = if is_acp(agent) { (1, "Not steered.") } else { (0, "Steered.") };
    steer.wait().exits(status);
    assert_has(&result(&station, "steered"), json!({ "outcome": "done", "text": text }));

    let closed = station.ok("grid-task close app-1").job();
    assert_has(&closed["exit"], json!({ "outcome": "succeeded", "ended_by": null }));
    // goose reports a request only after its tools have run, and so not the one that was cancelled.
    let least = if agent == "goose" { 600 } else { 700 };
    assert!(closed["exit"]["usage"]["input_tokens"].as_u64().unwrap() >= least, "{closed}");
}

fn one_call_is_approved_one_denied_and_one_blocked_by_a_rule(agent: &str) {
    let calls = ["touch asked-yes", "touch asked-no", "touch forbidden", "env"]
        .map(|command| Step::Shell(command.into()));
    let (station, model) = station(agent, &script(&calls));
    let station = station
        .set("approvals.ask", r#"["Bash(touch asked*)"]"#)
        .set("approvals.deny", r#"["Bash(*forbidden)"]"#);
    station.ok(&format!(
        "mkdir -p ~/{agent}; cp -r ~/{agent} ~/before; grid-spawn start --long-lived app-1"
    ));
    assert_has(&question(&station), json!({ "bead_id": "app-1", "subject": "touch asked-yes" }));
    assert_eq!(station.ok("grid-status").job()["execution"]["activity"], "needs_input");
    station.ok("grid-task approve app-1");
    assert_eq!(question(&station)["subject"], "touch asked-no");
    station.ok("grid-task deny app-1 --reason 'not today'");
    assert_has(&result(&station, "prompt-1"), json!({ "outcome": "done", "text": "Done." }));
    assert_eq!(
        ["asked-yes", "asked-no", "forbidden"].map(|file| has(&station, file)),
        [true, false, false]
    );
    // ACP takes no reason with a denial, and has no hooks.
    if !is_acp(agent) {
        let heard = model.requests().pop().unwrap().to_string();
        assert!(heard.contains("not today") && heard.contains("Bash(*forbidden)"));
        let count = |kind| events(&station, "app-1", kind).len();
        assert_eq!([count("tool_call"), count("tool_result")], [4, 2]);
    }

    // An interrupt withdraws the question.
    submit(&station, "", &run_and_say("touch asked-late", "Never."));
    let late = question(&station);
    station.ok("grid-spawn interrupt app-1");
    station.sh(&format!("grid-task approve {}", late["id"])).exits(3).says("not_pending");
    station.ok("grid-spawn stop app-1");
    assert_eq!(station.within("app-1", "git status --porcelain --ignored").text(), "?? asked-yes");
    station.ok(&format!("cd ~/before; for file in $(ls); do cmp $file ../{agent}/$file; done"));
    station.sh("grep -rl made-up-model-key .git/grid").exits(1);
}

fn a_hook_blocks_a_command_in_a_one_turn_session(agent: &str) {
    let (station, _model) = station(
        agent,
        &script(&["touch forbidden", "touch fine"].map(|command| Step::Shell(command.into()))),
    );
    std::fs::write(station.home.join("claude/settings.json"), r#"{"disableAllHooks":true}"#).ok();
    station.ok(r#"grid-spawn run app-1 -c 'approvals.deny=["Bash(*forbidden)"]'"#);
    assert_eq!(["forbidden", "fine"].map(|file| has(&station, file)), [false, true]);
}

fn a_killed_owner_leaves_a_prompt_that_the_next_one_finishes(agent: &str) {
    let (station, model) = station(agent, &run_and_say("true", "First."));
    let job = station.ok("grid-spawn start --long-lived app-1 -c spawn.orphan_grace=1ms").job();
    submit(
        &station,
        "--operation cut",
        &run_and_say("test -e begun || { touch begun; sleep 1000; }", "Went on."),
    );
    eventually("the tool", || has(&station, "begun"));
    let owner = &job["session"]["supervisor_pid"];
    station.ok(&format!("kill -9 {owner}"));
    eventually("the owner to go", || !is_alive(owner));
    station.sh("grid-spawn wait app-1").fails(1, "agent_lost");
    station.ok("grid-spawn start --long-lived app-1");
    assert_has(&result(&station, "cut"), json!({ "outcome": "done", "text": "Went on." }));
    assert_eq!(model.prompts_in_last_request(), 3);
}

/// The tasks lie in files, since the model obeys the last script that a prompt holds.
fn family(agent: &str, last: &str) -> (Station, grid_test_servers::Model) {
    let fork = |name: &str| {
        let context = if is_acp(agent) { "0" } else { "all" };
        format!("grid-task fork --label {name} --context {context} --wait <~/{name} >{name}.json")
    };
    let (station, model) =
        station(agent, &run_and_say(&format!("echo dirty >>f; {}", fork("child")), "Parent."));
    std::fs::write(station.home.join("child"), run_and_say(&fork("grandchild"), "Child.")).unwrap();
    std::fs::write(station.home.join("grandchild"), run_and_say(last, "Grandchild.")).unwrap();
    (station.set("dispatch.jobs", "1"), model)
}

fn a_child_forks_a_grandchild_that_has_the_files_and_the_context_of_both(agent: &str) {
    let (station, model) = family(agent, "cp f seen");
    let parent = station.ok("grid-spawn run app-1").job();
    let ended = |id: &str| {
        events(&station, id, "result")
            .into_iter()
            .find(|event| event["result"]["op"] == "fork")
            .unwrap()["result"]
            .clone()
    };
    let child = ended("app-1");
    assert_has(&child, json!({ "outcome": "done", "text": "Child." }));
    let grandchild = ended(child["child"]["bead"].as_str().unwrap());
    assert_has(&grandchild, json!({ "outcome": "done", "text": "Grandchild." }));
    assert_eq!(
        station.ok(&format!("git show {}:seen | tail -1", grandchild["child"]["branch"])).text(),
        "dirty"
    );
    let has_all = |request: &Value| {
        ["Parent.", "Child.", "Grandchild."].iter().all(|word| request.to_string().contains(word))
    };
    assert!(model.requests().iter().any(has_all));
    let own = std::fs::read_to_string(parent["exit"]["transcript"].as_str().unwrap()).unwrap();
    assert!(!own.contains("Grandchild."));
    eventually("all to go", || station.processes().is_empty());
}

fn stopping_a_parent_leaves_no_process_of_its_family(agent: &str) {
    let (station, _model) = family(agent, "touch deep; sleep 1000");
    station.ok("grid-spawn start app-1");
    eventually("the grandchild", || station.sh("ls '../my répo.grid'/app/*/deep").status == 0);
    station.ok("grid-spawn stop app-1");
    let outcomes: Vec<_> = station
        .ok("grid-spawn list")
        .jobs()
        .iter()
        .map(|job| job["exit"]["outcome"].clone())
        .collect();
    assert_eq!(outcomes, ["cancelled"; 3]);
    eventually("all to go", || station.processes().is_empty());
}

fn with_installed_hooks_an_agent_started_by_hand_is_recorded_ruled_and_can_fork(agent: &str) {
    let (station, _model) = station(agent, "");
    let station = station.set("approvals.deny", r#"["Bash(*forbidden)"]"#);
    let fork = "grid-task fork --label side --context all --wait <~/side >side.json";
    std::fs::write(station.home.join("side"), run_and_say("touch by-child", "Side.")).unwrap();
    let by_hand = match agent {
        "claude" => "claude -p --allowedTools=Bash",
        "codex" => {
            r#"codex exec --dangerously-bypass-hook-trust -s danger-full-access -c "projects={'$ROOT'={trust_level='trusted'}}" -"#
        }
        _ => "pi -p --approve",
    };
    station.ok(&format!("git fetch -q; grid-hook install {agent}"));
    station
        .feed(
            by_hand,
            script(
                &[
                    "git init -q inner; git -C inner commit -qm x --allow-empty; cd inner",
                    r#"touch "$ROOT"/forbidden"#,
                    &format!(r#"cd "$ROOT"; {fork}"#),
                ]
                .map(|command| Step::Shell(command.into())),
            ),
        )
        .exits(0);
    assert!(!station.root.join("forbidden").exists());
    let forked = station.ok("cat side.json").job();
    assert_has(&forked["task"], json!({ "outcome": "done", "text": "Side." }));
    assert_has(&forked["session"], json!({ "mode": "guest", "slot": null }));
    eventually("its owner to end", || station.processes().is_empty());
    assert_eq!(events(&station, forked["bead"]["id"].as_str().unwrap(), "tool_call").len(), 3);
    // The child has the installed hooks and its own.
    assert_eq!(
        events(&station, forked["task"]["child"]["bead"].as_str().unwrap(), "tool_call").len(),
        1
    );
    assert_eq!(
        station.ok("rm -r inner; grid-hook uninstall >/dev/null; git status --porcelain").text(),
        "?? side.json"
    );
}

fn the_console_runs_a_task_with_and_without_its_screen(agent: &str) {
    let (station, _model) = station(agent, "");
    assert!(
        station
            .feed("grid-console -p", run_and_say("true", "Headless."))
            .exits(0)
            .stdout
            .ends_with("Headless.\n")
    );
    let station = station.set("approvals.ask", r#"["Bash(echo*)"]"#);
    std::fs::write(
        station.home.join("task"),
        run_and_say("echo made | tee new", "It is **made**."),
    )
    .unwrap();
    let console = station.pty(r#"grid-console "$(cat ~/task)""#, "");
    console.sees("Esc A approve").escape_to("D deny").press("A").sees("Allow this").press("y");
    console
        .sees("It is made.")
        .sees(if is_acp(agent) { "$ echo" } else { "▸ " })
        .sees("live, idle")
        .press("2")
        .sees("+made");
    console.press("F").sees("Finish app-t").press("y").sees("exited, succeeded");
}

#[test]
fn claudes_own_permission_request_is_in_the_list() {
    let (station, _model) = station(
        "claude",
        &script(&["touch yes", "touch no"].map(|command| Step::Shell(command.into()))),
    );
    std::fs::write(
        station.home.join("claude/settings.json"),
        r#"{"permissions":{"ask":["Bash(touch:*)"]}}"#,
    )
    .unwrap();
    answer_its_own_requests(&station);
}

#[test]
fn codexs_own_permission_request_is_in_the_list() {
    let (station, _model) = station(
        "codex",
        &script(&["touch yes", "touch no"].map(|command| Step::Shell(command.into()))),
    );
    station.ok(r#"mkdir ~/codex/rules; echo 'prefix_rule(pattern=["touch"], decision="prompt")' >~/codex/rules/ask.rules"#);
    answer_its_own_requests(&station);
}

#[test]
fn a_command_of_a_pi_extension_needs_no_turn() {
    let (station, _model) = station("pi", &run_and_say("true", "First."));
    station.ok(r#"mkdir ~/pi/extensions; echo 'export default (pi) => pi.registerCommand("hello", { handler: async () => {} });' >~/pi/extensions/own.ts"#);
    station.ok("grid-spawn start --long-lived app-1");
    assert_eq!(submit(&station, "--wait", "/hello")["outcome"], "done");
    assert_eq!(
        submit(&station, "--wait", &format!("/unknown {}", run_and_say("true", "Next.")))["text"],
        "Next."
    );
}

fn answer_its_own_requests(station: &Station) {
    station.ok("grid-spawn start --long-lived app-1");
    for (file, verb) in [("yes", "approve"), ("no", "deny")] {
        assert_eq!(question(station)["subject"], format!("touch {file}"));
        station.ok(&format!("grid-task {verb} app-1"));
    }
    assert_eq!(result(station, "prompt-1")["outcome"], "done");
    assert_eq!(["yes", "no"].map(|file| has(station, file)), [true, false]);
    assert_eq!(station.ok("grid-task close app-1").job()["exit"]["outcome"], "succeeded");
}

for_each_agent!(
    a_child_forks_a_grandchild_that_has_the_files_and_the_context_of_both,
    with_installed_hooks_an_agent_started_by_hand_is_recorded_ruled_and_can_fork;
    and_acp:
    a_live_session_takes_more_messages_a_steer_and_an_interrupt,
    one_call_is_approved_one_denied_and_one_blocked_by_a_rule,
    a_hook_blocks_a_command_in_a_one_turn_session,
    the_console_runs_a_task_with_and_without_its_screen,
    a_killed_owner_leaves_a_prompt_that_the_next_one_finishes,
    stopping_a_parent_leaves_no_process_of_its_family,
);
