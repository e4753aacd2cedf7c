//! From a pull request to its merge: rounds, budgets, pauses, gates and the plan.

mod budgets;
mod gates;
mod lasting_verdicts;
mod merges;
mod notify;
mod pauses;
mod plan;
mod pushes;
mod rounds;
mod settings;

use grid_model::pr::Verdict;
use serde_json::Value;

use crate::support::{CommandForge, Forge, Reviewer, Station, eventually, with_command_forge};

const DRAIN: &str = "grid-dispatch --drain";

/// Keeps its prompt, and then runs `~/act` or else adds its epoch to a file named after the bead.
const AGENT: &str = r#"cat >~/"$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH"
    if test -e ~/act; then . ~/act; else echo "$GRID_RUNTIME_EPOCH" >>"$GRID_BEAD_ID"; fi"#;

/// A station with one bead and no forge, whose waits are short.
fn station() -> Station {
    Station::new()
        .set_text("recovery.backoff", "10ms")
        .set_text("recovery.retry_wait", "10ms")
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

/// What each attempt of `app-1` was told.
fn prompts(station: &Station) -> Vec<String> {
    (1..)
        .map_while(|epoch| {
            std::fs::read_to_string(station.home.join(format!("app-1.{epoch}"))).ok()
        })
        .collect()
}

fn pushed(station: &Station, path: &str) -> String {
    station.ok(&format!(r#"git -C "$REMOTE" show grid/app-1:{path}"#)).text().into()
}

/// The one open gate.
#[track_caller]
fn gate(station: &Station) -> Value {
    station.ok("grid-beadw gate").job()["gate"].clone()
}

/// Where the remote has the branch of `app-1`.
fn tip(station: &Station) -> String {
    station.ok(r#"git -C "$REMOTE" rev-parse grid/app-1"#).text().into()
}

fn ask_for_changes(forge: &CommandForge) {
    forge.review(1, Reviewer::Writer, Some(Verdict::ChangesRequested), "More", &[]);
}

/// Keeps a test of the day's caps from running over midnight.
fn await_long_day() {
    eventually("a day that lasts another minute", || {
        jiff::Timestamp::now().as_second() % 86400 < 86340
    });
}
