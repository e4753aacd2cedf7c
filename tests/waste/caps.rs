//! Caps that hold across agents, across midnight, and when spending cannot be recorded.

use super::{DRAIN, assert_contains, claude, gate, read, runs};
use crate::support::Station;

/// Spends all that it is allowed, once four have started, as the real one stops itself there.
const SPENDS_ALL: &str = r#"usd=$(echo "$*" | sed 's/.*usd=//; s/ .*//'); echo $usd >>~/ran
    until test $(wc -l <~/ran) -ge 4; do sleep 0.02; done
    burn m 1; echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"total_cost_usd":'$usd'}'"#;

#[test]
fn agents_that_run_at_once_share_what_the_day_has_left() {
    let station = claude(SPENDS_ALL).set("budget.day_usd", "12").set("dispatch.jobs", "4");
    let station = station.bead("app-2").bead("app-3").bead("app-4");
    station.sh(DRAIN).says("reach the day's budget");
    assert_eq!(runs(&station), ["3"; 4]);
    assert_eq!(station.ok("grid-beadw gate").text(), "");
}

#[test]
fn an_agent_that_has_spent_its_share_goes_on_with_more() {
    let script = r#"usd=$(echo "$*" | sed 's/.*usd=//; s/ .*//'); echo $usd >>~/ran; burn m 1
        test $GRID_RUNTIME_EPOCH = 1 || { touch work; result; exit; }
        echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"total_cost_usd":'$usd'}'"#;
    let station = claude(script).set("budget.day_usd", "16").set("dispatch.jobs", "4");
    station.ok(DRAIN).says("1 landed");
    assert_eq!(runs(&station), ["4", "3"]);
}

#[test]
fn the_days_cap_covers_any_24_hours() {
    let station =
        claude(r#"touch work; burn m 1; result ',"total_cost_usd":5'"#).set("budget.day_usd", "5");
    station.ok(DRAIN);
    let station = station.bead("app-2");
    let age = |hours: u32| {
        format!(
            r#"cd .git/grid/spend; mkdir .moved; mv */* .moved; rmdir *; touch -d '{hours} hours ago' .moved/*
            mv .moved $(date -u -d yesterday +%F)"#
        )
    };
    station.ok(&age(23));
    station.sh(DRAIN).exits(3).says("of the last 24 hours");
    station.ok(&age(25));
    station.ok(DRAIN).says("1 landed");
}

/// Its spending goes on until it is stopped. As root, only a file in a folder's place cannot be written.
#[test]
fn agents_stop_when_their_spending_cannot_be_recorded() {
    let script = r#"echo >>~/ran; test -e ~/mended && { touch work; result; exit; }
        rm -rf "$GRID_HOME/spend"; touch "$GRID_HOME/spend"; burn m 1; exec sleep 600"#;
    let station = claude(script).set("dispatch.jobs", "1").bead("app-2");
    station.sh(DRAIN).says("cannot be recorded").says("(paused)");
    station.sh("grid-spawn run app-2").fails(3, "paused");
    assert_eq!(runs(&station).len(), 1);
    station.ok("rm .git/grid/spend; touch ~/mended; grid-dispatch --drain").says("2 landed");
}

#[test]
fn no_agent_starts_while_an_entry_cannot_be_read() {
    let station = claude("echo >>~/ran; result");
    station.ok("day=.git/grid/spend/$(date -u +%F); mkdir -p $day; echo torn >$day/entry.json");
    station.sh(DRAIN).exits(3).says("entry.json is damaged");
    assert!(runs(&station).is_empty());
}

fn with_login_and_key(script: &str) -> Station {
    let station = claude(&format!(r#"echo "${{ANTHROPIC_API_KEY:-login}}" >>~/ran; {script}"#));
    station.ok(r#"mkdir ~/.claude; echo '{"claudeAiOauth":{}}' >~/.claude/.credentials.json"#);
    station.env("ANTHROPIC_API_KEY", "key")
}

#[test]
fn a_subscription_is_used_unless_the_settings_name_the_key() {
    let station = with_login_and_key("result");
    station.ok("grid-spawn run app-1");
    station.ok(r#"grid-spawn run app-1 -c 'agent.pass_env=["ANTHROPIC_API_KEY"]'"#);
    station.ok("ANTHROPIC_BASE_URL=https://gateway.example.invalid grid-spawn run app-1");
    assert_eq!(runs(&station), ["login", "key", "key"]);
}

#[test]
fn a_subscriber_is_told_that_the_dollars_are_notional() {
    let capped = r#"burn m 1; echo '{"type":"result","subtype":"error_max_budget_usd","total_cost_usd":10}'"#;
    let station = with_login_and_key(capped);
    station.sh(DRAIN).exits(1);
    for shown in [gate(&station).to_string(), station.on_terminal("grid-status")] {
        assert_contains(&shown, "these dollars are notional");
        assert_contains(&shown, "budget.bead_usd");
    }
}

#[test]
fn what_the_provider_in_use_and_the_package_managers_document_is_passed_on() {
    let names = [
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "PIP_INDEX_URL",
        "GOPRIVATE",
    ];
    let station =
        claude("env >~/env; result").script("../bin/pi", "env >~/pi-env").env("HF_TOKEN", "1");
    let station = names.iter().fold(station, |station, name| station.env(name, "1"));
    station.ok("grid-spawn run app-1");
    for name in names {
        assert_contains(&read(&station, "env"), &format!("{name}=1"));
    }
    for (model, has_token) in [("huggingface/m", true), ("m", false)] {
        station.sh(&format!("grid-spawn run app-1 -c agent.kind=pi -c agent.model={model}"));
        assert_eq!(read(&station, "pi-env").contains("HF_TOKEN"), has_token);
    }
}
