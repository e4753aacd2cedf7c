//! Taking one bead through the step tools.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use grid_core::record::{JobError, Land, LandOutcome};
use grid_core::{BeadId, Code, Job, Problem, Station, text};

use super::plan::Stage;
use super::{Audience, Event, summary};

/// The tools have deadlines of their own for all that they run.
const NO_DEADLINE: Duration = Duration::from_secs(10 * 365 * 86400);
const SLOT_PAUSE: Duration = Duration::from_secs(1);

/// Where a bead enters the steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    Claim,
    /// An earlier dispatcher started its agent.
    Wait,
}

pub(super) struct Worker<'a> {
    pub(super) station: &'a Station,
    pub(super) audience: &'a dyn Audience,
    pub(super) events: Sender<Event>,
    pub(super) is_stopping: &'a AtomicBool,
    pub(super) id: BeadId,
}

/// The ready jobs, and what grid-ready said of the beads that it held back.
pub(super) fn ready(station: &Station) -> Result<(Vec<Job>, String)> {
    let output = station.sibling("grid-ready", NO_DEADLINE).output()?;
    let jobs: Vec<_> = output.text().lines().filter_map(|line| Job::parse(line).ok()).collect();
    if jobs.is_empty() && !output.status.success() {
        anyhow::bail!(output.failure(if output.status.code() == Some(2) {
            Code::BadSettings
        } else {
            Code::StepFailed
        }));
    }
    Ok((jobs, output.stderr.replace("grid-ready: ", "")))
}

/// Runs one tool on one job. A tool that prints no job has failed it.
fn step(station: &Station, command: &str, mut job: Job) -> Job {
    let mut words = command.split(' ');
    let tool = words.next().unwrap_or(command);
    let run = station.sibling(tool, NO_DEADLINE).args(words).stdin(job.to_string());
    let printed = run.output().map_err(|error| Problem::of(&error));
    printed
        .and_then(|output| Job::parse(&output.text()).map_err(|_| output.failure(Code::StepFailed)))
        .unwrap_or_else(|problem| {
            if job.error().is_none() {
                job.fail(tool, problem);
            }
            job
        })
}

fn has_code(job: &Job, codes: &[Code]) -> bool {
    job.error().is_some_and(|error| codes.iter().any(|code| code.name() == error.code))
}

impl Worker<'_> {
    pub(super) fn give_back(station: &Station, audience: &dyn Audience, job: Job) {
        let job = step(station, "grid-beadw release --reason=abandoned", job);
        let what =
            job.error().map_or("released a claim for which no agent was started".into(), |error| {
                error.message
            });
        audience.say(&format!("{}: {what}", job.bead().unwrap_or_default().text("id")));
    }

    pub(super) fn work(self, job: Job, entry: Entry) {
        let started = if entry == Entry::Claim { self.begin(job) } else { Some(job) };
        if entry == Entry::Wait {
            self.say("carrying on from an earlier dispatcher");
        }
        let job = started.map(|job| {
            self.step(
                "grid-beadw session",
                if job.error().is_some() { job } else { self.finish(job) },
            )
        });
        job.iter().for_each(|job| self.say(&summary::outcome(job)));
        let _ = self.events.send(Event::Done(self.id.clone(), job));
    }

    fn begin(&self, job: Job) -> Option<Job> {
        let job = self.step("grid-beadw claim --for-dispatcher", job);
        if has_code(&job, &[Code::AlreadyClaimed, Code::NotReady]) {
            return None;
        }
        if job.error().is_none() {
            self.say(&format!(
                "claimed: {}",
                text::one_line(job.bead().unwrap_or_default().text("title"))
            ));
        }
        let job = self.step_unless_failed("grid-worktree add", job);
        while !self.is_stopping.load(Ordering::SeqCst) {
            let started = self.step_unless_failed("grid-spawn start", job.clone());
            if started.error().is_none() {
                self.enter(Stage::Working);
                self.say(&format!(
                    "agent started; `grid-spawn logs --follow {}` shows it",
                    self.id
                ));
                // The agent runs whether or not the ledger can be told, and it is told again later.
                self.step("grid-beadw session", started.clone());
            }
            if !has_code(&started, &[Code::NoSlot]) {
                return Some(started);
            }
            std::thread::sleep(SLOT_PAUSE);
        }
        Self::give_back(self.station, self.audience, job);
        None
    }

    fn finish(&self, job: Job) -> Job {
        let job = self.step("grid-spawn wait", job);
        self.enter(Stage::Landing);
        // An earlier dispatcher may have been killed after it had reaped the worktree.
        let has_landed = job
            .get::<Land>()
            .is_ok_and(|land| land.is_some_and(|land| land.outcome != LandOutcome::Failed));
        if job.error().is_none() && !has_landed {
            self.say("agent finished; landing");
        }
        let job = if has_landed { job } else { self.step_unless_failed("grid-land", job) };
        self.step_unless_failed("grid-reap", job)
    }

    fn step(&self, command: &str, job: Job) -> Job {
        step(self.station, command, job)
    }

    fn step_unless_failed(&self, command: &str, job: Job) -> Job {
        if matches!(job.get::<JobError>(), Ok(None)) { self.step(command, job) } else { job }
    }

    fn enter(&self, stage: Stage) {
        let _ = self.events.send(Event::Stage(self.id.clone(), stage));
    }

    fn say(&self, what: &str) {
        self.audience.say(&format!("{}: {what}", self.id));
    }
}
