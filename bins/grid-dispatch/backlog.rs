//! Asking the other tools which beads are ready, and how pull requests stand.

use std::collections::HashMap;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_lifecycle::{StackReport, Urgency};
use grid_model::settings::AgentKind;
use grid_model::{Bead, BeadId, Code, Job, Problem};
use grid_station::{Place, Station};
use grid_steps::Preflight;
use grid_sys::Output;
use serde_json::json;

#[derive(Default)]
pub(crate) struct Backlog {
    /// The most urgent first.
    pub(crate) beads: Vec<Candidate>,
    /// What `grid-ready` said of the beads that it held back.
    pub(crate) said: String,
}

/// As much of a ready bead as planning needs. The claim reads the rest.
pub(crate) struct Candidate {
    pub(crate) id: BeadId,
    pub(crate) urgency: Urgency,
    pub(crate) substation: String,
    pub(crate) agent: Option<AgentKind>,
    /// Whether it will ask for a review. A stacked draft does not yet.
    pub(crate) opens_pr: bool,
}

impl Candidate {
    pub(crate) fn job(&self) -> Job {
        let mut bead = Bead::named(self.id.as_str());
        bead.set("metadata", json!({ "rig": self.substation }));
        Job::new(&bead)
    }
}

impl Backlog {
    /// Also finds out, before any agent is paid for, whether its work could land.
    pub(crate) fn read(station: &Station, preflight: &Preflight) -> Result<Self> {
        let output = run_listing(station, &["grid-ready"])?;
        let candidates = candidates(station, printed_jobs(&output), |place, usual_agent| {
            if let Some(choice) = usual_agent {
                grid_runtime::check_agent(station, place, choice)?;
                preflight.check_sandbox(station, choice.kind)?;
            }
            preflight.check(station, &place.substation)
        })?;
        Ok(Self { beads: candidates, said: output.stderr })
    }
}

/// `check` says whether a place has a forge. It is called once for each substation, and once more if
/// only a later bead has the usual agent. A bead that asks for another agent fails by itself if that
/// one is missing.
pub(crate) fn candidates(
    station: &Station,
    jobs: impl Iterator<Item = Job>,
    check: impl Fn(&Place, Option<&Choice>) -> Result<bool>,
) -> Result<Vec<Candidate>> {
    let settings = &station.settings;
    let mut checked = HashMap::new();
    let mut candidates = Vec::new();
    for job in jobs {
        let Ok(bead) = job.bead() else { continue };
        let substation = substation_of(station, &bead);
        let choice = Choice::of(&settings.agent, &bead).ok();
        let agent = choice.as_ref().map(|choice| choice.kind);
        let usual = choice.filter(|choice| choice.kind == settings.agent.kind());
        let key = (substation.clone(), usual.is_some());
        let has_forge = match checked.get(&key) {
            Some(has_forge) => *has_forge,
            None => check(&station.place(&bead)?, usual.as_ref())?,
        };
        checked.insert(key, has_forge);
        let opens_pr = has_forge && job.key::<StackReport>("stack").is_none();
        candidates.push(Candidate {
            id: bead.id()?,
            urgency: Urgency::of(&bead),
            substation,
            agent,
            opens_pr,
        });
    }
    Ok(candidates)
}

pub(crate) fn substation_of(station: &Station, bead: &Bead) -> String {
    station.settings.owner(bead).map(|owner| owner.name.to_string()).unwrap_or_default()
}

/// Has all pull requests read into their records. Gives the first reason why one was not.
pub(crate) fn poll(station: &Station) -> Option<Problem> {
    match run_listing(station, &["grid-pr", "--all"]) {
        Ok(output) => printed_jobs(&output).find_map(|job| job.error()).map(Problem::from),
        Err(error) => Some(Problem::of(&error)),
    }
}

/// Runs a tool that needs no input. If it fails and prints nothing, it has failed as a whole.
pub(crate) fn run_listing(station: &Station, words: &[&str]) -> Result<Output> {
    let output = grid_steps::tool_command(station, words).output()?;
    if output.stdout.is_empty() && !output.status.success() {
        let is_misuse = output.status.code() == Some(2);
        bail!(output.failure(if is_misuse { Code::BadSettings } else { Code::StepFailed }));
    }
    Ok(output)
}

fn printed_jobs(output: &Output) -> impl Iterator<Item = Job> {
    let lines = output.stdout.split(|byte| *byte == b'\n');
    lines.filter_map(|line| Job::parse(&String::from_utf8_lossy(line)).ok())
}
