//! What the loop and its threads share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, PoisonError, RwLock};

use anyhow::Result;
use grid_cli::Tool;
use grid_model::rehearsal::Rehearsal;
use grid_model::{BeadId, Job, Problem};
use grid_station::Station;
use grid_steps::Tick;

use crate::backlog::Backlog;
use crate::plan::Phase;

/// When the dispatcher ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    /// When the beads of one pass have ended.
    Once,
    /// When nothing runs and nothing can start.
    Drained,
    Interrupted,
}

/// What a thread tells the loop.
pub(crate) enum Message {
    PhaseEntered(BeadId, Phase),
    /// With the job as its last step left it, and any problem that the bead's record does not have.
    WorkerEnded(BeadId, Job, Option<Problem>),
    BacklogRead(Result<Backlog>),
    /// With the first reason why a pull request could not be read.
    Polled(Option<Problem>),
    IssuesFollowed(Result<crate::issues::Followed>),
    BacklogKept,
    Rehearsed(Result<Vec<Rehearsal>>),
    Ticked(Result<Tick>),
    /// With what went wrong in running the notify command.
    Notified(Vec<String>),
    Wakeup,
    Signal(i32),
}

pub(crate) struct Context<'a> {
    pub(crate) tool: &'a Tool,
    /// It is replaced when the settings change.
    pub(crate) station: RwLock<Arc<Station>>,
    /// How this dispatcher describes itself in its claims.
    pub(crate) name: String,
    pub(crate) until: Until,
    pub(crate) prints_jobs: bool,
    pub(crate) messages: Sender<Message>,
    pub(crate) has_had_signal: Arc<AtomicBool>,
}

impl Context<'_> {
    pub(crate) fn station(&self) -> Arc<Station> {
        self.station.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the settings again, and says whether they have changed.
    pub(crate) fn reload_settings(&self) -> Result<bool> {
        let Some(station) = self.station().reloaded()? else { return Ok(false) };
        *self.station.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(station);
        Ok(true)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.has_had_signal.load(Ordering::SeqCst)
    }

    pub(crate) fn send(&self, message: Message) {
        // The loop outlives all of its threads.
        let _ = self.messages.send(message);
    }

    pub(crate) fn say_of(&self, bead: &BeadId, words: &str) {
        self.tool.say(&format!("{bead}: {words}"));
    }

    /// Passes on what a step said to people.
    pub(crate) fn pass_on(&self, said: &str) {
        for line in said.lines() {
            self.tool.say_plainly(line);
        }
    }
}
