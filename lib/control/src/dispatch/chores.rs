//! What the loop does again and again: reading the backlog, and ticking.

use std::collections::HashMap;
use std::thread::Scope;
use std::time::Instant;

use anyhow::Result;
use grid_core::{Code, Problem, clock};

use super::backlog::{self, Backlog};
use super::{Context, Event, Until};
use crate::Tick;

/// One that is never run twice at once, so that a program which hangs gathers no calls.
struct Chore {
    due: Instant,
    is_running: bool,
    /// Whether something has happened since it last began.
    is_stale: bool,
    /// Whether it should not wait until it is due.
    is_urgent: bool,
}

impl Chore {
    fn new() -> Self {
        Self { due: Instant::now(), is_running: false, is_stale: true, is_urgent: false }
    }

    fn begins(&mut self) -> bool {
        let begins = !self.is_running && (self.is_urgent || self.due <= Instant::now());
        if begins {
            (self.is_running, self.is_stale, self.is_urgent) = (true, false, false);
        }
        begins
    }
}

pub(super) struct Chores<'a> {
    context: &'a Context<'a>,
    pub(super) backlog: Backlog,
    /// Whether the first reading is over, one way or the other.
    pub(super) is_read: bool,
    /// Why the backlog is read no more.
    pub(super) halt: Option<Problem>,
    reading: Chore,
    /// Whether a reading is to come at all.
    wants_reading: bool,
    failed_readings: u32,
    ticking: Chore,
    has_ticked: bool,
    asked_ledger: Option<Instant>,
    /// What each chore last had to say, so that it is passed on once.
    remarks: HashMap<&'static str, String>,
}

impl<'a> Chores<'a> {
    pub(super) fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            backlog: Backlog::default(),
            is_read: false,
            halt: None,
            reading: Chore::new(),
            wants_reading: true,
            failed_readings: 0,
            ticking: Chore::new(),
            has_ticked: false,
            asked_ledger: None,
            remarks: HashMap::new(),
        }
    }

    /// Starts what is due, and says when more will be.
    pub(super) fn start<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        has_room: bool,
        is_quiet: bool,
    ) -> Option<Instant> {
        let context = self.context;
        // A loop that is about to end takes a last look.
        if is_quiet && context.until != Until::Interrupted {
            self.ticking.is_urgent |= self.ticking.is_stale;
            self.reading.is_urgent |= self.reading.is_stale && self.failed_readings == 0;
        }
        if self.ticking.begins() {
            // A session that is closed from outside has a grace anyway, and reads cost.
            let grace = context.station.settings.recovery.heal_grace.0;
            let asks_ledger = self.asked_ledger.is_none_or(|at| at.elapsed() >= grace);
            self.asked_ledger = if asks_ledger { Some(Instant::now()) } else { self.asked_ledger };
            scope.spawn(move || {
                context
                    .events
                    .send(Event::Ticked(crate::tick(context.station, asks_ledger)))
                    .is_ok()
            });
        }
        let is_over = self.halt.is_some() || context.until == Until::Once && self.is_read;
        // One pass should see the beads that the first tick gives back.
        let is_early = context.until == Until::Once && !self.has_ticked;
        self.wants_reading =
            !is_over && (has_room || !self.is_read || !self.backlog.beads.is_empty() && !is_quiet);
        if self.wants_reading && !is_early && self.reading.begins() {
            scope.spawn(move || {
                context
                    .events
                    .send(Event::Read(backlog::read(context.station, &context.preflight)))
                    .is_ok()
            });
        }
        let waiting =
            [Some(&self.ticking), Some(&self.reading).filter(|_| self.wants_reading && !is_early)];
        waiting.into_iter().flatten().filter(|chore| !chore.is_running).map(|chore| chore.due).min()
    }

    /// Whether both have been done since anything last happened.
    pub(super) fn are_done(&self) -> bool {
        let is_done = |chore: &Chore| !chore.is_running && !chore.is_stale;
        is_done(&self.ticking)
            && !self.reading.is_running
            && (is_done(&self.reading) || !self.wants_reading)
    }

    /// Something has happened. `frees_beads` says that it may have made a bead ready.
    pub(super) fn note_change(&mut self, frees_beads: bool) {
        (self.ticking.is_stale, self.reading.is_stale) = (true, true);
        self.reading.is_urgent |= frees_beads && self.failed_readings == 0;
    }

    pub(super) fn note_read(&mut self, read: Result<Backlog>) {
        let (settings, until) = (&self.context.station.settings, self.context.until);
        (self.reading.is_running, self.reading.due) =
            (false, Instant::now() + settings.dispatch.interval.0);
        match read.map_err(|error| Problem::of(&error)) {
            Ok(backlog) => {
                self.remark("read", backlog.remarks.clone());
                (self.backlog, self.is_read, self.failed_readings) = (backlog, true, 0);
            }
            Err(problem) => {
                let was_killed = problem.code == Code::Killed;
                self.failed_readings = (self.failed_readings + u32::from(!was_killed)).max(1);
                let is_hopeless = until != Until::Interrupted
                    && self.failed_readings >= settings.recovery.tries.0;
                self.backlog = Backlog::default();
                if !was_killed && (!self.is_read || is_hopeless) {
                    (self.halt, self.is_read) = (Some(problem), true);
                    return;
                }
                self.remark("read", format!("{problem}; trying again"));
                (self.reading.is_stale, self.reading.is_urgent) = (true, false);
                if until != Until::Interrupted || was_killed {
                    self.reading.due = Instant::now()
                        + clock::doubling(settings.recovery.retry_wait.0, self.failed_readings);
                }
            }
        }
    }

    pub(super) fn note_tick(&mut self, tick: Result<Tick>) {
        self.has_ticked = true;
        (self.ticking.is_running, self.ticking.due) =
            (false, Instant::now() + self.context.station.settings.dispatch.interval.0);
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

    fn remark(&mut self, chore: &'static str, words: String) {
        if self.remarks.get(chore) != Some(&words) {
            words.lines().for_each(|line| self.context.audience.say(line));
            self.remarks.insert(chore, words);
        }
    }
}
