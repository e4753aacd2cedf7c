//! Pull requests that a reviewer can trust and talk to.

#[macro_use]
mod every_forge;

mod bodies;
mod critic;
mod endings;
mod posting;

use crate::support::{CommandForge, Station, with_command_forge};

on_forge!(on_command, crate::support::with_command_forge);

fn station() -> (Station, CommandForge) {
    with_command_forge(every_forge::station())
}

/// Commits files to the base, in the root checkout and on the remote.
fn on_base(station: &Station, script: &str) {
    station.ok(&format!("{script}; git add -A; git commit -qm Base; git push -q origin main"));
}
