//! The same stories for Claude Code, Codex, Pi, Gemini CLI and goose.

use std::path::Path;

use grid_test_servers::{Model, Step, script};
use serde_json::{Value, json};

use crate::installed::{is_acp, run_and_say, with_gh, with_model};
use crate::support::{Station, eventually, text_part};

const RUN: &str = "grid-ready | grid-beadw claim | grid-worktree add | grid-spawn run";

/// A station whose bead `app-1` holds this script.
pub(crate) fn station(agent: &str, task: &str) -> (Station, Model) {
    let (station, model, variables) = with_model(Station::new(), agent);
    let station = station
        .set_text("agent.kind", if is_acp(agent) { "acp" } else { agent })
        .set("agent.pass_env", &json!(variables).to_string());
    let create = r#"grid-beadw create --id app-1 --title Try --description "$(cat)""#;
    station.feed(create, task).exits(0);
    (station, model)
}

/// Each of the model's answers uses 100 and 20 tokens.
#[track_caller]
fn assert_usage(job: &Value, answers: u64) {
    let usage = &job["exit"]["usage"];
    let tokens = [&usage["input_tokens"], &usage["output_tokens"]];
    assert_eq!(tokens, [100 * answers, 20 * answers], "{job}");
}

fn a_bead_becomes_a_pull_request(agent: &str) {
    let work = "echo hello >new.txt && git add new.txt && git commit -qm 'By the agent' && env";
    let (station, _model) = station(agent, &run_and_say(work, "Said hello."));
    let (station, github) = with_gh(station.set_text("land.forge", "github"));
    let job = station.ok("grid-dispatch --drain").job();

    let exit = &job["exit"];
    assert_eq!([&exit["outcome"], &exit["summary"]], ["succeeded", "Said hello."]);
    assert_usage(&job, 2);
    if !is_acp(agent) {
        let (id, transcript) = (&exit["agent_session"], exit["transcript"].as_str().unwrap());
        assert!(transcript.contains(id.as_str().unwrap()), "{exit}");
        assert!(std::fs::read_to_string(transcript).unwrap().contains("Said hello."));
    }

    assert_eq!(job["land"]["committed"], false);
    let log = station.ok(r#"git -C "$REMOTE" log --format=%s --name-only main..grid/app-1"#);
    assert_eq!(log.text(), "By the agent\n\nnew.txt");
    let body = github.pulls().remove(0).body;
    let text = text_part(&body);
    assert!(text.starts_with("Said hello.\n\n## What was asked\n"), "{text}");
    assert!(text.ends_with("\n\nBead: app-1"), "{text}");

    let logs = station.ok("grid-spawn logs app-1");
    assert!(
        logs.stdout.lines().any(|line| line.starts_with("$ ") && line.contains(work)),
        "{logs}"
    );
    assert!(
        logs.stdout.contains("\nSaid hello.\n") && !logs.stdout.contains(r#""type""#),
        "{logs}"
    );
    // The tool printed its environment.
    assert!(station.ok("grid-spawn logs --raw app-1").stdout.contains("GRID_BEAD_ID=app-1"));
    station.sh("grep -rl -e made-up-model-key -e made-up-github-token .git/grid").exits(1);
}

fn fails_as(agent: &str, task: &str, prelude: &str, class: &str) {
    let (station, _model) = station(agent, task);
    let job =
        station.sh(&format!("{prelude}; {RUN} | grid-beadw session")).fails(1, "agent_failed");
    assert_eq!([&job["exit"]["outcome"], &job["exit"]["class"]], ["failed", class], "{job}");
    assert_eq!(station.sessions("app-1")[0]["metadata"]["exit_class"], class);
    let logs = station.ok("grid-spawn logs app-1");
    assert!(logs.stdout.contains("! ") && !logs.stdout.starts_with('{'), "{logs}");
    station.sh("grep -rl -e made-up-model-key -e a-wrong-model-key .git/grid").exits(1);
}

fn a_failed_login_is_told_apart(agent: &str) {
    let wrong = "for name in ANTHROPIC CODEX GEMINI OPENAI; do export ${name}_API_KEY=a-wrong-model-key; done";
    fails_as(agent, &run_and_say("true", "Done."), wrong, "auth");
}

fn a_rate_limit_is_told_apart(agent: &str) {
    fails_as(agent, &script(&[Step::Shell("true".into()), Step::Status(429)]), ":", "rate_limited");
}

fn a_stop_within_a_tool_leaves_no_process_and_can_be_resumed(agent: &str) {
    let work = "test -e begun || { touch begun; sleep 1000 & sleep 1000; }";
    let (station, model) = station(agent, &run_and_say(work, "Went on."));
    station.ok("grid-ready | grid-beadw claim | grid-worktree add | grid-spawn start");
    let is_sleep = |pid: &&u32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == b"sleep\x001000\0")
    };
    eventually("the tool", || station.processes().iter().filter(is_sleep).count() == 2);

    let stopped = station.sh("grid-spawn stop app-1").job();
    assert_eq!(station.processes().iter().filter(is_sleep).count(), 0);
    eventually("the supervisor to go", || station.processes().is_empty());
    assert_eq!(stopped["exit"]["outcome"], "cancelled", "{stopped}");

    let resumed = station.ok("grid-spawn run app-1").job();
    assert_eq!(model.prompts_in_last_request(), 2);
    assert_eq!(resumed["exit"]["agent_session"], stopped["exit"]["agent_session"]);
    let input = |job: &Value| job["exit"]["usage"]["input_tokens"].as_u64().unwrap_or(0);
    let expected = match agent {
        // Within a turn, it gives only the sum of a request's input and output.
        "gemini" => 320,
        // It reports a request only after its tools have run.
        "goose" => 200,
        _ => 300,
    };
    assert_eq!(input(&stopped) + input(&resumed), expected, "{stopped}\n{resumed}");
}

fn a_later_attempt_resumes_or_else_starts_afresh(agent: &str) {
    let (station, model) = station(agent, &run_and_say("echo turn >>turns", "Took a turn."));
    let first = station.ok(RUN).job();
    assert_eq!(model.prompts_in_last_request(), 1);

    let second = station.ok("grid-spawn run app-1").job();
    assert_eq!(model.prompts_in_last_request(), 2);
    assert_eq!(second["exit"]["agent_session"], first["exit"]["agent_session"]);
    assert_eq!(second["session"]["epoch"], 2);
    assert_usage(&second, 2);
    let cost = |job: &Value| job["exit"]["usage"]["cost_usd"].as_f64().unwrap_or(0.0);
    assert!((cost(&second) - cost(&first)).abs() < 1e-9, "{first}\n{second}");

    let transcript = second["exit"]["transcript"].as_str().unwrap_or("/none");
    station.ok(&format!("rm -rf '{transcript}' .git/grid/sessions/*/conversations"));
    let third = station.ok("grid-spawn run app-1").job();
    assert_eq!(model.prompts_in_last_request(), 1);
    assert_eq!(third["exit"]["summary"], "Took a turn.");
    assert!(is_acp(agent) || Path::new(third["exit"]["transcript"].as_str().unwrap()).is_file());
    assert_usage(&third, 2);
    assert_eq!(station.within("app-1", "wc -l <turns").text(), "3");
}

fn the_token_cap_stops_it_in_the_middle_of_its_turn(agent: &str) {
    let steps = ["touch kept", "true", "sleep 1000"].map(|command| Step::Shell(command.into()));
    let (station, model) = station(agent, &script(&steps));
    let job =
        station.sh("grid-dispatch --drain -c budget.bead_tokens=200").fails(1, "agent_failed");
    assert_eq!([&job["exit"]["cap"], &job["standing"]["cause"]], ["bead", "budget"], "{job}");
    let asked = model.requests().len();
    station.ok("grid-dispatch --drain; test -e '../my répo.grid'/app/app-1/kept");
    assert_eq!(model.requests().len(), asked);
}

/// A turn of two answers costs $0.0016.
#[test]
fn claude_stops_itself_at_the_money_that_is_left_after_earlier_attempts() {
    let (station, _model) = station("claude", &run_and_say("true", "Done."));
    let station = station.set("budget.bead_usd", "0.0036");
    station.ok(&format!("{RUN}; grid-spawn run app-1"));
    let exit = &station.sh("grid-spawn run app-1 | grid-beadw session").exits(1).job()["exit"];
    assert_eq!(exit["class"], "budget", "{exit}");
    assert!((exit["usage"]["cost_usd"].as_f64().unwrap() - 0.0008).abs() < 1e-9, "{exit}");
    assert_eq!(station.standing("app-1")["cause"], "budget");
}

for_each_agent!(;
    and_acp:
    a_bead_becomes_a_pull_request,
    a_failed_login_is_told_apart,
    a_rate_limit_is_told_apart,
    a_stop_within_a_tool_leaves_no_process_and_can_be_resumed,
    a_later_attempt_resumes_or_else_starts_afresh,
    the_token_cap_stops_it_in_the_middle_of_its_turn,
);
