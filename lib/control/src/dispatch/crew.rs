//! The workers, and giving them what the plan says.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::report::word;
use grid_model::{Bead, BeadId, Code, Job, Problem, time};
use jiff::Timestamp;

use super::backlog::Backlog;
use super::plan::{Need, Phase, Snapshot, Task, Verdict};
use super::summary::Summary;
use super::survey::{self, Survey};
use super::worker::Worker;
use super::{Context, Until};
use crate::pause::Onsets;
use crate::retries::Retries;

/// A slot that a script's agent frees makes no event.
pub(super) const SLOT_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Assignment {
    pub(super) need: Need,
    phase: Phase,
}

pub(super) struct Crew<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) workers: HashMap<BeadId, Assignment>,
    pub(super) retries: Retries,
    /// How many starts in a row have met a pause that the plan knew nothing of, and when the next may be.
    pub(super) lull: (u32, Option<Timestamp>),
    onsets: Onsets,
    /// The beads whose pull requests have been read since they were last looked at.
    pub(super) news: HashSet<BeadId>,
    /// Until when beads are passed over that grid-ready lists and a claim refuses.
    pub(super) refused: HashMap<BeadId, Instant>,
    /// With `--once`: the beads that have had their turn, and whether the one pass is over.
    served: (HashSet<BeadId>, bool),
    /// The jobs that wait for a restart. If the run ends first, that is where they end.
    pub(super) restarting: HashMap<BeadId, Job>,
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
            retries: Retries::new(&context.station(), epoch),
            lull: (0, None),
            onsets: Onsets::default(),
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
        if phase == Phase::Working {
            self.lull = (0, None);
        }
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
                Verdict::Until(at) => time::since(snapshot.now, at),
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
            pause.announce(&self.context.station());
        }
        self.trouble = Some(
            Code::Paused
                .error(pause.to_string())
                .hint("without --drain or --once, the dispatcher waits and goes on"),
        );
        pause
            .until
            .into_iter()
            .for_each(|until| outlook.wake_in(time::since(Timestamp::now(), until)));
    }

    fn hire<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>, need: Need, job: Job) {
        let Context { audience, until, .. } = self.context;
        let (id, task) = (need.bead.clone(), need.task);
        if task == Task::CarryOn && !need.is_retry {
            audience.say(&format!("{id}: carrying on from where it stands"));
        }
        let is_a_turn = *until == Until::Once && (task.phase() != Phase::Landing || need.is_retry);
        self.served.0.extend(is_a_turn.then(|| id.clone()));
        self.restarting.remove(&id);
        self.workers.insert(id.clone(), Assignment { need, phase: task.phase() });
        let worker = Worker { context: self.context, id };
        scope.spawn(move || worker.work(task, job));
    }

    fn snapshot(
        &mut self,
        backlog: &Backlog,
        known: Knowledge,
        outlook: &mut Outlook,
    ) -> Result<Snapshot> {
        let (station, busy) =
            (&*self.context.station(), self.workers.keys().cloned().collect::<HashSet<_>>());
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
        self.onsets.follow(station, &mut snapshot.pauses);
        snapshot.workers =
            self.workers.values().map(|one| (one.phase, one.need.is_retry)).collect();
        snapshot.needs.retain_mut(|need| {
            let is_start = need.task.phase() == Phase::Preparing;
            // It may have been merged while no dispatcher ran, or have a ready bead to give way to.
            let is_early = is_start && !known.has_prs && survey.awaits_merge.contains(&need.bead)
                || need.spent_probes.is_some() && !known.has_backlog;
            need.not_before = need.not_before.max(self.lull.1.filter(|_| is_start));
            let retry =
                self.retries.of(station, &need.bead, || survey::identity(station, &need.bead));
            (need.not_before, need.is_retry) =
                (need.not_before.max(retry.and_then(|retry| retry.at)), retry.is_some());
            let is_over = self.served.1 || self.served.0.contains(&need.bead);
            !is_early
                && !is_over
                && retry.is_none_or(|retry| retry.at.is_some() && !retry.is_set_aside)
        });
        Ok(snapshot)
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
