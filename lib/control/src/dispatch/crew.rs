//! The workers: giving them what the plan says, and taking in how they fared.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_core::record::{JobError, word};
use grid_core::{Bead, BeadId, Code, Job, Problem, clock};
use jiff::Timestamp;

use super::backlog::Backlog;
use super::plan::{Need, Phase, Snapshot, Task, Verdict};
use super::summary::{Outcome, Summary};
use super::survey::{self, Survey};
use super::worker::{Worker, has_code};
use super::{Context, Until};
use crate::life::{Claim, Course, is_transient};
use crate::retries::Retries;

/// A slot that a script's agent frees makes no event.
const SLOT_PAUSE: Duration = Duration::from_millis(500);

struct Assignment {
    need: Need,
    phase: Phase,
}

pub(super) struct Crew<'a> {
    pub(super) context: &'a Context<'a>,
    workers: HashMap<BeadId, Assignment>,
    retries: Retries<'a>,
    /// The beads whose pull requests have been read since they were last looked at.
    pub(super) news: HashSet<BeadId>,
    /// Until when beads are passed over that grid-ready lists and a claim refuses.
    refused: HashMap<BeadId, Instant>,
    /// With `--once`: the beads that have had their turn, and whether the one pass is over.
    served: (HashSet<BeadId>, bool),
    /// The jobs that wait for a restart. If the run ends first, that is where they end.
    restarting: HashMap<BeadId, Job>,
    said: HashSet<String>,
    pub(super) summary: Summary,
    /// What kept beads waiting at the latest look, and should show in the exit status.
    pub(super) trouble: Option<Problem>,
}

/// How far the loop's first look at the world has come.
#[derive(Clone, Copy)]
pub(super) struct Knowledge {
    pub(super) has_backlog: bool,
    pub(super) has_prs: bool,
}

/// What is to come of the beads that have no worker.
#[derive(Default)]
pub(super) struct Outlook {
    /// Whether a worker is at work, or a bead waits for a time or a slot.
    pub(super) is_busy: bool,
    /// Whether a worker may be about to make beads ready.
    pub(super) is_tidying: bool,
    pub(super) has_room: bool,
    pub(super) awaits_merge: bool,
    pub(super) due: Option<Instant>,
}

impl<'a> Crew<'a> {
    pub(super) fn new(context: &'a Context<'a>, epoch: i64) -> Self {
        Self {
            context,
            workers: HashMap::new(),
            retries: Retries::new(context.station, epoch),
            news: HashSet::new(),
            refused: HashMap::new(),
            served: Default::default(),
            restarting: HashMap::new(),
            said: HashSet::new(),
            summary: Summary::default(),
            trouble: None,
        }
    }

    pub(super) fn phases(&self) -> HashMap<BeadId, Phase> {
        self.workers.iter().map(|(id, one)| (id.clone(), one.phase)).collect()
    }

    pub(super) fn enter(&mut self, id: &BeadId, phase: Phase) {
        self.workers.get_mut(id).into_iter().for_each(|one| one.phase = phase);
    }

    /// Takes a snapshot, and starts what the plan says.
    pub(super) fn employ<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        backlog: &mut Backlog,
        known: Knowledge,
    ) -> Outlook {
        let (context, mut outlook) = (self.context, Outlook::default());
        self.trouble = None;
        let snapshot = self.snapshot(backlog, known, &mut outlook).unwrap_or_else(|error| {
            self.say_once(&format!("{error:#}"), &format!("{error:#}"));
            self.trouble = Some(Problem::of(&error));
            Snapshot::default()
        });
        outlook.has_room = snapshot.room() > 0 || self.workers.is_empty();
        let mut last_verdict = Verdict::Start;
        for (need, verdict) in snapshot.needs.iter().zip(snapshot.plan()) {
            let wait = match verdict {
                _ if context.is_stopping.load(Ordering::SeqCst) => SLOT_PAUSE,
                Verdict::Start => {
                    let ready =
                        backlog.beads.extract_if(.., |candidate| candidate.id == need.bead).next();
                    self.hire(
                        scope,
                        need.clone(),
                        ready.map_or_else(
                            || Job::new(&Bead::named(need.bead.as_str())),
                            |ready| ready.job(),
                        ),
                    );
                    continue;
                }
                _ if std::mem::replace(&mut last_verdict, verdict) == verdict => continue,
                Verdict::Until(at) => clock::since(snapshot.now, at),
                Verdict::NoSlot | Verdict::NoTurn => SLOT_PAUSE,
                // Only a dispatcher that runs on waits for these.
                Verdict::Paused(_) | Verdict::TooManyPrs => {
                    self.note_standstill(verdict, &mut outlook);
                    continue;
                }
            };
            outlook.is_busy |= context.until != Until::Once;
            outlook.wake_in(wait);
        }
        self.served.1 = context.until == Until::Once && known.has_backlog;
        outlook.is_busy |= !self.workers.is_empty();
        outlook.is_tidying = self
            .workers
            .values()
            .any(|one| [Task::Follow, Task::GiveBack].contains(&one.need.task));
        outlook
    }

    fn note_standstill(&mut self, verdict: Verdict, outlook: &mut Outlook) {
        let Verdict::Paused(pause) = verdict else {
            self.say_once("prs", &format!("no more beads are begun while {verdict}"));
            return;
        };
        if self.say_once(
            &format!("{} {} {}", word(pause.cause), word(pause.agent), pause.since),
            &pause.to_string(),
        ) {
            pause.announce(self.context.station);
        }
        self.trouble = Some(
            Code::Paused
                .error(pause.to_string())
                .hint("without --drain or --once, the dispatcher waits and goes on"),
        );
        pause
            .until
            .into_iter()
            .for_each(|until| outlook.wake_in(clock::since(Timestamp::now(), until)));
    }

    fn hire<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>, need: Need, job: Job) {
        let Context { station, audience, events, is_stopping, until, .. } = self.context;
        let (id, task) = (need.bead.clone(), need.task);
        if task == Task::CarryOn && !need.is_retry {
            audience.say(&format!("{id}: carrying on from where it stands"));
        }
        let is_a_turn = *until == Until::Once && (task.phase() != Phase::Landing || need.is_retry);
        self.served.0.extend(is_a_turn.then(|| id.clone()));
        self.restarting.remove(&id);
        self.workers.insert(id.clone(), Assignment { need, phase: task.phase() });
        let worker =
            Worker { station, audience: *audience, events: events.clone(), is_stopping, id };
        scope.spawn(move || worker.work(task, job));
    }

    fn snapshot(
        &mut self,
        backlog: &Backlog,
        known: Knowledge,
        outlook: &mut Outlook,
    ) -> Result<Snapshot> {
        let (station, busy) =
            (self.context.station, self.workers.keys().cloned().collect::<HashSet<_>>());
        let survey = Survey::take(station, &busy, &self.news)?;
        self.news.retain(|bead| {
            busy.contains(bead) || survey.needs.iter().any(|need| need.bead == *bead)
        });
        for (bead, problem) in &survey.unreadable {
            self.say_once(&problem.message, &format!("{bead} is left alone: {problem}"));
            self.trouble = Some(problem.clone());
        }
        outlook.awaits_merge = !survey.awaits_merge.is_empty();
        self.refused.retain(|_, until| Instant::now() < *until);
        let ready = backlog
            .beads
            .iter()
            .filter(|one| !busy.contains(&one.id) && !self.refused.contains_key(&one.id));
        let mut snapshot = survey.snapshot(station, ready)?;
        snapshot.workers =
            self.workers.values().map(|one| (one.phase, one.need.is_retry)).collect();
        snapshot.needs.retain_mut(|need| {
            // It may have been merged while no dispatcher ran.
            let is_early = !known.has_prs
                && need.task.phase() == Phase::Preparing
                && survey.awaits_merge.contains(&need.bead);
            let retry = self.retries.of(&need.bead, || survey::identity(station, &need.bead));
            (need.not_before, need.is_retry) =
                (need.not_before.max(retry.and_then(|retry| retry.at)), retry.is_some());
            let is_over = self.served.1 || self.served.0.contains(&need.bead);
            !is_early
                && !is_over
                && retry.is_none_or(|retry| retry.at.is_some() && !retry.is_set_aside)
        });
        Ok(snapshot)
    }

    /// Takes in a worker's job. The files, not the job, say whether its task is done. Says whether a
    /// bead may have become ready.
    pub(super) fn dismiss(&mut self, id: BeadId, mut job: Job) -> bool {
        let station = self.context.station;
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
                let wait = clock::since(Timestamp::now(), *at);
                let when = if wait.is_zero() {
                    String::new()
                } else {
                    format!("; it restarts in {}", clock::roughly(wait))
                };
                self.say(&id, &format!("{reason}{when}"));
                self.retries.clear(&id);
                self.restarting.insert(id, job);
            }
            (Some(Course::Hold { .. }), _) if is_restart && next != Some(task) => {
                self.rest(&id, &job)
            }
            // The pause began after the plan was made, and the next plan knows of it.
            (..) if has_code(&job, &[Code::Paused]) && (is_restart || course.is_none()) => {}
            (..) if next.is_some() => self.retry(&id, job, true),
            (Some(Course::Review), _) if task == Task::Follow => self.retries.clear(&id),
            (Some(_), _) => self.rest(&id, &job),
            (None, Some(error)) if is_transient(&error) && task == Task::Begin => {
                self.retry(&id, job, false)
            }
            (None, _) if task == Task::GiveBack || has_code(&job, &[Code::NotOurClaim]) => {}
            (None, Some(error)) if task == Task::Begin => self.set_aside(&id, &job, error),
            (None, _) if job.get::<grid_core::record::Exit>().is_ok_and(|exit| exit.is_some()) => {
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
        let retry =
            self.retries.spend(id, survey::identity(self.context.station, id), error.clone());
        match retry.at.filter(|_| self.context.until != Until::Once) {
            Some(at) => self.say(
                id,
                &format!(
                    "{}; trying again in {}",
                    error.message,
                    clock::roughly(clock::since(Timestamp::now(), at))
                ),
            ),
            None if is_claimed => self.finish(id, &job),
            None => self.set_aside(id, &job, error),
        }
    }

    fn set_aside(&mut self, id: &BeadId, job: &Job, error: JobError) {
        self.retries.set_aside(id, survey::identity(self.context.station, id), error);
        self.finish(id, job);
    }

    fn rest(&mut self, id: &BeadId, job: &Job) {
        self.retries.clear(id);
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

    fn say_once(&mut self, key: &str, words: &str) -> bool {
        let is_new = self.said.insert(key.into());
        if is_new {
            self.context.audience.say(words);
        }
        is_new
    }
}

impl Outlook {
    fn wake_in(&mut self, wait: Duration) {
        self.due = self.due.into_iter().chain(Instant::now().checked_add(wait)).min();
    }
}
