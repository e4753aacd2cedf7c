//! What is known, and what is ended, when the supervisor itself was killed.

use std::fs;

use serde_json::{Value, json};

use super::{GATE, IDLE, kill_outright, kill_supervisor, open_gate, pick, session_dir, station};
use crate::support::{eventually, is_alive};

#[test]
fn an_exit_that_nobody_saw_is_never_a_success() {
    let station = station(&format!("echo Done.; {GATE}"));
    let job = station.ok("grid-spawn start app-1").job();
    super::await_text(&station, "grid-spawn logs app-1", "Done.");
    kill_supervisor(&station, &job);
    station.sh("grid-spawn start app-1").fails(3, "agent_running");
    open_gate(&station);
    let exit = &station.sh("grid-spawn wait app-1").fails(1, "agent_lost")["exit"];
    let told = pick(exit, "outcome inferred code ended_by summary");
    assert_eq!(told, json!(["lost", true, null, null, "Done."]));
    assert_eq!(station.ok("grid-spawn run app-1").job()["session"]["epoch"], 2);
}

#[test]
fn stop_ends_what_is_provably_the_attempts_and_no_other() {
    let station = station(
        r#"(setsid sh -c 'echo $$ >"$HOME/$GRID_BEAD_ID.token"; exec sleep 600' &)
        (env -i HOME="$HOME" sh -c 'echo $$ >"$HOME/$0.session"; exec sleep 600' "$GRID_BEAD_ID" &)
        env -i HOME="$HOME" setsid sh -c 'echo $$ >"$HOME/$0.child"; exec sleep 600' "$GRID_BEAD_ID" &
        wait"#,
    );
    let jobs = station.ok("grid-spawn start app-1 app-2").jobs();
    let [ours, theirs] = ["app-1", "app-2"].map(|id| {
        ["token", "session", "child"].map(|proof| station.await_line(&format!("{id}.{proof}")))
    });
    for job in &jobs {
        kill_supervisor(&station, job);
    }
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["outcome"], "lost");
    assert!(!ours.iter().any(is_alive) && theirs.iter().all(is_alive));
}

#[test]
fn wait_gives_the_survivors_the_orphan_grace() {
    let station = station(IDLE).set_text("spawn.orphan_grace", "50ms");
    let job = station.ok("grid-spawn start app-1").job();
    let agent = station.await_line("ready");
    kill_supervisor(&station, &job);
    let job = station.sh("grid-spawn wait app-1").fails(1, "agent_lost");
    assert_eq!(job["exit"]["ended_by"], "sigterm");
    assert!(!is_alive(agent));
}

#[test]
fn a_recorded_pid_that_is_now_a_strangers_gets_no_signal() {
    let station = station(IDLE);
    let job = station.ok("grid-spawn start app-1").job();
    let agent = station.await_line("ready");
    kill_supervisor(&station, &job);
    kill_outright(agent);

    let stranger = station.ok("setsid sleep 600 >/dev/null 2>&1 & echo $!");
    let pid: u32 = stranger.text().parse().unwrap();
    let file = session_dir(&station, &job).join("1/started.json");
    let mut started: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    started["pid"] = pid.into();
    for role in ["agent", "supervisor", "host"] {
        started[role] = json!({"pid": pid, "start": "1", "boot": started["supervisor"]["boot"]});
    }
    fs::write(file, started.to_string()).unwrap();

    assert_eq!(station.ok("grid-spawn list --running").stdout, "");
    let exit = &station.ok("grid-spawn stop app-1").job()["exit"];
    assert_eq!(pick(exit, "outcome ended_by"), json!(["lost", null]));
    assert!(is_alive(pid));
    kill_outright(pid);
}

#[test]
fn a_kill_at_any_instant_of_the_start_leaves_a_session_that_runs_again() {
    let station = station("exec sleep 600");
    let job = station.ok("grid-spawn run app-1 -- true").job();
    let dir = session_dir(&station, &job);
    for round in 0..12 {
        let entries = || fs::read_dir(&dir).unwrap().count();
        let (before, mut caller) = (entries(), station.background("exec grid-spawn run app-1"));
        while entries() == before && caller.is_running() {
            std::thread::yield_now();
        }
        // Each look at the process table lets the start get a little further.
        let seen = (0..=round / 2).fold(Vec::new(), |_, _| station.processes());
        caller.signal(nix::sys::signal::SIGKILL);
        let is_grid = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "grid-spawn\n")
        };
        for pid in seen.into_iter().filter(is_grid).filter(|_| round % 2 == 0) {
            station.sh(&format!("kill -9 {pid}"));
        }
        // A supervisor that lived on may still be about to start its agent.
        eventually("the session to run again", || {
            station.ok("grid-spawn stop app-1");
            station.sh("grid-spawn run app-1 -- true").status == 0
        });
        eventually("no process to be left", || station.processes().is_empty());
    }
    station.ok("grid-spawn run app-1 -- true");
    let hidden = station.ok(&format!("find '{}' -type d -name '.*'", dir.display()));
    assert_eq!(hidden.stdout, "");
}
