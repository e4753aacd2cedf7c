//! What the loop does again and again: ticking, reading pull requests, issues and the backlog,
//! rehearsing and notifying.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::rehearsal::Rehearsal;
use grid_model::report::word;
use grid_model::{Code, Problem, time};
use grid_steps::{Preflight, Tick, notify};

use crate::backlog::{self, Backlog};
use crate::context::{Context, Message, Until};
use crate::issues::{self, Followed};
use crate::rehearsals::Rehearsals;
use crate::workers::Outlook;

/// Checks and reviews follow soon after a push, so polls start this close and then thin out.
const FIRST_POLL: Duration = Duration::from_secs(2);
/// For this long at most, a dispatcher that has nothing to watch skips its ticks.
const LONGEST_REST: Duration = Duration::from_secs(90);
const KEEP_INTERVAL: Duration = Duration::from_secs(600);
const KEEP_PATIENCE: Duration = Duration::from_secs(20);

/// A task that never runs twice at once, so that a program which hangs gathers no calls.
struct PeriodicTask {
    due: Instant,
    is_running: bool,
    /// Whether nothing has happened since it last began.
    is_current: bool,
    /// Whether it should not wait until it is due.
    is_urgent: bool,
    is_wanted: bool,
    has_run: bool,
}

impl PeriodicTask {
    fn new() -> Self {
        let due = Instant::now();
        Self {
            due,
            is_running: false,
            is_current: false,
            is_urgent: false,
            is_wanted: true,
            has_run: false,
        }
    }

    /// Says whether the task begins now.
    fn begin_if_due(&mut self, is_wanted: bool) -> bool {
        self.is_wanted = is_wanted;
        if !is_wanted || self.is_running || (!self.is_urgent && self.due > Instant::now()) {
            return false;
        }
        self.is_running = true;
        self.is_current = true;
        self.is_urgent = false;
        true
    }

    fn end(&mut self, pause: Duration) {
        self.is_running = false;
        self.has_run = true;
        self.due = Instant::now() + pause;
    }
}

pub(crate) struct PeriodicTasks<'a> {
    context: &'a Context<'a>,
    preflight: Arc<Preflight>,
    tick: PeriodicTask,
    poll: PeriodicTask,
    read: PeriodicTask,
    issues: PeriodicTask,
    /// Keeps a look at the backlog, for a status that finds the ledger hanging.
    keep: PeriodicTask,
    rehearsals: Rehearsals,
    is_notifying: bool,
    is_outbox_stuck: bool,
    pub(crate) backlog: Backlog,
    /// Why the backlog is read no more.
    pub(crate) backlog_failure: Option<Problem>,
    /// Why the latest poll left a pull request unread.
    pub(crate) poll_failure: Option<Problem>,
    failed_reads: u32,
    quiet_polls: u32,
    asked_ledger_at: Option<Instant>,
    /// Whether the latest tick found no agent at work, and did all that it had to.
    was_tick_quiet: bool,
    /// What each task last had to say, so that it is said only when it changes.
    remarks: HashMap<&'static str, String>,
}

impl<'a> PeriodicTasks<'a> {
    pub(crate) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            preflight: Arc::default(),
            tick: PeriodicTask::new(),
            poll: PeriodicTask::new(),
            read: PeriodicTask::new(),
            issues: PeriodicTask::new(),
            keep: PeriodicTask { due: Instant::now() + KEEP_INTERVAL, ..PeriodicTask::new() },
            rehearsals: Rehearsals::default(),
            is_notifying: false,
            is_outbox_stuck: false,
            backlog: Backlog::default(),
            backlog_failure: None,
            poll_failure: None,
            failed_reads: 0,
            quiet_polls: 0,
            asked_ledger_at: None,
            was_tick_quiet: false,
            remarks: HashMap::new(),
        }
    }

    pub(crate) fn has_read_backlog(&self) -> bool {
        self.read.has_run
    }

    pub(crate) fn has_polled(&self) -> bool {
        self.poll.has_run
    }

    /// Whether each task has been done since anything last happened.
    pub(crate) fn are_up_to_date(&self) -> bool {
        let is_done =
            |task: &PeriodicTask| !task.is_running && (task.is_current || !task.is_wanted);
        !self.is_notifying
            && !self.rehearsals.is_running
            && is_done(&self.tick)
            && is_done(&self.poll)
            && is_done(&self.read)
            && is_done(&self.issues)
    }

    pub(crate) fn follow_settings(&mut self) {
        let mut remark = String::new();
        match self.context.reload_settings() {
            Ok(false) => {}
            Ok(true) => {
                self.context.tool.say("the settings have changed");
                self.preflight = Arc::default();
                self.note_change(true);
            }
            Err(error) => {
                remark = format!("{}; going on with the last good settings", Problem::of(&error));
            }
        }
        self.remark("settings", &remark);
    }

    /// Starts what is due, and says when more will be.
    pub(crate) fn start_due<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        outlook: &Outlook,
    ) -> Option<Instant> {
        let context = self.context;
        let station = context.station();
        // A loop that is about to end takes a last look.
        if !outlook.is_busy && context.until != Until::Interrupted {
            self.tick.is_urgent |= !self.tick.is_current;
            self.poll.is_urgent |= !self.poll.is_current;
            self.read.is_urgent |= !self.read.is_current && self.failed_reads == 0;
        }
        self.start_tick_if_due(scope, outlook);
        let is_single_pass = context.until == Until::Once;
        if !outlook.awaits_merge && !self.poll.is_running {
            self.poll.end(self.poll_pause());
        }
        if self.poll.begin_if_due(outlook.awaits_merge && !(is_single_pass && self.poll.has_run)) {
            scope.spawn(|| context.send(Message::Polled(backlog::poll(&context.station()))));
        }
        let follows_issues = station.settings.plan.label.is_some();
        if self.issues.begin_if_due(follows_issues && !(is_single_pass && self.issues.has_run)) {
            scope.spawn(|| {
                context.send(Message::IssuesFollowed(issues::follow(&context.station())));
            });
        }
        if self.keep.begin_if_due(context.until == Until::Interrupted) {
            scope.spawn(|| {
                grid_records::backlog::look_within(&context.station(), KEEP_PATIENCE);
                context.send(Message::BacklogKept);
            });
        }
        if self.read.begin_if_due(self.wants_backlog(outlook)) {
            let preflight = self.preflight.clone();
            scope.spawn(move || {
                context.send(Message::BacklogRead(Backlog::read(&context.station(), &preflight)));
            });
        }
        // A bead that is about to be found ready has the first call on an idle slot.
        if self.poll.has_run && !self.read.is_running {
            self.rehearsals.start_if_due(scope, context, outlook.heads_to_rehearse.as_ref());
        }
        if !self.is_notifying && !self.is_outbox_stuck && notify::is_pending(&station) {
            self.is_notifying = true;
            scope.spawn(move || context.send(Message::Notified(notify::deliver(&station))));
        }
        let tasks = [&self.tick, &self.poll, &self.read, &self.issues, &self.keep].into_iter();
        tasks.filter(|task| task.is_wanted && !task.is_running).map(|task| task.due).min()
    }

    fn start_tick_if_due<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>, outlook: &Outlook) {
        let context = self.context;
        let settings = &context.station().settings;
        // Reading the ledger costs, but so does an agent whose bead a person has closed.
        let mut pause = settings.recovery.heal_grace.0;
        if outlook.is_busy {
            pause = pause.min(settings.dispatch.interval.0);
        }
        let asks_ledger = self.asked_ledger_at.is_none_or(|at| at.elapsed() >= pause);
        // A person's start of an agent, or answer at a gate, wakes the dispatcher and ends its rest.
        let is_at_rest = self.was_tick_quiet
            && self.tick.is_current
            && outlook.awaits_only_people
            && !outlook.is_busy
            && self.tick.due.elapsed() < LONGEST_REST;
        if !self.tick.begin_if_due(asks_ledger || !is_at_rest) {
            return;
        }
        if asks_ledger {
            self.asked_ledger_at = Some(Instant::now());
        }
        scope.spawn(move || {
            context.send(Message::Ticked(grid_steps::tick(&context.station(), asks_ledger)));
        });
    }

    fn wants_backlog(&self, outlook: &Outlook) -> bool {
        // An issue may have been closed while no dispatcher ran.
        if self.backlog_failure.is_some() || (self.issues.is_wanted && !self.issues.has_run) {
            return false;
        }
        if self.context.until == Until::Once {
            // The one pass should see the beads that a release or a merge has made ready.
            return !self.read.has_run
                && self.tick.has_run
                && self.poll.has_run
                && !outlook.may_free_beads;
        }
        outlook.has_room || !self.read.has_run || !self.backlog.beads.is_empty()
    }

    fn poll_pause(&self) -> Duration {
        time::doubling(FIRST_POLL, self.quiet_polls)
            .min(self.context.station().settings.review.poll.0)
    }

    /// Something has happened. `may_free_beads` says that it may have made a bead ready.
    pub(crate) fn note_change(&mut self, may_free_beads: bool) {
        for task in [&mut self.tick, &mut self.poll, &mut self.read] {
            task.is_current = false;
        }
        self.read.is_urgent |= may_free_beads && self.failed_reads == 0;
        // While beads land one after another, the forge is asked about them together.
        if self.backlog.beads.is_empty() {
            self.quiet_polls = 0;
        }
        self.poll.due = self.poll.due.min(Instant::now() + self.poll_pause());
    }

    pub(crate) fn on_backlog(&mut self, read: Result<Backlog>) {
        let is_first = !self.read.has_run;
        self.read.end(self.context.station().settings.dispatch.interval.0);
        match read {
            Ok(backlog) => {
                if self.is_news("read", &backlog.said) {
                    self.context.pass_on(&backlog.said);
                }
                self.backlog = backlog;
                self.failed_reads = 0;
            }
            Err(error) => self.on_failed_read(Problem::of(&error), is_first),
        }
    }

    fn on_failed_read(&mut self, problem: Problem, is_first: bool) {
        let rules = &self.context.station().settings.recovery;
        let ends_by_itself = self.context.until != Until::Interrupted;
        let was_killed = problem.code == Code::Killed;
        self.backlog = Backlog::default();
        if !was_killed || self.failed_reads == 0 {
            self.failed_reads += 1;
        }
        let has_spent_tries = ends_by_itself && self.failed_reads >= rules.tries.0;
        if !was_killed && (is_first || has_spent_tries) {
            self.backlog_failure = Some(problem);
            return;
        }
        self.remark("read", &format!("{problem}; trying again"));
        self.read.is_current = false;
        self.read.is_urgent = false;
        self.read.has_run = !is_first;
        if ends_by_itself || was_killed {
            self.read.due = Instant::now() + time::doubling(rules.retry_wait.0, self.failed_reads);
        }
    }

    pub(crate) fn on_poll(&mut self, problem: Option<Problem>) {
        self.quiet_polls += 1;
        self.poll.end(self.poll_pause());
        let mut remark = String::new();
        if let Some(problem) = &problem {
            self.poll.is_current &= problem.code != Code::Killed;
            remark = format!("a pull request cannot be read: {problem}");
        }
        self.remark("poll", &remark);
        self.poll_failure = problem.filter(|problem| problem.code != Code::ForgeRateLimited);
    }

    pub(crate) fn on_issues(&mut self, followed: Result<Followed>) {
        self.issues.end(self.context.station().settings.review.poll.0);
        match followed {
            Ok(Followed { has_changed, said }) => {
                if self.is_news("issues", &said) {
                    self.context.pass_on(&said);
                }
                if has_changed {
                    self.asked_ledger_at = None;
                    self.tick.is_urgent = true;
                    self.note_change(true);
                }
            }
            Err(error) => self.remark("issues", &format!("the issues cannot be read: {error:#}")),
        }
    }

    pub(crate) fn on_backlog_kept(&mut self) {
        self.keep.end(KEEP_INTERVAL);
    }

    pub(crate) fn on_tick(&mut self, tick: Result<Tick>) {
        self.tick.end(self.context.station().settings.dispatch.interval.0);
        self.is_outbox_stuck = false;
        self.was_tick_quiet =
            tick.as_ref().is_ok_and(|tick| !tick.has_live_attempt && tick.failures.is_empty());
        let tick = match tick {
            Ok(tick) => tick,
            Err(error) => return self.remark("tick", &format!("{error:#}")),
        };
        for line in &tick.news {
            self.context.tool.say(line);
        }
        let mut failures = String::new();
        for (obligation, problem) in &tick.failures {
            failures += &format!("the obligation {} failed: {problem}\n", word(obligation));
        }
        self.remark("tick", &failures);
        if tick.may_have_freed_beads() {
            self.read.is_current = false;
            self.read.is_urgent = true;
        }
    }

    pub(crate) fn on_rehearsal(&mut self, result: Result<Vec<Rehearsal>>) {
        let words = self.rehearsals.on_finished(result);
        self.remark("rehearsal", &words);
    }

    pub(crate) fn on_notified(&mut self, failures: &[String]) {
        self.is_notifying = false;
        for failure in failures {
            self.remark("notify", failure);
        }
        // What is left is another process's to deliver, or cannot be. It waits for the next tick.
        self.is_outbox_stuck = notify::is_pending(&self.context.station());
    }

    fn remark(&mut self, task: &'static str, words: &str) {
        if self.is_news(task, words) {
            for line in words.lines() {
                self.context.tool.say(line);
            }
        }
    }

    fn is_news(&mut self, task: &'static str, words: &str) -> bool {
        self.remarks.insert(task, words.into()).as_deref() != Some(words)
    }
}
