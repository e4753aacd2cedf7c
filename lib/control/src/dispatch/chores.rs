//! What the loop does again and again: ticking, reading pull requests and the backlog, and notifying.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::{Code, Problem, time};

use super::backlog::{self, Backlog};
use super::crew::{Knowledge, Outlook};
use super::{Context, Event, Until};
use crate::{Preflight, Tick, notify};

/// Checks and reviews follow soon after a push, so polls start this close and then thin out.
const FIRST_POLL: Duration = Duration::from_secs(2);

/// One that is never run twice at once, so that a program which hangs gathers no calls.
struct Chore {
    due: Instant,
    is_running: bool,
    /// Whether something has happened since it last began.
    is_stale: bool,
    /// Whether it should not wait until it is due.
    is_urgent: bool,
    is_wanted: bool,
    has_run: bool,
}

impl Chore {
    fn new() -> Self {
        Self {
            due: Instant::now(),
            is_running: false,
            is_stale: true,
            is_urgent: false,
            is_wanted: true,
            has_run: false,
        }
    }

    fn begins(&mut self, is_wanted: bool) -> bool {
        self.is_wanted = is_wanted;
        let begins =
            is_wanted && !self.is_running && (self.is_urgent || self.due <= Instant::now());
        if begins {
            (self.is_running, self.is_stale, self.is_urgent) = (true, false, false);
        }
        begins
    }

    fn ends(&mut self, pause: Duration) {
        (self.is_running, self.has_run, self.due) = (false, true, Instant::now() + pause);
    }

    fn is_done(&self) -> bool {
        !(self.is_running || self.is_stale && self.is_wanted)
    }
}

pub(super) struct Chores<'a> {
    context: &'a Context<'a>,
    preflight: Arc<Preflight>,
    ticking: Chore,
    polling: Chore,
    reading: Chore,
    is_notifying: bool,
    is_outbox_stuck: bool,
    pub(super) backlog: Backlog,
    /// Why the backlog is read no more.
    pub(super) halt: Option<Problem>,
    /// Why the latest poll left a pull request unread.
    pub(super) unread: Option<Problem>,
    failed_readings: u32,
    quiet_polls: u32,
    asked_ledger: Option<Instant>,
    /// What each chore last had to say, so that it is passed on once.
    remarks: HashMap<&'static str, String>,
}

impl<'a> Chores<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            preflight: Arc::default(),
            ticking: Chore::new(),
            polling: Chore::new(),
            reading: Chore::new(),
            is_notifying: false,
            is_outbox_stuck: false,
            backlog: Backlog::default(),
            halt: None,
            unread: None,
            failed_readings: 0,
            quiet_polls: 0,
            asked_ledger: None,
            remarks: HashMap::new(),
        }
    }

    pub(super) fn knowledge(&self) -> Knowledge {
        Knowledge { has_backlog: self.reading.has_run, has_prs: self.polling.has_run }
    }

    pub(super) fn follow_settings(&mut self) {
        let reloaded = self.context.reload();
        let problem = reloaded.as_ref().err().map(Problem::of);
        let words =
            problem.map(|problem| format!("{problem}; going on with the last good settings"));
        self.remark("settings", words.unwrap_or_default());
        if reloaded.unwrap_or(false) {
            self.context.audience.say("the settings have changed");
            self.preflight = Arc::default();
            self.note_change(true);
        }
    }

    /// Starts what is due, and says when more will be.
    pub(super) fn start<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        outlook: &Outlook,
    ) -> Option<Instant> {
        let (context @ Context { until, events, .. }, station) =
            (self.context, self.context.station());
        // A loop that is about to end takes a last look.
        if !outlook.is_busy && *until != Until::Interrupted {
            self.ticking.is_urgent |= self.ticking.is_stale;
            self.polling.is_urgent |= self.polling.is_stale;
            self.reading.is_urgent |= self.reading.is_stale && self.failed_readings == 0;
        }
        if self.ticking.begins(true) {
            // A session that is closed from outside has a grace anyway, and reads cost.
            let asks_ledger = self
                .asked_ledger
                .is_none_or(|at| at.elapsed() >= station.settings.recovery.heal_grace.0);
            self.asked_ledger = if asks_ledger { Some(Instant::now()) } else { self.asked_ledger };
            scope.spawn(move || {
                events.send(Event::Ticked(crate::tick(&context.station(), asks_ledger))).is_ok()
            });
        }
        let is_once = *until == Until::Once;
        if !outlook.awaits_merge && !self.polling.is_running {
            self.polling.ends(self.poll_pause());
        }
        if self.polling.begins(outlook.awaits_merge && !(is_once && self.polling.has_run)) {
            scope.spawn(move || {
                events.send(Event::Polled(backlog::poll(&context.station()))).is_ok()
            });
        }
        // The one pass should see the beads that a release or a merge has made ready.
        let is_early =
            is_once && (!self.ticking.has_run || !self.polling.has_run || outlook.is_tidying);
        let is_over = self.halt.is_some() || is_once && self.reading.has_run;
        let has_use = outlook.has_room || !self.reading.has_run || !self.backlog.beads.is_empty();
        if self.reading.begins(has_use && !is_early && !is_over) {
            let preflight = self.preflight.clone();
            scope.spawn(move || {
                events
                    .send(Event::Read(backlog::read(&context.station(), Some(&preflight))))
                    .is_ok()
            });
        }
        if !self.is_notifying
            && station.settings.notify.command.is_some()
            && notify::is_pending(&station)
            && !self.is_outbox_stuck
        {
            self.is_notifying = true;
            scope.spawn(move || events.send(Event::Notified(notify::deliver(&station))).is_ok());
        }
        let waiting = [&self.ticking, &self.polling, &self.reading]
            .into_iter()
            .filter(|chore| chore.is_wanted && !chore.is_running);
        waiting.map(|chore| chore.due).min()
    }

    /// Whether each has been done since anything last happened.
    pub(super) fn are_done(&self) -> bool {
        !self.is_notifying
            && [&self.ticking, &self.polling, &self.reading].iter().all(|chore| chore.is_done())
    }

    fn poll_pause(&self) -> Duration {
        time::doubling(FIRST_POLL, self.quiet_polls)
            .min(self.context.station().settings.review.poll.0)
    }

    /// Something has happened. `frees_beads` says that it may have made a bead ready.
    pub(super) fn note_change(&mut self, frees_beads: bool) {
        (self.ticking.is_stale, self.polling.is_stale, self.reading.is_stale) = (true, true, true);
        self.reading.is_urgent |= frees_beads && self.failed_readings == 0;
        // While beads land one after another, the forge is asked about them together.
        self.quiet_polls = if self.backlog.beads.is_empty() { 0 } else { self.quiet_polls };
        self.polling.due = self.polling.due.min(Instant::now() + self.poll_pause());
    }

    pub(super) fn note_read(&mut self, read: Result<Backlog>) {
        let station = self.context.station();
        let (settings, until, is_first) =
            (&station.settings, self.context.until, !self.reading.has_run);
        self.reading.ends(settings.dispatch.interval.0);
        let problem = match read {
            Ok(backlog) => {
                self.remark("read", backlog.remarks.clone());
                (self.backlog, self.failed_readings) = (backlog, 0);
                return;
            }
            Err(error) => Problem::of(&error),
        };
        let was_killed = problem.code == Code::Killed;
        (self.backlog, self.failed_readings) =
            (Backlog::default(), (self.failed_readings + u32::from(!was_killed)).max(1));
        let is_hopeless =
            until != Until::Interrupted && self.failed_readings >= settings.recovery.tries.0;
        if !was_killed && (is_first || is_hopeless) {
            self.halt = Some(problem);
            return;
        }
        self.remark("read", format!("{problem}; trying again"));
        (self.reading.is_stale, self.reading.is_urgent, self.reading.has_run) =
            (true, false, !is_first);
        if until != Until::Interrupted || was_killed {
            self.reading.due = Instant::now()
                + time::doubling(settings.recovery.retry_wait.0, self.failed_readings);
        }
    }

    pub(super) fn note_poll(&mut self, problem: Option<Problem>) {
        self.quiet_polls += 1;
        self.polling.ends(self.poll_pause());
        self.polling.is_stale |=
            problem.as_ref().is_some_and(|problem| problem.code == Code::Killed);
        self.remark(
            "poll",
            problem
                .as_ref()
                .map(|problem| format!("a pull request cannot be read: {problem}"))
                .unwrap_or_default(),
        );
        self.unread = problem.filter(|problem| problem.code != Code::ForgeRateLimited);
    }

    pub(super) fn note_tick(&mut self, tick: Result<Tick>) {
        self.ticking.ends(self.context.station().settings.dispatch.interval.0);
        self.is_outbox_stuck = false;
        let tick = match tick {
            Ok(tick) => tick,
            Err(error) => return self.remark("tick", format!("{error:#}")),
        };
        tick.news.iter().for_each(|line| self.context.audience.say(line));
        let failures = tick
            .failures
            .iter()
            .map(|(name, problem)| format!("the obligation {name} failed: {problem}\n"));
        self.remark("tick", failures.collect());
        if tick.changed["leases"] + tick.changed["closed"] > 0 {
            (self.reading.is_stale, self.reading.is_urgent) = (true, true);
        }
    }

    pub(super) fn note_notified(&mut self, failures: Vec<String>) {
        self.is_notifying = false;
        failures.into_iter().for_each(|failure| self.remark("notify", failure));
        // What is left is another process's to deliver, or cannot be. It waits for the next tick.
        self.is_outbox_stuck = notify::is_pending(&self.context.station());
    }

    fn remark(&mut self, chore: &'static str, words: String) {
        if self.remarks.get(chore) != Some(&words) {
            words.lines().for_each(|line| self.context.audience.say(line));
            self.remarks.insert(chore, words);
        }
    }
}
