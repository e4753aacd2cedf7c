//! Each way in which Slurm ends a job gets its true cause.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{GATE, IDLE, await_evidence, open_gate, pick, station, wrap};
use crate::support::{Station, eventually};

/// It takes SIGTERM for a reason to exit as if all were well.
const POLITE: &str = r#"trap 'exit 0' TERM; echo >~/ready; sleep 600 & wait"#;

#[track_caller]
fn end_after(station: &Station, blow: impl FnOnce()) -> Value {
    station.ok("rm -f ~/ready; grid-spawn start app-1");
    station.await_line("ready");
    blow();
    let exit = &station.sh("grid-spawn wait app-1").exits(1).job()["exit"];
    assert_eq!(station.processes(), [0; 0]);
    pick(exit, "outcome class eviction")
}

#[test]
fn a_cancel_from_outside() {
    let station = station(POLITE);
    let end = end_after(&station, || drop(station.ok("scancel 1")));
    assert_eq!(end, json!(["cancelled", null, "cancelled"]));
    assert_eq!(station.told("attempt.terminal", "eviction"), ["cancelled"]);
}

#[test]
fn preemption() {
    let station = station(POLITE);
    let urgent = "sbatch -p urgent -c 16 -o /dev/null --wrap true --export=NONE";
    assert_eq!(
        end_after(&station, || drop(station.ok(urgent))),
        json!(["lost", null, "preempted"])
    );
}

#[test]
fn a_time_limit() {
    let station = station(POLITE).set_text("slurm.time", "10m");
    let end = end_after(&station, || drop(station.ok("scontrol update job=1 EndTime=now+2")));
    assert_eq!(end, json!(["failed", "timeout", "time_limit"]));
}

#[test]
fn running_out_of_memory() {
    let agent = format!("echo >~/ready; {GATE}; (head -c 300M /dev/zero; sleep 600) | tail");
    let station = station(&agent).set_text("slurm.memory", "200M");
    assert_eq!(
        end_after(&station, || open_gate(&station)),
        json!(["failed", "crash", "out_of_memory"])
    );
}

#[test]
fn a_node_that_dies_with_all_its_processes() {
    let station = station(&format!("echo work >kept; {IDLE}"));
    let end = end_after(&station, || {
        station.slurm.as_ref().unwrap().stop("slurmd", Signal::SIGKILL);
        eventually("the node's processes to go", || station.processes().is_empty());
        station.sh("grid-spawn start app-1").fails(3, "agent_running");
        station.ok("scontrol update node=node state=down reason=silent");
    });
    assert_eq!(end, json!(["lost", null, "node_lost"]));
    station.within("app-1", "test -e kept");
}

#[test]
fn a_node_that_slurm_has_given_up_is_not_taken_for_dead_while_it_works() {
    let station = super::super::station(GATE).on_slurm(false);
    station.ok("grid-spawn start app-1");
    station.slurm.as_ref().unwrap().stop("slurmd", Signal::SIGKILL);
    station.ok("scontrol update node=node state=down reason=silent");
    let basis = &await_evidence(&station, "unverifiable")["execution"]["basis"];
    assert!(basis.as_str().unwrap().contains("still holds its lock"), "{basis}");
    station.sh("grid-spawn start app-1").fails(3, "agent_running");
    open_gate(&station);
    assert_eq!(station.ok("grid-spawn wait app-1").job()["exit"]["outcome"], "succeeded");
}

#[test]
fn a_job_that_slurm_has_forgotten_is_judged_by_what_it_left() {
    let forgetful = r#"$real "$@" | grep -E 'PENDING|RUNNING|COMPLETING' || true"#;
    let station = wrap(station(POLITE), "squeue", forgetful);
    let end = end_after(&station, || drop(station.ok("scancel 1")));
    assert_eq!(end, json!(["cancelled", null, "cancelled"]));
    station.ok("grid-spawn run app-1 -- true");
}

#[test]
fn a_suspended_job_is_not_stalled_and_can_be_stopped() {
    let station = station(POLITE).set_text("recovery.stall", "1ms");
    station.ok("grid-spawn start app-1; scontrol suspend 1");
    eventually("the suspension", || station.ok("grid-status").stdout.contains("has suspended"));
    assert_eq!(station.ok("grid-status").job()["execution"]["stalled"], false);
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["outcome"], "cancelled");
}

#[test]
fn a_controller_that_is_down_makes_jobs_unverifiable_and_loses_none() {
    let station = station(GATE);
    station.ok("grid-spawn start app-1; grid-spawn start app-2 -- sleep 600");
    let (slurm, waiting) =
        (station.slurm.as_ref().unwrap(), station.background("grid-spawn wait app-1"));
    slurm.stop("slurmctld", Signal::SIGTERM);
    assert_eq!(station.ok("grid-spawn stop app-2").job()["exit"]["outcome"], "cancelled");
    station.ok("grid-reap app-2");
    let basis = &await_evidence(&station, "unverifiable")["execution"]["basis"];
    assert!(basis.as_str().unwrap().contains("Unable to contact slurm controller"), "{basis}");
    station.ok("grid-traj tick");
    assert_eq!(station.told("attempt.terminal", "outcome"), ["cancelled"]);
    station.sh("grid-reap app-1").fails(3, "agent_running");
    station.sh("grid-spawn start app-3").fails(1, "slurm_unavailable");

    slurm.resume("slurmctld");
    await_evidence(&station, "live");
    open_gate(&station);
    assert_eq!(waiting.wait().exits(0).job()["session"]["epoch"], 1);
}

#[test]
fn an_agent_that_outlives_its_job_is_not_taken_for_dead() {
    let station = super::super::station(IDLE).on_slurm(false);
    let supervisor = &station.ok("grid-spawn start app-1").job()["session"]["supervisor_pid"];
    station.ok(&format!("kill -9 $(cut -d' ' -f4 /proc/{supervisor}/stat)"));
    await_evidence(&station, "unverifiable");
    station.sh("grid-reap app-1").fails(3, "agent_running");
    assert_eq!(station.ok("grid-spawn stop app-1").job()["exit"]["outcome"], "cancelled");
}
