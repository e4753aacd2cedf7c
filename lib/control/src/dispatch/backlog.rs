//! Reading the ready beads, and checking before any agent is paid for that their work could land.

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_core::{Bead, BeadId, Code, Job, Station};
use serde_json::json;

use crate::{Preflight, steps};

/// The ready beads, the most urgent first, and what grid-ready said of those that it held back.
#[derive(Default)]
pub(super) struct Backlog {
    pub(super) beads: Vec<Candidate>,
    pub(super) remarks: String,
}

/// As much of a ready bead as planning needs. The claim reads the rest.
pub(super) struct Candidate {
    pub(super) id: BeadId,
    substation: String,
}

impl Candidate {
    pub(super) fn job(&self) -> Job {
        let mut bead = Bead::named(self.id.as_str());
        bead.set("metadata", json!({ "rig": self.substation }));
        Job::new(&bead)
    }
}

/// Runs grid-ready, and gives `each` its jobs. Returns its remarks.
pub(super) fn each_ready(
    station: &Station,
    mut each: impl FnMut(Job) -> Result<()>,
) -> Result<String> {
    let output = steps::command(station, "grid-ready").output()?;
    if output.stdout.is_empty() && !output.status.success() {
        bail!(output.failure(if output.status.code() == Some(2) {
            Code::BadSettings
        } else {
            Code::StepFailed
        }));
    }
    let lines = output.stdout.split(|byte| *byte == b'\n');
    lines
        .filter_map(|line| Job::parse(&String::from_utf8_lossy(line)).ok())
        .try_for_each(&mut each)?;
    Ok(output.stderr.replace("grid-ready: ", ""))
}

pub(super) fn read(station: &Station, preflight: &Preflight) -> Result<Backlog> {
    let (settings, mut beads, mut checked) = (&station.settings, Vec::new(), Vec::new());
    let remarks = each_ready(station, |job| {
        let bead = job.bead()?;
        let substation =
            settings.owner(&bead).map(|owner| owner.name.to_string()).unwrap_or_default();
        // A bead that asks for another agent fails by itself if that one is missing.
        let choice = Choice::of(&settings.agent, &bead)
            .ok()
            .filter(|choice| choice.kind == settings.agent.kind());
        let kind = (substation.clone(), choice.is_some());
        if !checked.contains(&kind) {
            let place = station.place(&bead)?;
            choice.map(|choice| grid_runtime::check_agent(station, &place, &choice)).transpose()?;
            preflight.check(station, &place.substation)?;
            checked.push(kind);
        }
        beads.push(Candidate { id: bead.id()?, substation });
        Ok(())
    })?;
    Ok(Backlog { beads, remarks })
}
