//! A dispatcher that runs on follows `grid.toml`.

use nix::sys::signal::Signal;

use super::{await_long_day, claude, station};
use crate::support::{Station, eventually};

/// Waits until the dispatcher has said this so many times.
fn await_said(station: &Station, words: &str, times: usize) {
    let said = || std::fs::read_to_string(station.home.join("said")).unwrap_or_default();
    eventually(words, || said().matches(words).count() >= times);
}

#[test]
fn a_lowered_cap_pauses_it_a_raised_one_lets_it_go_on_and_each_pause_is_told() {
    await_long_day();
    let mut station =
        claude(r#"touch $GRID_BEAD_ID; burn m 100; result ',"usage":{"input_tokens":100}'"#)
            .set_text("dispatch.interval", "20ms")
            .set_text("notify.command", "cat >>~/events");
    let dispatcher = station.background("exec grid-dispatch 2>~/said");
    await_said(&station, "pushed grid/app-1", 1);
    for (nth, bead) in [(1, "app-2"), (2, "app-3")] {
        station = station.set("budget.day_tokens", "50").bead(bead);
        await_said(&station, "dispatch is paused", nth);
        assert!(station.sessions(bead).len() <= 1);
        station = station.set("budget.day_tokens", "5000");
        await_said(&station, &format!("pushed grid/{bead}"), 1);
    }
    eventually("two events", || station.sh("grep -c day_budget ~/events").text() == "2");
    dispatcher.signal(Signal::SIGTERM);
}

#[test]
fn a_broken_or_missing_file_leaves_the_last_good_settings_and_is_said_once() {
    for harm in ["echo '[oops' >>grid.toml", "rm grid.toml"] {
        let station = station().set_text("dispatch.interval", "20ms");
        super::act(&station, "echo >~/began; until test -e ~/go; do sleep 0.02; done; touch x");
        let station = station.set("dispatch.jobs", "1").bead("app-2");
        let dispatcher = station.background("exec grid-dispatch 2>~/said");
        station.await_line("began");
        station.ok(&format!("cp grid.toml ~/good; {harm}; touch ~/go"));
        await_said(&station, "pushed grid/app-", 2);
        dispatcher.signal(Signal::SIGTERM);
        assert_eq!(station.ok("cp ~/good grid.toml; grep -c 'last good' ~/said").text(), "1");
    }
}

#[test]
fn a_command_of_several_lines_works_in_a_file_with_windows_line_ends() {
    let station = station();
    let verify = "land.verify = '''\ntest -e f\ntest -e app-1\n'''\n";
    station.feed(r"cat >>grid.toml; sed -i 's/$/\r/' grid.toml", verify).exits(0);
    station.ok("grid-dispatch --drain").says("1 landed");
}
