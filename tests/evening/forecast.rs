//! `grid-dispatch --dry-run` on a terminal.

use super::{DRAIN, assert_in_order, station};
use crate::stacks::fixture::plan;
use crate::support::{Station, with_command_forge};

const FORECAST: &str = "grid-dispatch --dry-run";

#[test]
fn it_shows_the_waves_the_stacks_and_the_caps_and_the_night_goes_so() {
    let station = station().set("stack.depth", "2").set("budget.open_prs", "2");
    let (station, _forge) = with_command_forge(station);
    plan(&station, "1 2:1 3:2 4:3 5 6");
    assert_in_order(
        &station.on_terminal(FORECAST),
        &[
            "Wave 1 (2) app-1: Do 1 app-5: Do 5",
            "Wave 2 (1) app-2: Do 2 stacked on app-1",
            "Wave 3 (1) app-3: Do 3 stacked on app-2",
            "Will wait (2) app-6: Do 6 it would pass budget.open_prs (2)",
            "app-4: Do 4 it would pass stack.depth (2)",
            "4 beads would begin. There is no history",
            "It would stop at budget.open_prs (2), and at stack.depth (2).",
        ],
    );
    station.sh(DRAIN).says("4 landed");
    assert_in_order(&station.on_terminal(FORECAST), &["Begun already (4)", "0 beads would begin"]);
}

#[test]
fn without_stacks_a_dependent_waits_for_a_merge() {
    let station = station();
    plan(&station, "1 2:1");
    station.ok("grid pause");
    let waits = "it waits for you to merge app-1, since stack.depth is 0";
    assert_in_order(
        &station.on_terminal(FORECAST),
        &["Wave 1 (1)", waits, "But now dispatch is paused"],
    );
}

#[test]
fn the_cost_comes_from_earlier_beads_and_the_days_cap_ends_the_night() {
    let agent = r#"init talk; burn a 1; touch $GRID_BEAD_ID; result ',"total_cost_usd":2'"#;
    let station = Station::new().stand_in(agent).set_text("agent.kind", "claude");
    let station = station.set("budget.day_usd", "6").bead("app-9");
    station.ok(DRAIN);
    plan(&station, "1 2 3");
    assert_in_order(
        &station.on_terminal(FORECAST),
        &[
            "Wave 1 (2)",
            "Going by the last 1 bead here",
            "and $4.00",
            "stop at budget.day_usd ($6)",
        ],
    );
}
