//! Verify fails when it should, and nothing that it writes lands.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{DRAIN, assert_nothing_pushed, attempts, prompt, pushed_files, work};
use crate::support::{Station, eventually, is_alive};

#[test]
fn a_first_line_that_fails_starts_a_round() {
    let station =
        attempts(&["touch a", "touch b"]).set_text("land.verify", "test -e b && true\necho fine\n");
    station.ok(DRAIN);
    assert!(prompt(&station, 2).contains("The verify command failed"));
    assert_eq!(pushed_files(&station), "a b");
    station.sh("grid-worktree add app-2 -c 'worktree.setup=false\ntrue'").fails(1, "setup_failed");
}

#[test]
fn what_verify_stages_or_commits_does_not_land() {
    for verify in ["touch made; git add made", "echo more >>f; git commit -qam formatted"] {
        let station = Station::plain().set_text("land.verify", verify);
        work(&station, "touch work");
        station.ok("grid-land app-1; grid-land app-1");
        assert_eq!(pushed_files(&station), "work");
    }
}

/// Its first run prints, writes later, and then hangs with a child that has left its session.
const HANGS: &str = r#"if mkdir ~/once; then
    echo begun; sleep 0.05; echo broken >>f; touch report
    setsid sleep 600 & echo $! >~/escaped; echo $$ >~/shell; wait
else ! kill -0 $(cat ~/escaped) 2>/dev/null || grep -q ') Z' /proc/$(cat ~/escaped)/stat; fi"#;

#[test]
fn after_everything_of_grids_is_killed_verify_ends_and_nothing_that_it_wrote_lands() {
    let station = Station::plain().set_text("land.verify", HANGS);
    work(&station, "touch work");
    let landing = station.background("exec grid-land app-1");
    let shell = station.await_line("shell");
    let is_grid = |pid: &u32| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.ends_with("grid-land"))
    };
    let victims: Vec<u32> = station.processes().into_iter().filter(is_grid).collect();
    // They are stopped first, so that none sees another die.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for pid in &victims {
            let _ = kill(Pid::from_raw(*pid as i32), signal);
        }
    }
    landing.wait();
    eventually("verify to end by itself", || !is_alive(&shell));

    let job = station.ok("grid-land app-1").job();
    assert_eq!(job["land"]["committed"], json!(false));
    assert_eq!(pushed_files(&station), "work");
}

#[test]
fn after_a_reboot_in_verify_a_persons_later_edit_is_work() {
    let station = Station::plain();
    work(&station, "touch work");
    let pending = r#".pending = {log: "/nowhere/verify.log", before: [],
        start: {at: [1, 0], boot: "an earlier one", token: "t", head: null}}"#;
    station
        .feed(r#"m=.git/worktrees/app-1/grid.json; jq -c "$(cat)" $m >~/m; mv ~/m $m"#, pending)
        .exits(0);
    station.ok("grid-land app-1");
    assert_eq!(pushed_files(&station), "work");
}

#[test]
fn a_tool_that_fails_as_a_whole_fails_its_pipeline() {
    let station = attempts(&["touch work"]);
    for (first, status, code) in [
        ("grid-ready -c dispatch.jobz=1", 2, "bad_settings"),
        ("grid-ready --no-such-option", 2, "bad_usage"),
        ("echo junk | grid-beadw claim", 2, "bad_input"),
    ] {
        let rest = "grid-beadw claim | jq -c . | grid-worktree add | grid-spawn run | grid-land | grid-reap";
        station.sh(&format!("{first} | {rest}")).fails(status, code);
    }
    station
        .sh("grid-beadw export -c jobz=1 | grid-beadw import")
        .says("grid-beadw has failed")
        .exits(2);
    assert_nothing_pushed(&station);
}
