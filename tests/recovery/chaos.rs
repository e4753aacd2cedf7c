//! A short run of `make chaos`, with no forge.

use crate::support::{Chaos, Station};

#[test]
fn nothing_is_lost_run_twice_or_left_running() {
    let station = Chaos::prepare(Station::new());
    let report = Chaos { beads: 10, kills: 50, seed: 1 }.run(&station, None);
    assert!(
        report.faults.is_empty(),
        "{report:#?}\n{}",
        station.ok("tail -n 60 ~/dispatch.log").stdout
    );
}

#[test]
fn the_check_fails_when_a_restart_may_pass_the_gates() {
    let station = Chaos::prepare(Station::new());
    let real = station
        .ok("cp $(command -v grid-dispatch) ~/copy; command -v grid-spawn")
        .text()
        .to_owned();
    let reckless = format!(
        r#"job=$(cat); if test $1 = start; then printf %s "$job" | grid-reap --allow uncommitted,unpushed >/dev/null; fi
        printf %s "$job" | exec {real} "$@""#
    );
    let station = station.script("../bin/grid-spawn", &reckless);
    station.ok("mv ~/copy ~/bin/grid-dispatch");
    let faults = Chaos { beads: 3, kills: 0, seed: 1 }.run(&station, None).faults;
    assert!(faults.len() == 1 && faults[0].starts_with("app-3 lost work"), "{faults:#?}");
}

#[test]
fn a_lock_that_outlives_its_dispatcher_for_a_moment_refuses_nobody() {
    let station = Station::new();
    station.ok("grid-dispatch --drain");
    let holder =
        station.background("flock .git/grid/locks/dispatcher sh -c 'echo >~/held; sleep 0.5'");
    station.await_line("held");
    station.ok("grid-dispatch --drain");
    holder.wait();
}
