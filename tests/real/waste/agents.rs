//! The real agents' outages, their spending, and the ways around a rule.

use grid_test_servers::{Step, script};
use serde_json::json;

use super::DRAIN;
use crate::agents::station;
use crate::installed::run_and_say;

const AGENTS: [&str; 3] = ["claude", "codex", "pi"];

#[test]
fn a_provider_that_answers_500_or_503_or_refuses_the_connection_pauses() {
    for agent in AGENTS {
        for status in [500, 503, 0] {
            let (station, model) = station(agent, &script(&[Step::Status(status)]));
            let _listening = (status != 0).then_some(model);
            station.sh(DRAIN).says(&format!("{agent} is paused"));
            assert_eq!(station.told("station.paused", "cause"), ["outage"], "{agent} {status}");
            assert_eq!(station.sessions("app-1")[0]["metadata"]["crash_count"], "0");
        }
    }
}

#[test]
fn the_answer_to_a_question_goes_to_the_same_conversation() {
    for agent in AGENTS {
        let (station, model) = station(agent, &script(&[Step::Say("BLOCKED: Which name?".into())]));
        station.sh(DRAIN).exits(1).says("the agent asks: Which name?");
        let answer = run_and_say("touch named", "Named it.");
        station.feed(r#"grid-beadw gate app-1 --retry --note "$(cat)""#, answer).exits(0);
        station.ok(DRAIN).says("1 landed");
        assert_eq!(model.prompts_in_last_request(), 2, "{agent}");
    }
}

#[test]
fn a_subagent_of_codex_counts_and_is_stopped_at_the_cap_while_its_parent_is_silent() {
    let work = script(
        &[vec![Step::Shell("true".into()); 5], vec![Step::Shell("sleep 600".into())]].concat(),
    );
    let (station, _model) =
        station("codex", &script(&[Step::Delegate(work), Step::Shell("sleep 600".into())]));
    let job = station.set("budget.bead_tokens", "700").sh(DRAIN).fails(1, "agent_failed");
    assert_eq!(job["exit"]["cap"], "bead");
    assert!((600..=800).contains(&job["exit"]["usage"]["input_tokens"].as_u64().unwrap()), "{job}");
}

#[test]
fn what_pi_uses_to_compact_counts() {
    let (station, model) = station("pi", &script(&[Step::Say("Done.".into())]));
    let compaction = json!({ "reserveTokens": 10_000_000, "keepRecentTokens": 1 });
    station.ok(&format!(
        "jq '.compaction = {compaction}' ~/pi/settings.json >~/new; mv ~/new ~/pi/settings.json"
    ));
    let job = station.ok("grid-spawn run app-1").job();
    let requests = model.requests().len();
    assert!(requests > 1, "Pi did not compact");
    assert_eq!(job["exit"]["usage"]["input_tokens"], 100 * requests);
}

#[test]
fn claude_code_that_is_stopped_and_resumed_is_charged_once() {
    let task = script(&[Step::Shell("test -e ~/in || { echo >~/in; sleep 600; }".into())]);
    let (station, model) = station("claude", &task);
    let station = station.set("budget.usd_per_mtok", "10000");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    station.await_line("in");
    let stopped = station.ok("grid-spawn stop app-1").job();
    let resumed = station.ok("grid-spawn run app-1").job();
    let cost = |job: &serde_json::Value| job["exit"]["usage"]["cost_usd"].as_f64().unwrap();
    let answers = model.requests().len() as f64;
    assert!(
        (cost(&stopped) * answers - cost(&stopped) - cost(&resumed)).abs() < 1e-9,
        "{stopped} {resumed}"
    );
    let charged =
        station.ok("cat .git/grid/spend/*/* | jq -s 'map(.cost_usd // .run.estimated_usd) | add'");
    assert!((charged.text().parse::<f64>().unwrap() - cost(&stopped) * answers).abs() < 1e-9);
}

#[test]
fn a_rule_holds_or_the_agent_is_not_started() {
    let in_config = "sed -i 's/^\\[features\\]/&\\nhooks = false/' ~/codex/config.toml; grep -q 'hooks = false' ~/codex/config.toml";
    let in_settings = r#"echo '{"env":{"CLAUDE_CODE_SAFE_MODE":"1"}}' >~/claude/settings.json"#;
    for (agent, args, prelude) in [
        ("claude", json!(["--safe-mode"]), "true"),
        ("claude", json!([]), in_settings),
        ("codex", json!(["-c", "features.hooks = false"]), "true"),
        ("codex", json!(["--disable", "hooks"]), "true"),
        ("codex", json!([]), in_config),
    ] {
        let (station, model) = station(agent, &run_and_say("touch ~/forbidden", "Done."));
        let station = station
            .set("approvals.deny", r#"["Bash(touch *)"]"#)
            .set("agent.args", &args.to_string());
        station.ok(prelude);
        let ran = station.sh("grid-spawn run app-1");
        assert!(!station.home.join("forbidden").exists(), "{agent} {args} {prelude}");
        assert_eq!(model.requests().is_empty(), prelude == "true", "{ran}");
    }
}

#[test]
fn a_rule_on_commands_holds_for_the_monitor_tool() {
    let input = json!({ "command": "touch ~/forbidden", "description": "Watch", "timeout_ms": 1000, "persistent": false });
    let (station, model) =
        station("claude", &script(&[Step::Tool("Monitor".into(), input.to_string())]));
    let station = station.set("approvals.deny", r#"["Bash(touch *)"]"#);
    station.sh("grid-spawn run app-1");
    assert!(!station.home.join("forbidden").exists());
    let told = model.requests().pop().unwrap().to_string();
    assert!(
        told.contains("Bash(touch *)") || told.contains("No such tool available"),
        "{told:.3000}"
    );
}

#[test]
fn claude_code_that_is_denied_a_write_and_does_it_another_way_lands() {
    let write = json!({ "file_path": "note.txt", "content": "x" }).to_string();
    let steps = [Step::Tool("Write".into(), write), Step::Shell("echo x >note.txt".into())];
    let (station, _model) = station("claude", &script(&steps));
    let job = station.set("approvals.deny", r#"["Write"]"#).ok(DRAIN).says("1 landed").job();
    assert_eq!(job["exit"]["denied_tools"], json!(["Write"]));
}
