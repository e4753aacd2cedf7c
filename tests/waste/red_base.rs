//! A verify that fails without the bead's change too.

use nix::sys::signal::Signal;

use super::{DRAIN, act, assert_contains, runs, station};
use crate::support::{Station, eventually};

const MEND: &str = "git rm -q broken; git commit -qm Mend; git push -q";

fn on_red_base() -> Station {
    let station =
        station().set_text("land.verify", "test ! -e broken || { echo it is broken; false; }");
    station.elsewhere("main", "touch broken; git add .; git commit -qm Break; git push -q");
    act(&station, "echo work >$GRID_BEAD_ID");
    station
}

#[test]
fn one_round_is_told_so_and_then_the_station_waits_until_the_base_is_green() {
    let station =
        on_red_base().set_text("budget.pause", "50ms").set_text("worktree.fetch_age", "0s");
    let station = station.bead("app-2").bead("app-3").bead("app-4").bead("app-5").bead("app-6");
    let dispatcher = station.background("exec grid-dispatch");
    eventually("a pause", || !station.records("station.paused").is_empty());
    station.ok("grid-status").says("fails on the base itself, main at");
    // The beads that only wait can pause the station before that round has begun.
    eventually("the round", || station.sh("grep -q 'it is broken' ~/app-*.2").status == 0);
    let prompts = station.ok("cat ~/app-*.2").stdout;
    assert_contains(&prompts, "fails on the base too");
    assert!(!runs(&station).contains(&"app-6".into()));

    station.elsewhere("main", MEND);
    for bead in 1..=6 {
        eventually("its review", || {
            station.standing(&format!("app-{bead}"))["stage"] == "in_review"
        });
    }
    let ran = dispatcher.signal(Signal::SIGTERM);
    // A second bead's round may have begun before the first had ended.
    assert!(runs(&station).len() <= 8, "{ran}");
    assert_eq!(station.told("station.paused", "cause"), ["red_base"]);
    assert_eq!(station.ok("grid-beadw gate").text(), "");
}

#[test]
fn a_round_that_is_due_outlasts_the_pause_of_a_bead_that_was_spared_one() {
    let station = on_red_base().bead("app-2");
    station.ok("grid-beadw claim --no-wait app-1 app-2 | grid-worktree add | grid-spawn run");
    for bead in ["app-2", "app-1"] {
        station.sh(&format!("grid-land {bead} | grid-beadw session")).exits(1);
    }
    station.ok("grid-status").says("fails on the base itself");
    assert_eq!(station.sh("grid-beadw session app-2").job()["standing"]["stage"], "restarting");
}

#[test]
fn a_bead_that_mends_the_base_in_its_round_lands() {
    let station = on_red_base();
    act(&station, "touch work; test $GRID_RUNTIME_EPOCH = 1 || rm broken");
    station.ok(DRAIN).says("1 landed");
    assert!(station.records("station.paused").is_empty());
}

#[test]
fn a_bead_that_is_filed_during_the_pause_or_is_most_urgent_gets_through() {
    let station = on_red_base().bead("app-2").bead("app-3");
    station
        .ok("grid-beadw update app-2 --status deferred; grid-beadw update app-3 --status deferred");
    station.sh(DRAIN).says("dispatch is paused");
    act(&station, "rm broken");
    station.ok(
        "grid-beadw update app-2 --status open; grid-beadw update app-3 --status open --priority 0",
    );
    let station = station.bead("app-4");
    station.sh(DRAIN).says("2 landed").says("(paused)");
    assert_eq!(runs(&station), ["app-1", "app-1", "app-3", "app-4"]);
}

#[test]
fn work_that_began_on_a_base_which_has_been_mended_since_needs_no_round() {
    let station = on_red_base();
    act(&station, &format!("touch work; cd ~/other; {MEND}"));
    station.ok(DRAIN).says("1 landed");
    assert_eq!(runs(&station).len(), 1);
}

#[test]
fn a_command_that_is_not_found_pauses_with_no_round_unless_the_agent_removed_it() {
    let station = station().set_text("land.verify", "true && the-tests");
    station.sh(DRAIN).says("dispatch is paused").says("the-tests");
    assert_eq!(runs(&station).len(), 1);
    let station = station.script("../bin/the-tests", "true");
    station.ok(DRAIN).says("1 landed");

    let station = station.set_text("land.verify", "./check").bead("app-2");
    station.elsewhere(
        "main",
        "echo true >check; chmod +x check; git add .; git commit -qm C; git push -q",
    );
    act(&station, "touch work; if test -e check; then rm check; else git checkout HEAD~ check; fi");
    station
        .ok("grid-dispatch --drain -c worktree.fetch_age=0s")
        .says("round 1 of 3")
        .says("1 landed");
}

#[test]
fn a_retry_begins_from_todays_base() {
    let station = station().set_text("worktree.fetch_age", "0s");
    act(
        &station,
        "echo half >half; git add .; git commit -qm Half; echo 'BLOCKED: I need the schema.'",
    );
    station.sh(DRAIN).exits(1);
    station.elsewhere("main", "echo tables >schema; git add .; git commit -qm Schema; git push -q");
    act(&station, "cat half schema >whole");
    station.ok("grid-beadw gate app-1 --retry; grid-dispatch --drain").says("1 landed");
}
