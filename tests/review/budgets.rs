//! Caps on what a bead and a day may use.

use serde_json::json;

use super::{DRAIN, await_long_day, claude, gate, pushed};
use crate::support::{assert_has, eventually};

/// Each report comes twice, as Claude Code's do for a message of two blocks.
const BURNS: &str = r#"echo $GRID_RUNTIME_EPOCH >>~/ran; echo $GRID_RUNTIME_EPOCH >>work; init c
    test -e ~/modest && { burn m 100; result; exit; }
    for n in 1 2 3 4 5; do burn m$n 100; burn m$n 100; done; exec sleep 600"#;

#[test]
fn an_agent_is_stopped_at_the_cap_with_its_work_kept_until_a_person_decides() {
    let station = claude(BURNS).set("budget.bead_tokens", "500");
    let job = station.sh(DRAIN).says("grid-beadw gate app-1 --retry").fails(1, "agent_failed");
    assert_has(&job["exit"], json!({ "class": "budget", "cap": "bead" }));
    assert_eq!(
        (&job["exit"]["usage"]["input_tokens"], &gate(&station)["cause"]),
        (&json!(500), &json!("budget"))
    );
    assert_eq!(station.ok("grid-dispatch --drain; cat ~/ran").text(), "1");
    station.sh("grid-spawn run app-1").fails(3, "budget_reached");
    assert_eq!(station.sessions("app-1")[0]["metadata"]["crash_count"], "0");

    station.ok("touch ~/modest; grid-beadw gate app-1 --retry; grid-dispatch --drain");
    assert_eq!(pushed(&station, "work"), "1\n2");
}

#[test]
fn what_earlier_attempts_used_counts_even_if_their_supervisor_was_killed() {
    let station = claude(BURNS)
        .set("budget.bead_tokens", "900")
        .set_text("spawn.orphan_grace", "10ms")
        .set_text("recovery.backoff", "10ms");
    let session = &station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"];
    eventually("the tokens to show", || {
        station.ok("grid-status").job()["spend"]["input_tokens"] == 500
    });
    assert_eq!(station.ok("grid-status").job()["spend"]["binding"], "tokens");
    assert!(station.on_terminal("grid-status").contains("the caps on tokens bind"));
    station.ok(&format!("kill -9 {}", session["supervisor_pid"]));
    assert_eq!(station.sh(DRAIN).exits(1).job()["standing"]["cause"], "budget");
    assert_eq!(station.ok("cat ~/ran").text(), "1\n2");
}

#[test]
fn money_is_capped_across_rounds_and_claude_is_told_what_is_left() {
    let script = r#"echo "$*" | grep -o 'usd=.*' >>~/caps; date +%N >x; burn m 1; result ',"total_cost_usd":0.75'"#;
    let station = claude(script).set("budget.bead_usd", "1").set_text("land.verify", "test ! -e x");
    station.sh(DRAIN).exits(1).says("budget");
    assert_eq!(station.ok("cat ~/caps").text(), "usd=1\nusd=0.25");
    assert_eq!(gate(&station)["cause"], "budget");
}

#[test]
fn the_days_cap_pauses_the_station_and_costs_no_bead_anything() {
    await_long_day();
    let station =
        claude(BURNS).set("budget.day_tokens", "300").set("dispatch.jobs", "1").bead("app-2");
    station.sh(DRAIN).says("reach the day's budget").says("(paused)");
    station.sh(DRAIN).exits(3);
    station.sh(r#"echo '{"id":"app-9","title":"T"}' | grid-spawn run"#).fails(3, "paused");
    assert_eq!(station.ok("grid-beadw gate; cat ~/ran").text(), "1");
    assert_eq!(station.told("station.paused", "cause"), ["day_budget"]);
    station.ok("touch ~/modest; mv .git/grid/spend/* .git/grid/spend/2000-01-01; grid-dispatch --drain").says("2 landed");
}

#[test]
fn an_attempt_that_never_stated_its_cost_counts_by_an_estimate() {
    await_long_day();
    let killed = || {
        claude("echo >>~/ran; burn m 300000; kill -9 $$")
            .set("recovery.crashes", "9")
            .set_text("recovery.backoff", "1ms")
    };
    let station = killed().set("budget.bead_usd", "5");
    station.sh(DRAIN).exits(1).says("an estimated $6.00");
    assert_eq!(gate(&station)["cause"], "budget");
    assert_eq!(station.ok("wc -l <~/ran").text(), "2");

    let station = killed().set("budget.day_usd", "5");
    station.sh(DRAIN).says("the $6.00 (600000 tokens) of the last 24 hours reach the day's budget");
    assert_eq!(station.ok("wc -l <~/ran").text(), "2");
}
