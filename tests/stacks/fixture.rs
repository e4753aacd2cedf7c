//! A station that stacks its beads, and what a person sees of it on any forge.

use grid_model::pr::PrState;
use serde_json::Value;

use crate::support::{Forge, Station};

pub(crate) const DRAIN: &str = "grid-dispatch --drain";

/// Counts its run and keeps its prompt. Then it runs `~/BEAD.EPOCH`, or else adds its epoch to a
/// file named after the bead.
const AGENT: &str = r#"echo "$GRID_BEAD_ID" >>~/runs; turn=$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH; cat >~/"$turn.prompt"
    if test -e ~/"$turn"; then . ~/"$turn"; else echo "$GRID_RUNTIME_EPOCH" >>"$GRID_BEAD_ID"; fi"#;

/// Its remote refuses every forced push.
pub(crate) fn stacking() -> Station {
    let station = Station::new().set("stack.depth", "20").agent(AGENT);
    station
        .ok(r#"git -C "$REMOTE" config receive.denyNonFastForwards true; touch ~/runs ~/verifies"#);
    station.set_text("recovery.backoff", "10ms").set_text("recovery.retry_wait", "10ms")
}

/// Makes beads from a plan such as `1 2:1 3:1,2`, in which `app-3` comes after the other two.
pub(crate) fn plan(station: &Station, plan: &str) {
    let mut script = String::new();
    for item in plan.split_whitespace() {
        let (bead, after) = item.split_once(':').unwrap_or((item, ""));
        script += &format!("\ngrid-beadw create --id app-{bead} --title 'Do {bead}'");
        for earlier in after.split(',').filter(|earlier| !earlier.is_empty()) {
            script += &format!(" --after app-{earlier}");
        }
    }
    station.ok(&script);
}

/// Says what the agent does in one turn, such as `app-1.2`.
pub(crate) fn act(station: &Station, turn: &str, script: &str) {
    std::fs::write(station.home.join(turn), script).unwrap();
}

pub(crate) fn lines_in(station: &Station, file: &str) -> usize {
    std::fs::read_to_string(station.home.join(file)).unwrap().lines().count()
}

/// The number of the bead's open pull request.
#[track_caller]
pub(crate) fn number(forge: &dyn Forge, bead: &str) -> u64 {
    let mut open = forge.pulls().into_iter().filter(|pull| pull.state == PrState::Open);
    let own = open.find(|pull| pull.branch.ends_with(&format!("/{bead}")));
    own.unwrap_or_else(|| panic!("{bead} has no open pull request")).number
}

/// What git prints once all of the remote's branches are fetched, on one line.
#[track_caller]
pub(crate) fn fetched(station: &Station, command: &str) -> String {
    station.ok(&format!("git fetch -q --prune; git {command}")).text().replace('\n', " ")
}

/// The files that a pull request shows.
#[track_caller]
pub(crate) fn shown(station: &Station, forge: &dyn Forge, number: u64) -> String {
    let branch = forge.pulls().remove(number as usize - 1).branch;
    fetched(
        station,
        &format!("diff --name-only origin/{}...origin/{branch}", forge.target(number).0),
    )
}

pub(crate) fn stack_bases(station: &Station) -> String {
    fetched(station, "for-each-ref --format='%(refname:lstrip=5)' refs/remotes/origin/grid/base")
}

/// The beads of a rehearsal, in its order.
pub(crate) fn order(rehearsal: &Value) -> Vec<String> {
    let order = rehearsal["order"].as_array().unwrap();
    order.iter().map(|one| one["bead"].as_str().unwrap().into()).collect()
}
