//! Beads in bd become pull requests through batch jobs, while the cluster misbehaves.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::installed::{run_and_say, with_bd, with_github, with_model};
use crate::support::{Station, eventually};

for_each_agent!(a_job_keeps_the_rules_and_lands);

fn with_agent(station: Station, agent: &str) -> (Station, grid_test_servers::Model) {
    let (station, model, variables) = with_model(station.on_slurm(true), agent);
    let station = station.set_text("agent.kind", agent);
    (station.set("agent.pass_env", &Value::from(variables).to_string()), model)
}

fn a_job_keeps_the_rules_and_lands(agent: &str) {
    let (station, _model) = with_agent(Station::new(), agent);
    let station = station.set("approvals.ask", "['*']");
    let task = run_and_say("hostname >host.txt", "Done.");
    station
        .feed("grid-beadw create --id app-1 --title Host --description \"$(cat)\"", task)
        .exits(0);
    let drain = station.background("exec grid-dispatch --drain");
    eventually("an approval", || !station.ok("grid-task approvals").stdout.is_empty());
    station.ok("grid-task approve app-1");
    drain.wait().exits(0);
    assert_eq!(station.ok(r#"git -C "$REMOTE" show grid/app-1:host.txt"#).text(), "localhost");
}

#[test]
fn beads_become_pull_requests_through_a_cancel_and_a_restart_of_the_controller() {
    let (station, _bd) = with_bd(Station::new());
    let (station, github) = with_github(station);
    let (station, _model) = with_agent(station, "claude");
    let ids = ["one", "two", "three"].map(|name| {
        let work = format!(
            "echo {name} >{name}.txt; echo >$HOME/{name}; until [ -e $HOME/go ]; do sleep 0.1; done"
        );
        let made = station.feed(
            &format!("bd create 'Add {name}' --body-file - --silent"),
            run_and_say(&work, "Done."),
        );
        made.exits(0).text().to_owned()
    });
    let start = || station.background("exec grid-dispatch");
    let (dispatcher, slurm) = (start(), station.slurm.as_ref().unwrap());
    for name in ["one", "two", "three"] {
        station.await_line(name);
    }

    let jobs = station.ok("grid-status").jobs();
    let first = jobs.iter().find(|job| job["bead"]["id"] == ids[0]).unwrap();
    station.ok(&format!("scancel {}", first["session"]["job_id"]));
    eventually("the cancelled bead to be held", || station.standing(&ids[0])["stage"] == "held");

    slurm.stop("slurmctld", Signal::SIGTERM);
    let count = |evidence: &str| {
        let jobs = station.ok("grid-status").jobs();
        jobs.iter().filter(|job| job["execution"]["evidence"] == evidence).count()
    };
    eventually("two jobs to be unverifiable", || count("unverifiable") == 2);
    dispatcher.signal(Signal::SIGKILL);
    let dispatcher = start();
    station.ok("touch ~/go");
    slurm.resume("slurmctld");
    eventually("two pull requests", || github.pulls().len() == 2);

    station.ok(&format!("grid-beadw gate {} --retry", ids[0]));
    eventually("all to be in review", || {
        ids.iter().all(|id| station.standing(id)["stage"] == "in_review")
    });
    dispatcher.signal(Signal::SIGTERM);
    for (id, file) in ids.iter().zip(["one.txt", "two.txt", "three.txt"]) {
        assert!(github.pulls().iter().any(|pull| pull.head == format!("grid/{id}")));
        let change = station.ok(&format!(r#"git -C "$REMOTE" diff --name-only main grid/{id}"#));
        assert_eq!(change.text(), file);
    }
    let states = station.ok("squeue -h --states=all -o %T | sort | xargs; grid-traj verify");
    assert_eq!(states.text(), "CANCELLED COMPLETED COMPLETED COMPLETED");
}
