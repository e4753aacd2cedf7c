//! A dispatcher goes on from wherever the last one, or a script, stood.

use nix::sys::signal::Signal;

use super::{WAITS, quick, with_stand_in};
use crate::support::{PIPELINE, Station, eventually, is_alive};

#[test]
fn a_kill_after_any_step_gives_one_agent_and_one_commit() {
    let steps = [
        ("grid-beadw", "claim"),
        ("grid-worktree", "add"),
        ("grid-spawn", "start"),
        ("grid-spawn", "wait"),
        ("grid-land", ""),
        ("grid-reap", ""),
    ];
    for (tool, verb) in steps {
        // The step is done, and either its tool or the dispatcher dies before the job is handed on.
        for victim in ["$$", "$PPID"] {
            let fuse = format!(
                r#"if test "$1" = "{verb}" && mkdir ~/blown; then $REAL "$@" >/dev/null; kill -9 {victim}; exit; fi; exec $REAL "$@""#
            );
            let station = with_stand_in(
                quick("echo ran >>~/ran; touch x").set("recovery.tries", "1"),
                tool,
                &fuse,
            );
            station.sh("grid-dispatch --drain").exits(if victim == "$$" { 0 } else { 137 });
            let after = station.ok(r#"grid-dispatch --drain >&2; cat ~/ran; git -C "$REMOTE" rev-list --count main..grid/app-1; grid-traj verify"#);
            assert_eq!(after.text(), "ran\n1", "{tool} {verb} {victim}");
            assert_eq!(station.ok("grid-status").job()["standing"]["stage"], "in_review");
            assert!(!station.worktree("app-1").exists());
        }
    }
}

#[test]
fn a_live_session_is_adopted_after_proof_in_a_new_epoch() {
    let station = quick(WAITS);
    let first = station.background("exec grid-dispatch");
    station.await_line("app-1");
    first.signal(Signal::SIGKILL);
    let second = station.background("exec grid-dispatch --drain");
    eventually("the adoption", || !station.records("attempt.adopt.proved").is_empty());
    station.ok("touch ~/go");
    assert_eq!(second.wait().exits(0).job()["session"]["epoch"], 1);
    assert_eq!(station.records("attempt.adopt.proved")[0]["boot_epoch"], 2);
    assert_eq!(station.records("authority.epoch.advanced").len(), 2);
}

#[test]
fn a_copy_of_the_station_leaves_the_originals_agents_alone() {
    let station = quick(WAITS).set_text("spawn.orphan_grace", "0s");
    station.ok("grid-beadw claim app-1 | grid-spawn start");
    let agent = station.await_line("app-1");
    station.sh(
        "cp -a .git/grid ~/copy; export GRID_HOME=~/copy; grid-traj tick; grid-spawn stop app-1",
    );
    assert!(is_alive(agent));
}

#[test]
fn a_scripts_job_is_left_while_the_script_lives_and_carried_on_once_it_does_not() {
    let station = quick(WAITS);
    let script = station.background(PIPELINE);
    let agent = station.await_line("app-1");
    assert_eq!(station.ok("grid-dispatch --drain").stdout, "");
    script.signal(Signal::SIGKILL);
    station.ok("touch ~/go");
    eventually("the landing", || station.ok("grid-dispatch --drain").stderr.contains("1 landed"));
    assert_eq!(station.await_line("app-1"), agent);
}

/// From the agent's run until `~/mended` exists, each push is cut off and counted in `~/pushes`.
fn with_failing_pushes() -> Station {
    let receive = r#"if test -e ~/broken && test ! -e ~/mended; then echo >>~/pushes; exit 1; fi
        exec git receive-pack "$@""#;
    let station = quick("touch x ~/broken").script("../bin/receive", receive);
    station.ok("git config remote.origin.receivepack receive");
    station
}

#[test]
fn a_failing_step_ends_a_drain_after_six_tries_and_is_otherwise_told_of_and_tried_on() {
    let station = with_failing_pushes();
    let pushes = || station.sh("wc -l <~/pushes").text().parse::<u32>().unwrap();
    station.sh("grid-dispatch --drain").fails(1, "push_failed");
    assert_eq!(pushes(), 6);

    let dispatcher = station.background("exec grid-dispatch -c 'notify.command=cat >>~/events'");
    eventually("more than six further tries", || pushes() > 13);
    station.ok("touch ~/mended");
    eventually("the landing", || station.standing("app-1")["stage"] == "in_review");
    station.await_line("events");
    dispatcher.signal(Signal::SIGTERM);
    let event = station.ok("cat ~/events").job();
    assert_eq!([&event["bead_id"], &event["stuck"]["error"]["code"]], ["app-1", "push_failed"]);
    assert_eq!(station.records("attempt.process.started").len(), 1);
}

#[test]
fn a_person_can_cut_short_the_wait_for_the_next_try() {
    let station = with_failing_pushes();
    let dispatcher = station.background("exec grid-dispatch -c recovery.retry_wait=1h");
    eventually("the wait", || station.standing("app-1")["at"].is_string());
    station.ok("touch ~/mended; grid-traj tick --retry app-1").says("app-1 has new tries");
    eventually("the landing", || station.standing("app-1")["stage"] == "in_review");
    dispatcher.signal(Signal::SIGTERM);
}

#[test]
fn a_pause_that_only_the_steps_see_is_asked_about_at_growing_intervals() {
    let refuses = r#"echo >>~/asked; sed 's/}$/,"error":{"tool":"grid-spawn","code":"paused"}}/'"#;
    let station = with_stand_in(
        quick("touch x"),
        "grid-spawn",
        &format!(r#"test "$1" = start || exec $REAL "$@"; {refuses}"#),
    );
    let station = station.set_text("dispatch.interval", "10ms");
    let (began, dispatcher) = (std::time::Instant::now(), station.background("exec grid-dispatch"));
    eventually("four starts", || station.sh("test $(wc -l <~/asked) -ge 4").status == 0);
    dispatcher.signal(Signal::SIGTERM);
    assert!(began.elapsed().as_millis() >= 500 + 1000 + 2000);
}

#[test]
fn a_killed_push_is_acknowledged_by_the_step_that_finds_it_done() {
    let station = quick("touch x");
    station.ok(r#"printf '#!/bin/sh\nkill -9 $(cat ~/tool)\n' >"$REMOTE/hooks/post-receive"; chmod +x "$REMOTE/hooks/post-receive""#);
    station.sh("grid-spawn run app-1; echo $$ >~/tool; exec grid-land app-1").exits(137);
    assert_eq!(station.ok("grid-traj stats").job()["open"]["effect"], 1);
    station.ok("grid-land app-1");
    let ack = station.records("effect.ack").pop().unwrap();
    assert_eq!(
        [&ack["payload"]["effect"], &ack["payload"]["outcome"], &ack["provenance"]],
        ["push", "done", "inferred"]
    );
    assert!(station.ok("grid-traj stats").job()["open"]["effect"].is_null());
}

#[test]
fn what_a_killed_guard_or_git_had_started_is_ended() {
    let lingers = "sleep 600 & echo $! >~/child; kill -9 $PPID; wait";
    let kills_git = lingers.replace("$PPID", "$(ps -o ppid= $PPID)");
    for station in [
        quick("touch x").set_text("land.verify", lingers),
        quick("touch x").hook("pre-commit", &kills_git),
        quick("touch x").hook("pre-commit", lingers),
    ] {
        station.sh("grid-spawn run app-1 | grid-land").fails(1, "killed");
        assert!(!is_alive(station.await_line("child")));
    }
}
