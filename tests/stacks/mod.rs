//! Beads that are built on others which are still in review, and the rehearsal of their merges.

mod beginning;
mod endings;
pub(crate) mod fixture;
mod following;
mod random_graphs;
mod rehearsal;

use self::fixture::{DRAIN, act, plan, stacking};
use crate::support::{CommandForge, Station, with_command_forge};

/// Counts its runs, and fails where the files `a` and `b` are both there.
const VERIFY: &str = "echo >>~/verifies; test ! -e a || test ! -e b";

/// A station with a forge and these beads, whose agents do what `acts` says.
fn planned(beads: &str, acts: &[(&str, &str)]) -> (Station, CommandForge) {
    let (station, forge) = with_command_forge(stacking().set_text("land.verify", VERIFY));
    plan(&station, beads);
    for (turn, script) in acts {
        act(&station, turn, script);
    }
    (station, forge)
}

/// The same after a night with no rehearsal.
fn proposed(beads: &str, acts: &[(&str, &str)]) -> (Station, CommandForge) {
    let (station, forge) = planned(beads, acts);
    let station = station.set("stack.rehearse", "false").set("dispatch.jobs", "1");
    station.ok(DRAIN);
    (station, forge)
}

fn prompt(station: &Station, turn: &str) -> String {
    std::fs::read_to_string(station.home.join(format!("{turn}.prompt"))).unwrap()
}

/// The texts of the forge's requests with this operation, oldest first.
fn bodies(forge: &CommandForge, operation: &str) -> Vec<String> {
    let asked = forge.asked().into_iter().filter(|request| request["op"] == operation);
    asked.map(|request| request["body"].as_str().unwrap().into()).collect()
}
