//! Taking in how a worker fared.

use std::time::Instant;

use anyhow::Result;
use grid_model::report::JobError;
use grid_model::{BeadId, Code, Job, Problem, time};
use grid_trajectory::About;
use jiff::Timestamp;
use serde_json::json;

use super::crew::{Assignment, Crew, SLOT_PAUSE};
use super::plan::{Need, Task};
use super::summary::Outcome;
use super::worker::has_code;
use super::{Until, survey};
use crate::life::{Claim, Course, is_transient};
use crate::notify;

impl Crew<'_> {
    /// Takes in a worker's job. The files, not the job, say whether its task is done. Says whether a
    /// bead may have become ready.
    pub(super) fn dismiss(&mut self, id: BeadId, mut job: Job) -> bool {
        let station = &*self.context.station();
        let Some(Assignment { need: Need { task, .. }, .. }) = self.workers.remove(&id) else {
            return false;
        };
        // The backlog is older than what the claim has just read.
        if task == Task::Begin
            && has_code(&job, &[Code::AlreadyClaimed, Code::NotReady, Code::BeadNotFound])
        {
            self.refused
                .insert(id, Instant::now() + station.settings.dispatch.interval.0.max(SLOT_PAUSE));
            return false;
        }
        let look = || -> Result<_> {
            let Some(claim) = Claim::of(station, &id)? else { return Ok((None, None)) };
            Ok((
                survey::task_of(station, &claim, task == Task::Follow)?.map(|(next, _)| next),
                Some(claim.course),
            ))
        };
        let (next, course) = look().unwrap_or_else(|error| {
            job.fail("grid-dispatch", Problem::of(&error));
            (None, None)
        });
        let is_restart = matches!(next, Some(Task::Restart(_)));
        match (&course, job.error()) {
            (Some(Course::Restart { at, reason }), _) if is_restart && next != Some(task) => {
                let wait = time::since(Timestamp::now(), *at);
                let when = if wait.is_zero() {
                    String::new()
                } else {
                    format!("; it restarts in {}", time::roughly(wait))
                };
                self.say(&id, &format!("{reason}{when}"));
                self.retries.clear(station, &id);
                self.restarting.insert(id, job);
            }
            (Some(Course::Hold { .. }), _) if is_restart && next != Some(task) => {
                self.rest(&id, &job)
            }
            // The pause began after the plan was made. If the next plan misses it too, this must not spin.
            (..) if has_code(&job, &[Code::Paused]) && (is_restart || course.is_none()) => {
                let (settings, met) = (&station.settings, self.lull.0 + 1);
                let wait =
                    time::doubling(SLOT_PAUSE, met).min(settings.budget.pause.0.max(SLOT_PAUSE));
                self.lull = (met, Timestamp::now().saturating_add(wait).ok());
            }
            // Its pull request was reopened, and has work to be landed.
            (Some(Course::UnderWay), None) if task == Task::Follow => {
                self.retries.clear(station, &id)
            }
            (..) if next.is_some() => self.retry(&id, job, true),
            (Some(Course::Review), _)
                if task == Task::Follow && !self.summary.has_fallen_short(&id) =>
            {
                self.retries.clear(station, &id)
            }
            (Some(_), _) => self.rest(&id, &job),
            (None, Some(error)) if is_transient(&error) && task == Task::Begin => {
                self.retry(&id, job, false)
            }
            (None, _) if task == Task::GiveBack || has_code(&job, &[Code::NotOurClaim]) => {}
            (None, Some(error)) if task == Task::Begin => self.set_aside(&id, &job, error),
            (None, _) if job.get::<grid_model::report::Exit>().is_ok_and(|exit| exit.is_some()) => {
                self.rest(&id, &job)
            }
            (None, _) => {}
        }
        course.is_none()
    }

    fn retry(&mut self, id: &BeadId, mut job: Job, is_claimed: bool) {
        // How the agent ended is not why the task is still to do.
        if job.error().is_none_or(|error| error.is_of_the_exit()) {
            job.fail(
                "grid-dispatch",
                Code::StepFailed.error("its session could not be brought up to date"),
            );
        }
        let error = job.error().unwrap_or_default();
        let station = &*self.context.station();
        // A claimed bead has nobody else to come back to it.
        let persists = is_claimed && self.context.until == Until::Interrupted;
        let identity = survey::identity(station, id);
        let retry = self.retries.spend(station, id, identity.clone(), error.clone(), persists);
        if is_claimed && retry.is_last(&station.settings.recovery) {
            let stuck = json!({ "tries": retry.tries, "error": error, "next_try": retry.at });
            notify::post(station, "stuck", &identity.replace(' ', ":"), &About::job(&job), stuck);
        }
        match retry.at.filter(|_| self.context.until != Until::Once) {
            Some(at) => self.say(
                id,
                &format!(
                    "{}; trying again in {}",
                    error.message,
                    time::roughly(time::since(Timestamp::now(), at))
                ),
            ),
            None if is_claimed => self.finish(id, &job),
            None => self.set_aside(id, &job, error),
        }
    }

    fn set_aside(&mut self, id: &BeadId, job: &Job, error: JobError) {
        let station = &*self.context.station();
        self.retries.set_aside(station, id, survey::identity(station, id), error);
        self.finish(id, job);
    }

    fn rest(&mut self, id: &BeadId, job: &Job) {
        self.retries.clear(&self.context.station(), id);
        self.finish(id, job);
    }

    fn finish(&mut self, id: &BeadId, job: &Job) {
        let outcome = Outcome::of(job);
        self.say(id, &outcome.words);
        self.summary.add(id, outcome);
        self.context.audience.finished(job);
    }

    /// Ends the run for the beads that still wait for a restart.
    pub(super) fn disband(&mut self) {
        for (id, job) in
            std::mem::take(&mut self.restarting).iter().filter(|(_, job)| job.error().is_some())
        {
            self.summary.add(id, Outcome::of(job));
            self.context.audience.finished(job);
        }
    }

    fn say(&self, id: &BeadId, words: &str) {
        self.context.audience.say(&format!("{id}: {words}"));
    }
}
