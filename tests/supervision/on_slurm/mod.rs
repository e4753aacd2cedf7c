//! What is particular to batch jobs, on a real Slurm.

mod ends;
mod hosts;
mod queue;

use serde_json::Value;

use super::{GATE, IDLE, open_gate, pick};
use crate::support::{Station, eventually};

/// Its node shares no process table with it, so no pid of a job means anything here.
fn station(agent: &str) -> Station {
    super::station(agent).on_slurm(true)
}

/// The partition `closed` takes jobs and starts none, until [`OPEN`] is run.
fn queued(station: Station) -> Station {
    station.set_text("slurm.partition", "closed").set_text("slurm.start_wait", "0s")
}

const OPEN: &str = "scontrol update partition=closed state=up";
const ALL_JOBS: &str = "squeue -h --states=all --sort=i -o %T";

#[track_caller]
fn await_evidence(station: &Station, evidence: &str) -> Value {
    let mut job = Value::Null;
    eventually(&format!("the evidence to be {evidence}"), || {
        job = station.ok("grid-status").job();
        job["execution"]["evidence"] == evidence
    });
    job
}

/// Puts a script before one of Slurm's commands, which it knows as `$real`.
fn wrap(station: Station, program: &str, script: &str) -> Station {
    let bin = station.ok("dirname \"$(command -v sinfo)\"").text().to_owned();
    station.ok(&format!(
        "mkdir -p ~/bin; ln -sf {bin}/sbatch {bin}/squeue {bin}/scancel ~/bin; rm ~/bin/{program}"
    ));
    let home = station.home.display().to_string();
    station.script(
        &format!("../bin/{program}"),
        &format!("HOME='{home}' real={bin}/{program}\n{script}"),
    )
}
