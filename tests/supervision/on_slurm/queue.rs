//! Submitting a job, and its time in the queue.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{ALL_JOBS, GATE, IDLE, OPEN, await_evidence, open_gate, pick, queued, station, wrap};
use crate::support::{Station, assert_has, eventually};

#[test]
fn the_settings_shape_the_job_and_no_secret_is_in_its_script_or_arguments() {
    let station = station(IDLE)
        .env("ANTHROPIC_API_KEY", "a-made-up-secret")
        .env("SBATCH_PARTITION", "closed")
        .env("SQUEUE_PARTITION", "closed")
        .env("GRID_HOME", "state %j")
        .set("slurm.account", "'team'")
        .set("slurm.cpus", "3")
        .set("slurm.memory", "'1.5 gb'")
        .set("slurm.time", "'90s'")
        .set("slurm.args", "['--comment=a b']");
    let session = &station.ok("grid-spawn start app-1").job()["session"];
    assert_eq!(pick(session, "provider job_id host"), json!(["slurm", 1, "localhost"]));
    let shape = station.ok("env -u SQUEUE_PARTITION squeue -h -o '%P %a %c %m %l %k'");
    assert_eq!(shape.text(), "main team 3 1.50G 2:00 a b");
    let job = station.ok("scontrol show job 1; scontrol write batch_script 1 -").stdout;
    assert!(job.contains("Requeue=0") && job.ends_with("#!/bin/sh\nexec \"$@\"\n"), "{job}");
    station.ok("test -e 'state %j'/sessions/*/1/slurm.log");
    station.sh("grep -r a-made-up-secret 'state %j'").exits(1);
    assert_eq!(station.ok("grid-status").job()["execution"]["evidence"], "live");
    station.ok("grid-spawn stop app-1");
    station.ok(
        r"grid-spawn run app-2 --home 'a\b %j' -- true; test -e 'a\b %j'/sessions/*/1/slurm.log",
    );
}

#[test]
fn a_job_that_slurm_refuses_is_no_attempt_and_holds_nothing() {
    let station = station("true").set("dispatch.jobs", "1");
    let refused = station.sh("grid-spawn run app-1 -c slurm.partition=nope");
    refused.says("Invalid partition").fails(1, "slurm_failed");
    for arg in ["--array=1-2", "--clu=other", "-Mother", "script.sh"] {
        station.sh(&format!("grid-spawn run app-1 -c 'slurm.args=[\"{arg}\"]'")).exits(2).says(arg);
    }
    station.sh("grid-spawn run app-1 -c slurm.memory=4096").exits(2).says("with a unit");
    assert_eq!(station.ok("grid-spawn list").stdout, "");
    assert_eq!(station.ok("grid-spawn run app-1").job()["session"]["epoch"], 1);
}

#[test]
fn a_queued_job_is_shown_as_queued_keeps_its_place_and_never_stalls() {
    let station = queued(station(GATE)).set("dispatch.jobs", "1").set_text("recovery.stall", "1ms");
    let job = station.ok("grid-spawn start app-1").job();
    assert_eq!(pick(&job["session"], "job_id pid host"), json!([1, null, null]));
    eventually("Slurm's reason", || station.ok("grid-status").stdout.contains("PartitionDown"));
    station.ok("grid-traj tick; grid-traj tick");
    let execution = &station.ok("grid-status").job()["execution"];
    assert_has(execution, json!({ "evidence": "queued", "stalled": false, "control": false }));
    assert!(station.on_terminal("grid-status").contains("app-1  queued"));
    assert_eq!(station.ok("grid-spawn list --running").job()["session"]["state"], "queued");
    assert_eq!(station.records("attempt.process").len(), 0);

    station.sh("grid-spawn start app-1").fails(3, "agent_running");
    station.sh("grid-reap app-1").fails(3, "agent_running");
    station.sh("grid-spawn start app-2 -c spawn.provider=subprocess").fails(3, "no_slot");

    let events = station.background("grid-spawn events --follow app-1 >~/events");
    assert!(station.await_line("events").contains(r#""event":"queued""#));
    station.ok(OPEN);
    await_evidence(&station, "live");
    open_gate(&station);
    events.wait().exits(0);
    let names = station.ok("cat ~/events").jobs().into_iter().map(|event| event["event"].clone());
    assert_eq!(names.collect::<Vec<_>>(), ["queued", "started", "exited"]);
    station.ok("grid-spawn wait app-1; grid-reap app-1; grid-traj tick; grid-traj verify");
    assert_eq!(station.records("attempt.process.started").len(), 1);
    station.ok("grid-spawn run app-2 -c spawn.provider=subprocess");
}

#[test]
fn a_queued_job_can_be_stopped_and_text_for_it_waits() {
    let station = queued(station("read -r line; read -r line; echo $line >~/got"))
        .set_text("agent.prompt", "../prompt");
    station.ok("echo hello >~/prompt; grid-spawn start --long-lived app-1 app-2");
    let exit = &station.ok("grid-spawn stop app-2").job()["exit"];
    assert_eq!(pick(exit, "outcome reason"), json!(["cancelled", "it was stopped in the queue"]));
    assert_eq!(station.ok(ALL_JOBS).text(), "PENDING\nCANCELLED");
    let sent = station.background("grid-spawn send --timeout 90s app-1 later");
    station.ok(OPEN);
    sent.wait().exits(0);
    assert_eq!(station.await_line("got"), "later");
}

#[test]
fn slurm_is_asked_once_for_all_jobs() {
    let station = wrap(queued(station(IDLE)), "squeue", r#"echo >>~/asked; exec $real "$@""#);
    let station = station.set("dispatch.jobs", "6").set_text("slurm.poll", "1h");
    station.ok("grid-spawn start app-1 app-2 app-3 app-4 app-5 app-6");
    station.ok("rm -f ~/asked .git/grid/slurm/*.json");
    station.ok("grid-status & grid-spawn list & grid-traj tick; wait");
    assert_eq!(station.ok("wc -l <~/asked").text(), "1");
}

#[test]
fn a_submission_that_is_killed_after_slurm_has_it_makes_no_second_job() {
    let script = r#"$real "$@" >/dev/null; echo $$ >~/submitted; exec sleep 600"#;
    let station = wrap(queued(station("echo ran >>~/runs")), "sbatch", script);
    let start = station.background("exec grid-spawn start app-1");
    station.await_line("submitted");
    start.end();
    await_evidence(&station, "queued");
    station.sh("grid-spawn start app-1").fails(3, "agent_running");
    station.ok(OPEN);
    assert_eq!(station.ok("grid-spawn wait app-1").job()["session"]["job_id"], 1);
    assert_eq!(station.ok(&format!("cat ~/runs; {ALL_JOBS}")).text(), "ran\nCOMPLETED");
}

#[test]
fn a_submission_that_is_killed_before_is_waited_for_and_then_fenced() {
    let script = r#"test -e ~/late && exec $real "$@"
        { export -p; printf 'exec %s' $real; printf " '%s'" "$@"; echo; } >~/late; exec sleep 600"#;
    let station = wrap(station("echo $GRID_RUNTIME_EPOCH >>~/runs"), "sbatch", script);
    for (bead, timeout) in [("app-2", "1h"), ("app-1", "3s")] {
        station.ok("rm -f ~/late");
        let start =
            station.background(&format!("exec grid-spawn start {bead} -c slurm.timeout={timeout}"));
        eventually("sbatch", || station.sh("grep -q internal-job ~/late").status == 0);
        start.end();
    }
    station.sh("grid-spawn start app-2").fails(3, "agent_running");
    let lost = station.sh("grid-spawn wait app-1").says("made no job").fails(1, "agent_lost");
    assert_eq!(lost["session"]["job_id"], json!(null));
    let states = station.ok("grid-spawn list --running").job();
    assert_eq!([&states["bead"]["id"], &states["session"]["state"]], ["app-2", "unverifiable"]);

    station.ok("grid-spawn run app-1; sh ~/late");
    eventually("the late job's end", || station.ok(ALL_JOBS).text() == "COMPLETED\nCOMPLETED");
    assert_eq!(station.ok("cat ~/runs").text(), "2");
    station.ok("rm -r .git/grid/sessions");
}

#[test]
fn a_dispatcher_waits_for_a_controller_that_is_down_and_claims_nothing_on_a_broken_cluster() {
    let station = Station::new().agent("touch x").on_slurm(true).bead("app-1");
    station.sh("SLURM_CONF=/dev/null grid-dispatch --drain").exits(1).says("slurm_failed");
    assert_eq!(station.sessions("app-1").len(), 0);

    let slurm = station.slurm.as_ref().unwrap();
    slurm.stop("slurmctld", Signal::SIGTERM);
    let drain = station.background("exec grid-dispatch --drain 2>~/said");
    eventually("it to wait", || station.sh("grep 'waiting for Slurm' ~/said").status == 0);
    slurm.resume("slurmctld");
    assert_eq!(drain.wait().exits(0).job()["session"]["epoch"], 1);
}
