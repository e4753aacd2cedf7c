//! `grid-status`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{WAITS, quick};
use crate::support::{Station, assert_has, eventually};

fn becomes(station: &Station, expected: &str) {
    eventually(expected, || {
        let view = station.ok("grid-status").job()["execution"].clone();
        format!("{} {} {}", view["evidence"], view["activity"], view["control"]).replace('"', "")
            == expected
    });
}

#[test]
fn it_follows_the_lock_and_the_processes_and_not_the_records() {
    let station = quick(WAITS);
    assert_eq!(station.ok("grid-status").stdout, "");
    station.ok("grid-beadw claim app-1");
    becomes(&station, "none idle false");
    let session =
        station.ok("grid-spawn start app-1 | grid-beadw session").job()["session"].clone();
    becomes(&station, "live working true");
    let (supervisor, agent) = (&session["supervisor_pid"], &session["pid"]);
    for (command, expected) in [
        (format!("kill -STOP {agent}"), "live idle true"),
        (format!("kill -STOP {supervisor}"), "live unverifiable false"),
        (format!("kill -CONT {supervisor} {agent}"), "live working true"),
        ("mv .git/grid/sessions/*/requests ~".into(), "live working false"),
        (format!("kill -9 {supervisor}"), "live unverifiable false"),
        (format!("kill -9 {agent}"), "exited idle false"),
    ] {
        station.ok(&command);
        becomes(&station, expected);
    }
    let job = station.ok("grid-status").job();
    assert!(
        job["exit"].is_null() && station.records("attempt.terminal").is_empty(),
        "looking changes nothing"
    );
    assert_eq!(job["standing"]["next"], "grid-dispatch --drain");
}

#[test]
fn a_long_lived_session_works_only_while_something_happens() {
    let station = Station::plain();
    station.ok("grid-spawn start --long-lived app-1 -- sh -c 'while read -r line; do test \"$line\" != spin || while :; do :; done; done'");
    becomes(&station, "live idle true");
    station.ok("grid-spawn send app-1 spin");
    becomes(&station, "live working true");
}

#[test]
fn an_interactive_agent_in_tmux_that_shows_nothing_is_unverifiable() {
    let station = Station::plain();
    station.ok("grid-spawn start --interactive app-1 -- sleep 600");
    becomes(&station, "live unverifiable true");
}

#[test]
fn closed_sessions_show_only_with_all() {
    let station = quick("touch x");
    station.ok("grid-dispatch --drain; grid-beadw close app-1; grid-spawn run own-1 -- touch work | grid-land | grid-reap");
    for _ in ["before a tick", "and after"] {
        assert_eq!(station.ok("grid-status").stdout, "");
        let all = station.ok("grid-status --all; grid-traj tick >&2").jobs();
        assert!(
            all.len() == 2 && all.iter().all(|job| job["session"]["state"] == "closed"),
            "{all:?}"
        );
    }
    assert_eq!(station.ok("ls .git/grid/open").stdout, "");
}

#[test]
fn following_gives_a_snapshot_and_then_changes_that_wrote_no_record() {
    let station = quick(WAITS);
    let session = station.ok("grid-beadw claim app-1 | grid-spawn start").job()["session"].clone();
    let follower = station.background("exec grid-status --follow >~/lines");
    let lines = || -> Vec<Value> {
        station.sh("cat ~/lines").stdout.lines().filter_map(|line| line.parse().ok()).collect()
    };
    let await_line = |is_it: &dyn Fn(&Value) -> bool| {
        eventually("a line", || lines().iter().any(is_it));
        lines().into_iter().find(is_it).unwrap()
    };
    await_line(&|line| line["station"].is_object());
    let first = lines().remove(0);
    let cursor = station.records("attempt").pop().unwrap()["seq"].clone();
    assert_has(
        &first["publication"],
        json!({ "kind": "snapshot", "fence": session["attempt_id"], "generation": 1, "cursor": cursor }),
    );

    station.ok(&format!("kill -9 {}", session["supervisor_pid"]));
    let orphaned = await_line(&|line| line["execution"]["control"] == false);
    assert_has(&orphaned["publication"], json!({ "kind": "change", "cursor": cursor }));

    // The close is committed, though the session cannot be finished with: its agent lives.
    station.ok("grid-beadw close app-1");
    await_line(&|line| {
        line["session"]["state"] == "closed" && line["execution"]["evidence"] == "live"
    });
    station.ok("grid-spawn stop app-1");
    await_line(&|line| line["publication"]["kind"] == "removed");
    follower.signal(Signal::SIGTERM);
    for (at, line) in lines().iter().enumerate() {
        assert_has(
            &line["publication"],
            json!({ "revision": at + 1, "incarnation": first["publication"]["incarnation"] }),
        );
    }
}

#[test]
fn a_person_sees_what_runs_what_waits_and_why_and_the_next_command() {
    let station = quick(r"printf 'no \033[2J compiler\n'; exit 1").set("recovery.crashes", "1");
    station.sh("grid-dispatch --drain").exits(1);
    station.sh("grid-worktree add own-2; touch '../my répo.grid'/own/own-2/notes; grid-spawn start own-1 -- sleep 600; grid-reap own-2").exits(3);
    let screen = station.on_terminal("grid-status");
    let parts = [
        "No dispatcher runs",
        "Running (1)",
        "own-1  working",
        "Waiting for you (1)",
        "crashed 1 time",
        r"| no \u{1b}[2J compiler",
        "Worktrees kept (2)",
        "KiB  own-2 has uncommitted work",
        "Next: grid-beadw",
    ];
    assert!(
        parts.iter().all(|part| screen.contains(part)) && screen.lines().count() <= 24,
        "{screen}"
    );
}
