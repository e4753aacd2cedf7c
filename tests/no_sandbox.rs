//! Where the sandbox cannot start, grid refuses, and never runs without it in silence.

use crate::support::Station;

/// Its agent is contained by default, and its bubblewrap fails as it does on Ubuntu.
fn station() -> Station {
    Station::new()
        .script("../bin/claude", r#"test "$1" = --version || touch ~/ran"#)
        .script("../bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
        .bead("app-1")
}

#[test]
fn nothing_is_claimed_or_started() {
    let station = station();
    for command in ["grid-dispatch --drain", "grid-spawn run app-1"] {
        station
            .sh(command)
            .says("uid map")
            .says("sandbox.enabled = false")
            .fails(1, "sandbox_unavailable");
    }
    assert_eq!(station.stored("app-1")["status"], "open");
    let checks = station.sh("grid doctor").exits(1).jobs();
    assert!(checks.iter().any(|check| check["code"] == "sandbox_unavailable"), "{checks:?}");
    station.ok("test ! -e ~/ran; grid-spawn run app-1 -c sandbox.enabled=false || test -e ~/ran");
}

#[test]
fn the_trial_of_bubblewrap_is_not_cut_short_when_the_tool_dies() {
    let bwrap = r#"kill -TERM $$; echo "still here, with $*" >&2; exit 1"#;
    let refusal = station().script("../bin/bwrap", bwrap).sh("grid-spawn run app-1");
    assert!(!refusal.says("still here").stderr.contains("--die-with-parent"));
}

#[test]
fn verify_is_not_run_outside_and_its_failure_is_not_the_agents() {
    let station = station().set("sandbox.enabled", "true").set_text("land.verify", "touch ~/ran");
    station.ok("grid-worktree add app-1");
    station.within("app-1", "touch work");
    station.sh("grid-land app-1").fails(1, "sandbox_unavailable");
    assert!(!station.home.join("ran").exists());
}

#[test]
fn a_command_needs_none() {
    let job = station()
        .agent("touch work")
        .set_text("land.verify", "true")
        .ok("grid-dispatch --drain")
        .job();
    assert_eq!(job["session"]["sandboxed"], false);
}

#[test]
fn its_settings_are_checked_as_they_are_loaded() {
    for (setting, advice) in [
        (r#"allow=["https://github.com/a"]"#, r#"like "github.com""#),
        (r#"allow=["localhost"]"#, "needs a port"),
        (r#"read=["$HOME/data"]"#, "no shell reads this"),
        (r#"write=["~/.cache/*"]"#, "name its folder"),
    ] {
        station().sh(&format!("grid-ready -c 'sandbox.{setting}'")).says(advice).exits(2);
    }
}
