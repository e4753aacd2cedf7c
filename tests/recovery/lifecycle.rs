//! Restarts, quarantine and stops.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{WAITS, quick, story};
use crate::support::{Station, assert_has, eventually};

const CRASHES: &str = "echo $GRID_RUNTIME_EPOCH >>~/ran; echo it broke; test -e ~/mended; touch x";

#[test]
fn a_crash_restarts_in_the_same_worktree_and_a_clean_exit_parks() {
    let station = quick("echo $GRID_ATTEMPT_ID >>attempts; test $GRID_RUNTIME_EPOCH = 3");
    let job = station.ok("grid-dispatch --drain").says("crash 2 of 3").job();
    assert_eq!(
        (&job["session"]["epoch"], &job["standing"]["stage"]),
        (&json!(3), &json!("in_review"))
    );
    assert_eq!(
        station.ok(r#"git -C "$REMOTE" show grid/app-1:attempts | sort -u | wc -l"#).text(),
        "3"
    );
    assert_has(
        &story(&station),
        json!({ "state": "asleep", "crash_count": "0", "runtime_epoch": "3", "restart_requested": "" }),
    );
    assert_eq!(station.told("attempt.decided", "decision"), ["restart", "restart", "park"]);
}

#[test]
fn a_crash_loop_is_quarantined_across_dispatchers_and_one_command_releases_it() {
    let station = quick(CRASHES).set_text("recovery.backoff", "200ms");
    station.sh("grid-dispatch --once").fails(1, "agent_failed");
    assert_has(
        &story(&station),
        json!({ "state": "asleep", "crash_count": "1", "restart_requested": "true" }),
    );
    station.sh("grid-dispatch --drain").says("crashed 3 times").fails(1, "agent_failed");
    assert_has(
        &story(&station),
        json!({ "state": "quarantined", "crash_count": "3", "quarantine_cycle": "1", "output_head": null }),
    );
    assert!(story(&station)["quarantined_until"].is_string());
    assert_eq!(station.told("attempt.decided", "decision"), ["restart", "restart", "quarantine"]);

    let at = |kind| {
        station
            .records(kind)
            .into_iter()
            .map(|record| record["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap())
    };
    let waits: Vec<_> = at("attempt.terminal")
        .zip(at("attempt.process.started").skip(1))
        .map(|(end, start)| start.duration_since(end).as_millis())
        .collect();
    assert!(waits[0] >= 200 && waits[1] >= 400, "{waits:?}");

    assert_eq!(
        station.ok("grid-dispatch --drain -c recovery.quarantine=0s; cat ~/ran").text(),
        "1\n2\n3"
    );
    let next = station.ok("grid-status").job()["standing"]["next"].as_str().unwrap().to_owned();
    station.ok(&format!("touch ~/mended; {next}; grid-dispatch --drain")).says("1 landed");
}

#[test]
fn a_quarantine_ends_by_a_setting_or_by_the_state_table_and_its_cycle_is_never_reset() {
    let station = quick("test $GRID_RUNTIME_EPOCH = 3; touch x")
        .set("recovery.crashes", "1")
        .set_text("recovery.quarantine", "50ms");
    let session = station.sh("grid-dispatch --drain").exits(1).job()["session"]["id"].clone();
    station
        .sh(&format!("grid-beadw update {session} --transition restart; grid-dispatch --drain"))
        .exits(1);
    assert_has(
        &story(&station),
        json!({ "state": "quarantined", "quarantine_cycle": "2", "crash_count": "1" }),
    );
    station.ok("grid-dispatch --drain -c recovery.auto_release=true").says("1 landed");
    assert_has(&story(&station), json!({ "state": "asleep", "quarantine_cycle": "2" }));
}

#[test]
fn a_stop_lasts_and_is_no_crash() {
    let station = quick(WAITS);
    let dispatcher = station.background("exec grid-dispatch --drain");
    let agent = station.await_line("app-1");
    station.ok("grid-spawn stop app-1");
    assert_eq!(dispatcher.wait().fails(1, "agent_cancelled")["standing"]["cause"], "stopped");
    station.ok("touch ~/go; grid-dispatch --drain");
    assert_eq!(station.await_line("app-1"), agent);
    assert_has(&story(&station), json!({ "state": "asleep", "crash_count": "0" }));
}

#[test]
fn a_stop_or_a_close_during_the_backoff_ends_the_restarts() {
    for act in [
        "grid-spawn stop app-1",
        "grid-beadw close app-1",
        "grid-beadw close $(grid-beadw export | grep -o 'app-s[a-z0-9]*' | head -n 1)",
    ] {
        let station = quick(CRASHES);
        station.sh("grid-dispatch --once").exits(1);
        station.sh(&format!("{act}; grid-dispatch --drain"));
        assert_eq!(station.ok("grid-dispatch --drain; cat ~/ran").text(), "1", "{act}");
    }
}

#[test]
fn edited_settings_affect_only_new_attempts() {
    let station = quick(&format!("{WAITS}; exit 1"));
    let dispatcher = station.background("exec grid-dispatch");
    station.await_line("app-1");
    dispatcher.signal(Signal::SIGKILL);
    let station = station.agent("touch second").set_text("agent.timeout", "1m");
    station.ok("touch ~/go; grid-dispatch --drain");
    assert_eq!(
        station.ok(r#"git -C "$REMOTE" diff --name-only main grid/app-1"#).text(),
        "app-1\nsecond"
    );
}

/// Runs `ending` on a live agent and its supervisor, and then makes it all look as if from an earlier boot.
fn rebooted(agent: &str, ending: &str) -> Station {
    let station = quick(agent).set("recovery.crashes", "1");
    let session = station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"].clone();
    station.await_line("app-1");
    station.sh(&format!(
        "supervisor={} agent={}; {ending}",
        session["supervisor_pid"], session["pid"]
    ));
    eventually("all to end", || station.processes().is_empty());
    station.ok(r#"sed -i 's/"boot":"/&earlier/g' .git/grid/sessions/*/1/*.json; touch ~/go"#);
    station
}

#[test]
fn a_reboot_restarts_the_agent_and_counts_no_crash() {
    // A shutdown sends SIGTERM in any order, and a power cut leaves no word.
    let handles_it = format!("trap 'exit 143' TERM; {WAITS}");
    for (agent, ending) in [
        (WAITS, "kill $supervisor"),
        (WAITS, "kill $supervisor $agent"),
        (WAITS, "kill -TERM -$agent"),
        (&handles_it, "kill -TERM -$agent"),
        (WAITS, "kill -KILL $supervisor; kill -KILL -$agent"),
    ] {
        let station = rebooted(agent, ending);
        station.ok("grid-dispatch --drain").says("the machine was restarted").says("1 landed");
    }
}

#[test]
fn a_crash_before_a_reboot_still_counts() {
    let station = rebooted(WAITS, "kill -USR1 -$agent");
    station.sh("grid-dispatch --drain").exits(1).says("the agent crashed 1 time:");
}

#[test]
fn a_script_is_told_what_follows_and_can_do_it() {
    let station = quick(CRASHES);
    let job =
        station.sh("grid-beadw claim app-1 | grid-spawn run | grid-beadw session").exits(1).job();
    assert!(job["standing"]["stage"] == "restarting" && job["standing"]["at"].is_string(), "{job}");
    station.sh("grid-spawn run --after 0 app-1").fails(3, "guard_mismatch");
    let job = station
        .ok("touch ~/mended; grid-spawn run --after 1 app-1 | grid-land | grid-beadw session")
        .job();
    assert_eq!(job["standing"]["stage"], "in_review");
}
