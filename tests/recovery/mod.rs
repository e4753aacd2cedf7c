//! Crashes, kills and reboots: the lifecycle, the trajectory, self-repair and status.

mod by_hand;
mod carrying_on;
mod chaos;
mod failing_ledger;
mod lifecycle;
mod obligations;
mod one_record;
mod status;
mod stores;
mod trajectory;

use serde_json::Value;

use crate::support::Station;

/// Notes its pid, and waits for the file `~/go`.
const WAITS: &str = r#"echo $$ >>~/"$GRID_BEAD_ID"; until test -e ~/go; do sleep 0.02; done; echo x >"$GRID_BEAD_ID""#;

/// A station with one bead, whose waits are short.
fn quick(agent: &str) -> Station {
    let waits = ["recovery.backoff", "recovery.retry_wait"];
    waits
        .iter()
        .fold(Station::new(), |station, key| station.set_text(key, "10ms"))
        .agent(agent)
        .bead("app-1")
}

fn story(station: &Station) -> Value {
    station.sessions("app-1").pop().unwrap()["metadata"].clone()
}

/// Puts a copy of the dispatcher beside a script that stands for one of its tools, and calls it `$REAL`.
fn with_stand_in(station: Station, tool: &str, script: &str) -> Station {
    let real = station
        .ok(&format!("cp $(command -v grid-dispatch) ~/copy; command -v {tool}"))
        .text()
        .to_owned();
    let station = station.script(&format!("../bin/{tool}"), &format!("REAL={real}\n{script}"));
    station.ok("mv ~/copy ~/bin/grid-dispatch");
    station
}
