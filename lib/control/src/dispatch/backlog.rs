//! Asking the other tools what is ready and how pull requests stand.

use std::collections::HashMap;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::{Bead, BeadId, Code, Job, Problem};
use grid_station::Station;
use grid_sys::Output;
use serde_json::json;

use super::plan::Candidate;
use crate::{Preflight, steps};

/// The ready beads, the most urgent first, and what grid-ready said of those that it held back.
#[derive(Default)]
pub(super) struct Backlog {
    pub(super) beads: Vec<Candidate>,
    pub(super) remarks: String,
}

impl Candidate {
    pub(super) fn job(&self) -> Job {
        let mut bead = Bead::named(self.id.as_str());
        bead.set("metadata", json!({ "rig": self.substation }));
        Job::new(&bead)
    }
}

/// Runs a tool that needs no input. To print nothing and fail is to have failed as a whole.
fn list(station: &Station, command: &str) -> Result<Output> {
    let output = steps::command(station, command).output()?;
    if output.stdout.is_empty() && !output.status.success() {
        bail!(output.failure(if output.status.code() == Some(2) {
            Code::BadSettings
        } else {
            Code::StepFailed
        }));
    }
    Ok(output)
}

fn jobs(output: &Output) -> impl Iterator<Item = Job> {
    output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| Job::parse(&String::from_utf8_lossy(line)).ok())
}

/// With a `preflight`, this also finds out before any agent is paid for that its work could land.
pub(super) fn read(station: &Station, preflight: Option<&Preflight>) -> Result<Backlog> {
    let (settings, output, mut beads, mut checked) =
        (&station.settings, list(station, "grid-ready")?, Vec::new(), HashMap::new());
    for job in jobs(&output) {
        let bead = job.bead()?;
        let substation =
            settings.owner(&bead).map(|owner| owner.name.to_string()).unwrap_or_default();
        let choice = Choice::of(&settings.agent, &bead).ok();
        let agent = choice.as_ref().map(|choice| choice.kind);
        // A bead that asks for another agent fails by itself if that one is missing.
        let usual = choice.filter(|choice| choice.kind == settings.agent.kind());
        let kind = (substation.clone(), usual.is_some());
        if !checked.contains_key(&kind) {
            let place = station.place(&bead)?;
            let has_forge = match preflight {
                Some(preflight) => {
                    usual
                        .map(|choice| grid_runtime::check_agent(station, &place, &choice))
                        .transpose()?;
                    preflight.check(station, &place.substation)?
                }
                None => crate::preflight::has_forge(station, &place.substation).unwrap_or(false),
            };
            checked.insert(kind.clone(), has_forge);
        }
        beads.push(Candidate {
            id: bead.id()?,
            priority: bead.priority(),
            substation,
            agent,
            opens_pr: checked[&kind],
        });
    }
    Ok(Backlog { beads, remarks: output.stderr.replace("grid-ready: ", "") })
}

/// The beads whose pull requests have been read and noted, and the first reason why any was not.
pub(super) type Polled = (Vec<BeadId>, Option<Problem>);

pub(super) fn poll(station: &Station) -> Polled {
    let output = match list(station, "grid-pr --all") {
        Ok(output) => output,
        Err(error) => return (Vec::new(), Some(Problem::of(&error))),
    };
    let (mut read, mut problem) = (Vec::new(), None);
    for job in jobs(&output) {
        match job.error() {
            None => read.extend(job.id()),
            Some(error) => problem = problem.or(Some(error.into())),
        }
    }
    (read, problem)
}
