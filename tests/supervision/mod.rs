//! Agents and their supervisors, through grid-spawn.

/// Makes a test of each function for each provider. Every test that needs tmux or Slurm has `tmux` or
/// `on_slurm` in its name, by which `make test` leaves it to `make test-real`.
macro_rules! on_each_provider {
    ($($case:ident),* $(,)?) => {
        mod subprocess { $(#[test] fn $case() { super::$case("subprocess") })* }
        mod tmux { $(#[test] fn $case() { super::$case("tmux") })* }
        mod on_slurm { $(#[test] fn $case() { super::$case("slurm") })* }
    };
}

mod acp;
mod attempts;
mod custody;
mod environment;
mod killed_supervisor;
mod mailbox;
mod named_agents;
mod on_slurm;
mod output;
mod prompt;
mod providers;
mod slots;
mod tmux;

use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Station, eventually, is_alive};

/// Shell that waits until [`open_gate`] is called.
const GATE: &str = r#"until [ -e "$HOME/gate" ]; do sleep 0.05; done"#;

/// An agent that says so in `$HOME/ready`, and then does nothing.
const IDLE: &str = r#"echo $$ >"$HOME/ready"; exec sleep 600"#;

/// A clone with this agent. No grace ends in it unless the test shortens that one.
fn station(agent: &str) -> Station {
    let graces = ["spawn.stop_grace", "spawn.orphan_grace", "spawn.exit_grace"];
    graces.iter().fold(Station::plain().agent(agent), |station, key| station.set_text(key, "200s"))
}

fn open_gate(station: &Station) {
    std::fs::write(station.home.join("gate"), "").unwrap();
}

fn session_dir(station: &Station, job: &Value) -> PathBuf {
    station.root.join(".git/grid/sessions").join(job["session"]["id"].as_str().unwrap())
}

/// Sends SIGKILL to a process that the test caused, and waits until it is gone.
fn kill_outright(pid: impl std::fmt::Display) {
    kill(Pid::from_raw(pid.to_string().parse().unwrap()), Signal::SIGKILL).unwrap();
    eventually("a killed process to go", || !is_alive(&pid));
}

/// A killed process shows as a zombie before its last thread has let go of its locks.
fn kill_supervisor(station: &Station, job: &Value) {
    kill_outright(&job["session"]["supervisor_pid"]);
    let lock = session_dir(station, job).join(job["session"]["epoch"].to_string()).join("lock");
    std::fs::File::open(lock).unwrap().lock_shared().unwrap();
    eventually("its other locks to be free", || {
        let session = std::fs::File::open(session_dir(station, job).join("lock")).unwrap();
        session.try_lock_shared().is_ok()
    });
}

/// Some fields of an object, to be compared at once.
fn pick(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}

#[track_caller]
fn await_text(station: &Station, command: &str, text: &str) {
    eventually(&format!("{text:?} from {command}"), || station.sh(command).stdout.contains(text));
}
