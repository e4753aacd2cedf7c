//! The workers: giving them what the plan says, and taking in how they fared.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_core::record::{Exit, FailureClass, JobError};
use grid_core::{Bead, BeadId, Code, Job, Problem, clock};
use grid_runtime::Slots;
use jiff::Timestamp;

use super::backlog::Backlog;
use super::plan::{Need, Phase, Snapshot, Task, Verdict};
use super::summary::{self, Summary};
use super::worker::{Worker, has_code};
use super::{Context, Until, needs};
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
    /// Until when beads are passed over that, claimed again at once, would only fail again.
    shunned: HashMap<BeadId, Instant>,
    /// With `--once`: the beads that have had their turn, and whether the one pass is over.
    served: (HashSet<BeadId>, bool),
    complaints: HashSet<String>,
    pub(super) summary: Summary,
    /// Why no more beads are begun.
    pub(super) halt: Option<Problem>,
}

/// What is to come of the beads that have no worker.
#[derive(Default)]
pub(super) struct Outlook {
    pub(super) is_busy: bool,
    /// Whether a bead waits for a time or a slot.
    pub(super) expects_more: bool,
    pub(super) has_room: bool,
    pub(super) due: Option<Instant>,
}

impl<'a> Crew<'a> {
    pub(super) fn new(context: &'a Context<'a>, epoch: i64) -> Self {
        Self {
            context,
            workers: HashMap::new(),
            retries: Retries::new(context.station, epoch),
            shunned: HashMap::new(),
            served: Default::default(),
            complaints: HashSet::new(),
            summary: Summary::default(),
            halt: None,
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
        is_read: bool,
    ) -> Outlook {
        let (context, mut outlook) = (self.context, Outlook::default());
        let snapshot = self.snapshot(backlog).unwrap_or_else(|error| {
            self.complain(format!("{error:#}"));
            Snapshot::default()
        });
        outlook.has_room = snapshot.room() > 0 || self.workers.is_empty();
        for (need, verdict) in snapshot.needs.iter().zip(snapshot.plan()) {
            let wait = match verdict {
                _ if context.is_stopping.load(Ordering::SeqCst) => SLOT_PAUSE,
                Verdict::Until(at) => clock::since(snapshot.now, at),
                Verdict::NoSlot | Verdict::NoTurn => SLOT_PAUSE,
                Verdict::Start => {
                    let at = backlog.beads.iter().position(|candidate| candidate.id == need.bead);
                    let ready = at.map(|at| backlog.beads.remove(at).job());
                    self.hire(
                        scope,
                        need.clone(),
                        ready.unwrap_or_else(|| Job::new(&Bead::named(need.bead.as_str()))),
                    );
                    continue;
                }
            };
            outlook.expects_more = context.until != Until::Once;
            outlook.due = outlook.due.into_iter().chain(Instant::now().checked_add(wait)).min();
        }
        self.served.1 = context.until == Until::Once && is_read;
        Outlook { is_busy: !self.workers.is_empty(), ..outlook }
    }

    fn hire<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>, need: Need, job: Job) {
        let Context { station, audience, events, is_stopping, until, .. } = self.context;
        let (id, task) = (need.bead.clone(), need.task);
        if task == Task::CarryOn && !need.is_retry {
            audience.say(&format!("{id}: carrying on from where it stands"));
        }
        self.served.0.extend((*until == Until::Once && task != Task::GiveBack).then(|| id.clone()));
        self.workers.insert(id.clone(), Assignment { need, phase: task.phase() });
        let worker =
            Worker { station, audience: *audience, events: events.clone(), is_stopping, id };
        scope.spawn(move || worker.work(task, job));
    }

    fn snapshot(&mut self, backlog: &Backlog) -> Result<Snapshot> {
        let (station, mut claimed) = (self.context.station, HashSet::new());
        let (settings, mut tasks) = (&station.settings, Vec::new());
        for (bead, claim) in Claim::all(station)? {
            let need = claim.and_then(|claim| {
                let task =
                    needs::next_task(station, &claim).filter(|_| !self.workers.contains_key(&bead));
                Ok(if task.is_some() && needs::is_anothers(station, &claim)? { None } else { task })
            });
            match need {
                Ok(None) => continue,
                Ok(Some((task, at))) => tasks.push((bead.clone(), task, at)),
                Err(error) => self.complain(format!("{bead} is left alone: {error:#}")),
            }
            claimed.insert(bead);
        }
        self.shunned.retain(|_, until| Instant::now() < *until);
        let is_free = |id: &&BeadId| {
            !claimed.contains(*id)
                && !self.workers.contains_key(*id)
                && !self.shunned.contains_key(*id)
        };
        let ready =
            backlog.beads.iter().map(|candidate| &candidate.id).filter(|_| self.halt.is_none());
        // No plan starts more than this, and some may be waiting for a retry.
        tasks.extend(
            ready
                .filter(is_free)
                .take(4 * settings.dispatch.jobs.0)
                .map(|id| (id.clone(), Task::Begin, None)),
        );
        let mut all = Vec::new();
        for (bead, task, at) in
            tasks.into_iter().filter(|(bead, ..)| !self.served.1 && !self.served.0.contains(bead))
        {
            match self.retries.of(&bead, || needs::identity(station, &bead)).map(|retry| retry.at) {
                Some(None) => {}
                retry => all.push(Need {
                    bead,
                    task,
                    not_before: at.max(retry.flatten()),
                    is_retry: retry.is_some(),
                }),
            }
        }
        Ok(Snapshot {
            now: Timestamp::now(),
            limit: settings.dispatch.jobs.0,
            free_slots: Slots::of(station).free()?,
            retries_at_once: settings.recovery.retries_at_once.0 as usize,
            workers: self.workers.values().map(|one| (one.phase, one.need.is_retry)).collect(),
            needs: all,
        })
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
            self.shun(&id, false);
            return false;
        }
        let claim = Claim::of(station, &id).unwrap_or_else(|error| {
            job.fail("grid-dispatch", Problem::of(&error));
            None
        });
        let next =
            claim.as_ref().and_then(|claim| needs::next_task(station, claim)).map(|(task, _)| task);
        let is_passing = job.error().is_some_and(|error| is_transient(&error));
        match (next, claim.as_ref().map(|claim| &claim.course)) {
            (Some(Task::Restart(_)), Some(Course::Restart { at, reason }))
                if next != Some(task) =>
            {
                let wait = clock::roughly(clock::since(Timestamp::now(), *at));
                self.say(&id, &format!("{reason}; it restarts in {wait}"));
                if self.context.until == Until::Once {
                    self.rest(&id, &job);
                }
            }
            (Some(_), Some(Course::Hold { .. })) if next != Some(task) => self.rest(&id, &job),
            (Some(_), _) => self.retry(&id, job, true),
            (None, None) if task == Task::GiveBack && !is_passing => {}
            (None, None) if has_code(&job, &[Code::NotOurClaim]) => {}
            (None, None) if is_passing => self.retry(&id, job, false),
            (None, None) if job.error().is_some() => {
                self.shun(&id, true);
                self.rest(&id, &job);
            }
            (None, None) => {}
            (None, Some(_)) => self.rest(&id, &job),
        }
        claim.is_none()
    }

    fn retry(&mut self, id: &BeadId, mut job: Job, is_claimed: bool) {
        // How the agent ended is not why the task is still to do.
        let is_why = |error: &JobError| is_transient(error) || !error.code.starts_with("agent_");
        if !job.error().as_ref().is_some_and(is_why) {
            job.fail(
                "grid-dispatch",
                Code::StepFailed.error("its session could not be brought up to date"),
            );
        }
        let error = job.error().unwrap_or_default();
        let retry =
            self.retries.spend(id, needs::identity(self.context.station, id), error.clone());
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
            None => {
                self.shun(id, true);
                self.rest(id, &job);
            }
        }
    }

    fn shun(&mut self, id: &BeadId, has_failed: bool) {
        let settings = &self.context.station.settings.dispatch;
        let time = settings.interval.0.max(if has_failed { settings.lease.0 } else { SLOT_PAUSE });
        self.shunned.insert(id.clone(), Instant::now() + time);
    }

    fn rest(&mut self, id: &BeadId, job: &Job) {
        self.retries.clear(id);
        self.finish(id, job);
    }

    fn finish(&mut self, id: &BeadId, job: &Job) {
        // Every further bead would fail in the same way, and be left claimed.
        if job
            .get::<Exit>()
            .is_ok_and(|exit| exit.is_some_and(|exit| exit.class == Some(FailureClass::Auth)))
        {
            let problem = Code::AgentFailed
                .error("the agent is not logged in, so no more beads were started");
            self.halt = Some(problem.hint("`grid doctor` says which credential it uses"));
        }
        self.say(id, &summary::outcome(job));
        self.summary.add(job);
        self.context.audience.finished(job);
    }

    fn say(&self, id: &BeadId, words: &str) {
        self.context.audience.say(&format!("{id}: {words}"));
    }

    fn complain(&mut self, words: String) {
        if self.complaints.insert(words.clone()) {
            self.context.audience.say(&words);
        }
    }
}
