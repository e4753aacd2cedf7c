//! Starting a worker for each step that the plan admits, and taking in how it fared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_lifecycle::{Action, Next, Remedy, Step};
use grid_model::{Bead, BeadId, Code, Job, Problem, time};
use grid_records::pauses::{Pause, PauseStarts};
use grid_steps::notify;
use jiff::Timestamp;

use crate::context::{Context, Until};
use crate::periodic::PeriodicTasks;
use crate::plan::{Need, Phase, Verdict};
use crate::summary::Summary;
use crate::survey::Survey;
use crate::worker::Worker;

/// A slot that a script's agent frees sends no message, so the slots are counted this often.
const SLOT_PAUSE: Duration = Duration::from_millis(500);

struct Running {
    /// What the worker was started for.
    need: Need,
    phase: Phase,
}

/// With `--once`, each bead has one turn, and none has any once the backlog has been planned.
#[derive(Default)]
struct SinglePass {
    started: HashSet<BeadId>,
    is_over: bool,
}

/// What is to come, as far as the loop and its periodic tasks need to know.
#[derive(Default)]
pub(crate) struct Outlook {
    /// Whether a worker runs, or a bead waits for a time or a slot.
    pub(crate) is_busy: bool,
    /// Whether a worker may be about to end a claim.
    pub(crate) may_free_beads: bool,
    pub(crate) has_room: bool,
    pub(crate) awaits_merge: bool,
    /// Whether each claimed bead is in review or held.
    pub(crate) awaits_only_people: bool,
    /// The heads of the branches in review, if a slot is idle and no restack is about to move one.
    pub(crate) heads_to_rehearse: Option<Vec<String>>,
    pub(crate) due: Option<Instant>,
}

pub(crate) struct Workers<'a> {
    context: &'a Context<'a>,
    running: BTreeMap<BeadId, Running>,
    pub(crate) survey: Survey,
    summary: Summary,
    /// What kept beads waiting at the latest look, and should show in the exit status.
    pub(crate) obstacle: Option<Problem>,
    /// Until when beads are left alone whose failure no record has.
    passed_over: HashMap<BeadId, Instant>,
    single_pass: SinglePass,
    pause_starts: PauseStarts,
    /// What has been said of the obstacles that still hold.
    said: HashSet<String>,
}

impl<'a> Workers<'a> {
    pub(crate) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            running: BTreeMap::new(),
            survey: Survey::default(),
            summary: Summary::default(),
            obstacle: None,
            passed_over: HashMap::new(),
            single_pass: SinglePass::default(),
            pause_starts: PauseStarts::default(),
            said: HashSet::new(),
        }
    }

    pub(crate) fn beads_in(&self, phases: &[Phase]) -> Vec<&str> {
        let chosen = self.running.iter().filter(|(_, worker)| phases.contains(&worker.phase));
        chosen.map(|(bead, _)| bead.as_str()).collect()
    }

    /// Sums the run up. A bead may have come to rest a moment before its worker could say so.
    pub(crate) fn conclude(&mut self) {
        for (bead, worker) in &self.running {
            if worker.phase == Phase::Landing {
                self.summary.include(bead);
            }
        }
        self.summary.conclude(self.context);
    }

    pub(crate) fn enter(&mut self, bead: &BeadId, phase: Phase) {
        if let Some(worker) = self.running.get_mut(bead) {
            worker.phase = phase;
        }
    }

    /// Plans, and starts the workers that the plan admits.
    pub(crate) fn spawn_due<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        periodic: &mut PeriodicTasks,
    ) -> Outlook {
        let mut outlook = Outlook::default();
        self.obstacle = None;
        let planned = self.plan(periodic, &mut outlook).unwrap_or_else(|error| {
            self.note_obstacle(format!("{error:#}"), Problem::of(&error));
            Vec::new()
        });
        for need in planned {
            let ready = periodic.backlog.beads.extract_if(.., |one| one.id == need.bead).next();
            let job = match ready {
                Some(candidate) => candidate.job(),
                None => Job::new(&Bead::named(need.bead.as_str())),
            };
            self.spawn(scope, need, job);
        }
        self.single_pass.is_over = self.context.until == Until::Once && periodic.has_read_backlog();
        outlook.is_busy |= !self.running.is_empty();
        outlook.may_free_beads =
            self.running.values().any(|worker| is_bookkeeping(&worker.need.next));
        outlook
    }

    /// The needs that may run now.
    fn plan(&mut self, periodic: &PeriodicTasks, outlook: &mut Outlook) -> Result<Vec<Need>> {
        let station = self.context.station();
        outlook.has_room = self.running.is_empty();
        self.survey.renew_if_expired(&station)?;
        outlook.awaits_merge = self.survey.awaits_merge();
        outlook.awaits_only_people = self.survey.awaits_only_people();
        self.note_unreadable();
        self.passed_over.retain(|_, until| Instant::now() < *until);

        let busy: Vec<_> = self.running.keys().collect();
        let phases: Vec<_> = self.running.values().map(|worker| worker.phase).collect();
        let retrying =
            self.running.values().filter(|worker| worker.need.next.retry.is_some()).count();
        let mut limits = self.survey.limits(&station, &busy)?;
        limits.leave_room_for(&phases, retrying, station.settings.dispatch.jobs.0);
        self.pause_starts.follow(&station, &mut limits.pauses);
        for pause in limits.pauses.iter().filter(|pause| pause.cause.holds_only_new_beads()) {
            // A bead waits this one out, even if no other is ready.
            if pause.until.is_none() && self.said.insert(pause.id()) {
                self.context.tool.say(&pause.to_string());
                notify::announce_pause(&station, pause);
            }
        }
        outlook.has_room |= limits.starts > 0;
        let pr_limit = format!("no more beads are begun while {}", Verdict::TooManyPrs);
        if limits.prs > 0 {
            self.said.remove(&pr_limit);
        }

        let mut admitted = Vec::new();
        for need in self.survey.needs(&station, &periodic.backlog.beads, &busy) {
            if !self.is_considered(&need, periodic) {
                continue;
            }
            match limits.admit(&need) {
                Verdict::Run => admitted.push(need),
                Verdict::WaitUntil(at) => {
                    // Nothing is at work on a bead that is set aside, although it is tried again.
                    let is_set_aside = need.next.action == Action::Claim && need.next.is_hopeless();
                    outlook.wait_for(
                        time::since(limits.now, at),
                        self.context.until != Until::Once && !is_set_aside,
                    );
                }
                Verdict::NoSlot | Verdict::TooManyRetries => {
                    outlook.wait_for(SLOT_PAUSE, self.context.until != Until::Once);
                }
                Verdict::TooManyPrs => drop(self.say_once(pr_limit.clone(), &pr_limit)),
                Verdict::Paused(pause) => self.note_pause(&pause, outlook),
            }
        }
        let under_way = self.running.values().map(|worker| &worker.need).chain(&admitted);
        let is_restacking = under_way.into_iter().any(|need| need.next.action == Action::Restack);
        if station.settings.stack.rehearses() && limits.starts > 0 && !is_restacking {
            outlook.heads_to_rehearse = Some(self.survey.heads_in_review());
        }
        Ok(admitted)
    }

    fn is_considered(&self, need: &Need, periodic: &PeriodicTasks) -> bool {
        let has_had_its_turn =
            self.single_pass.is_over || self.single_pass.started.contains(&need.bead);
        let is_given_up = self.context.until != Until::Interrupted && need.next.is_hopeless();
        // It may have been merged while no dispatcher ran, or have a ready bead to give way to.
        let changes_branch = need.next.action.needs_slot() || need.next.action == Action::Restack;
        let is_too_early = (changes_branch && need.awaits_merge && !periodic.has_polled())
            || (need.refusals.is_some() && !periodic.has_read_backlog());
        let is_left_alone = self.context.is_stopping() || self.passed_over.contains_key(&need.bead);
        !(has_had_its_turn || is_given_up || is_too_early || is_left_alone)
    }

    fn spawn<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>, need: Need, job: Job) {
        let context = self.context;
        let Need { bead, next, .. } = need.clone();
        if matches!(next.action.step(), Some(Step::Wait | Step::Land)) && next.retry.is_none() {
            context.say_of(&bead, "carrying on from where it stands");
        }
        if context.until == Until::Once && !is_bookkeeping(&next) {
            self.single_pass.started.insert(bead.clone());
        }
        self.running.insert(bead.clone(), Running { need, phase: Phase::of(&next.action) });
        scope.spawn(move || Worker::run(context, bead, &next, job));
    }

    /// Takes in a worker's end, and says whether other beads may be ready now. `problem` is one that
    /// the bead's record does not have.
    pub(crate) fn on_finished(
        &mut self,
        bead: &BeadId,
        job: Job,
        problem: Option<Problem>,
    ) -> bool {
        let station = self.context.station();
        let Some(Running { need, .. }) = self.running.remove(bead) else { return false };
        self.survey.renew_bead(&station, bead);
        let reported = match problem {
            Some(problem) => Err(problem),
            None => self
                .summary
                .report(self.context, &need, job.clone())
                .map_err(|error| Problem::of(&error)),
        };
        if let Err(problem) = reported {
            let wait = station.settings.dispatch.interval.0.max(SLOT_PAUSE);
            self.passed_over.insert(bead.clone(), Instant::now() + wait);
            // A claim is refused if the backlog is older than what the claim has just read.
            if Remedy::for_problem(&problem) != Remedy::Nothing {
                self.summary.report_problem(self.context, bead, job, problem);
            }
            return false;
        }
        match self.survey.beads.get(bead) {
            Some(Ok(entry)) if entry.record.claim.is_some() => {
                station.settings.stack.is_on() && entry.record.is_in_review()
            }
            _ => true,
        }
    }

    fn note_unreadable(&mut self) {
        let mut unreadable = Vec::new();
        for (bead, entry) in &self.survey.beads {
            if let Err(problem) = entry {
                unreadable.push((format!("{bead} is left alone: {problem}"), problem.clone()));
            }
        }
        for (words, problem) in unreadable {
            self.note_obstacle(words, problem);
        }
    }

    fn note_obstacle(&mut self, words: String, problem: Problem) {
        self.say_once(words.clone(), &words);
        self.obstacle = Some(problem);
    }

    /// Only a dispatcher that runs until it is interrupted waits for a pause to end.
    fn note_pause(&mut self, pause: &Pause, outlook: &mut Outlook) {
        if self.say_once(pause.id(), &pause.to_string()) {
            notify::announce_pause(&self.context.station(), pause);
        }
        let hint = "without --drain or --once, the dispatcher waits and goes on";
        self.obstacle = Some(Code::Paused.error(pause.to_string()).hint(hint));
        if let Some(until) = pause.until {
            outlook.wait_for(time::since(Timestamp::now(), until), false);
        }
    }

    fn say_once(&mut self, key: String, words: &str) -> bool {
        let is_new = self.said.insert(key);
        if is_new {
            self.context.tool.say(words);
        }
        is_new
    }
}

/// Whether the step only follows what has happened elsewhere, such as a merge, for the first time.
fn is_bookkeeping(next: &Next) -> bool {
    next.retry.is_none()
        && matches!(next.action.step(), Some(Step::Session | Step::Release | Step::Reap))
}

impl Outlook {
    fn wait_for(&mut self, wait: Duration, keeps_busy: bool) {
        self.is_busy |= keeps_busy;
        self.due = self.due.into_iter().chain(Instant::now().checked_add(wait)).min();
    }
}
