//! What all tools do alike for a person at a terminal.

use crate::evening::{DRAIN, assert_in_order, station};
use crate::support::with_command_forge;

#[test]
fn each_step_prints_for_people_on_a_terminal_and_json_elsewhere() {
    let (station, _forge) = with_command_forge(station().bead("app-1"));
    for (step, words) in [
        ("grid-beadw claim", "bead in progress"),
        ("grid-worktree add", "worktree /"),
        ("grid-spawn run", "agent succeeded"),
        ("grid-land", "proposal https://forge.invalid/1, open"),
        ("grid-beadw session", "stage in review"),
    ] {
        assert_in_order(&station.on_terminal(&format!("{step} app-1")), &["app-1 Do app-1", words]);
    }
    for command in ["grid-beadw session app-1 --json", "grid-beadw session app-1 | cat"] {
        assert!(station.on_terminal(command).starts_with('{'));
    }
}

#[test]
fn the_dispatchers_lines_have_the_local_time() {
    let station = station().env("TZ", "<+0530>-5:30").bead("app-1");
    let hour = || station.ok("date '+%b %-d %H:'").text().to_owned();
    let before = hour();
    let said = station.ok(DRAIN).says("1 landed").stderr;
    let after = hour();
    let has_time = |line: &str| line.starts_with(&before) || line.starts_with(&after);
    assert!(said.lines().all(has_time), "{said}");
}
