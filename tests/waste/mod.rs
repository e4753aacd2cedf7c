//! Each failure goes to whoever can mend it, and each cap holds.

mod branches;
mod caps;
mod checks;
mod loops;
mod night;
mod providers;
mod questions;
mod red_base;
mod refusals;

use serde_json::Value;

use crate::support::{CommandForge, Station, with_command_forge};

const DRAIN: &str = "grid-dispatch --drain";

/// Notes its run and keeps its prompt. Then it runs `~/act`, or else adds to a file named after its bead.
const AGENT: &str = r#"echo $GRID_BEAD_ID >>~/ran; cat >~/$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH
    if test -e ~/act; then . ~/act; else echo $GRID_RUNTIME_EPOCH >>$GRID_BEAD_ID; fi"#;

/// A station with one bead, that runs one agent at a time and whose waits are short.
fn station() -> Station {
    Station::new()
        .set_text("recovery.backoff", "10ms")
        .set_text("recovery.retry_wait", "10ms")
        .set("dispatch.jobs", "1")
        .agent(AGENT)
        .bead("app-1")
}

/// The same with a forge, on which the bead is pull request 1.
fn proposed() -> (Station, CommandForge) {
    let (station, forge) = with_command_forge(station());
    station.ok(DRAIN);
    (station, forge)
}

/// The same with a script in the place of Claude Code.
fn claude(script: &str) -> Station {
    Station::new().stand_in(script).set_text("agent.kind", "claude").bead("app-1")
}

fn act(station: &Station, script: &str) {
    std::fs::write(station.home.join("act"), script).unwrap();
}

fn read(station: &Station, name: &str) -> String {
    std::fs::read_to_string(station.home.join(name)).unwrap_or_default()
}

/// The bead of each run of an agent so far.
fn runs(station: &Station) -> Vec<String> {
    read(station, "ran").lines().map(String::from).collect()
}

/// The one open gate.
#[track_caller]
fn gate(station: &Station) -> Value {
    station.ok("grid-beadw gate").job()["gate"].clone()
}

#[track_caller]
fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in {text}");
}

/// Where the remote has a branch.
fn tip(station: &Station, branch: &str) -> String {
    station.ok(&format!(r#"git -C "$REMOTE" rev-parse {branch}"#)).text().into()
}
