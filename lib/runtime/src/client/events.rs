//! The events of `grid-spawn events`: an attempt's start, its activity and its end.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::report::{Exit, Liveness};
use grid_model::{AttemptId, BeadId};
use jiff::Timestamp;
use serde::Serialize;

use super::output::SAFETY_NET;
use crate::attempt::Attempt;
use crate::log;

/// The least time between two `output` events.
const OUTPUT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize)]
pub struct AttemptEvent {
    v: u8,
    event: AttemptEventKind,
    at: Timestamp,
    bead_id: BeadId,
    session_id: BeadId,
    attempt_id: AttemptId,
    epoch: u32,
    /// How much output there has been so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit: Option<Exit>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum AttemptEventKind {
    Queued,
    Started,
    Output,
    Exited,
    /// The supervisor has gone without recording an exit.
    Died,
}

impl Attempt {
    /// Tells of the start, of output at most once a second, and of the end.
    pub fn events(
        &self,
        follows: bool,
        mut each: impl FnMut(AttemptEvent) -> Result<()>,
    ) -> Result<()> {
        let is_queued = || self.is_batch_job() && self.started().is_none();
        if is_queued() {
            each(self.event(AttemptEventKind::Queued, self.plan.began.at))?;
            while follows && is_queued() && self.has_owner()? {
                thread::sleep(SAFETY_NET);
            }
        }
        if !is_queued() {
            each(self.event(AttemptEventKind::Started, self.started_at()))?;
        }
        let mut told_bytes = 0;
        let mut told_at = None::<Instant>;
        if follows {
            self.while_running(|| {
                if told_at.is_some_and(|at| at.elapsed() < OUTPUT_INTERVAL) {
                    thread::sleep(SAFETY_NET / 10);
                } else if let Some(event) = self.output_event(&mut told_bytes)? {
                    told_at = Some(Instant::now());
                    each(event)?;
                }
                Ok(())
            })?;
        }
        if let Some(event) = self.output_event(&mut told_bytes)? {
            each(event)?;
        }
        // A batch job ends some time after its supervisor: its keeper and Slurm come after that.
        loop {
            if let Some(event) = self.end_event()? {
                return each(event);
            }
            if !follows {
                return Ok(());
            }
            thread::sleep(SAFETY_NET);
        }
    }

    fn event(&self, event: AttemptEventKind, at: Timestamp) -> AttemptEvent {
        AttemptEvent {
            v: 1,
            event,
            at,
            bead_id: self.bead().clone(),
            session_id: self.session().clone(),
            attempt_id: self.id(),
            epoch: self.epoch(),
            bytes: None,
            exit: None,
        }
    }

    /// An event if the output has grown beyond `told_bytes`, which is then moved on.
    fn output_event(&self, told_bytes: &mut u64) -> Result<Option<AttemptEvent>> {
        let Some(extent) = log::extent(&self.dir)? else { return Ok(None) };
        if extent.bytes <= *told_bytes {
            return Ok(None);
        }
        *told_bytes = extent.bytes;
        let event = self.event(AttemptEventKind::Output, extent.last_written_at);
        Ok(Some(AttemptEvent { bytes: Some(extent.bytes), ..event }))
    }

    fn end_event(&self) -> Result<Option<AttemptEvent>> {
        match self.liveness()? {
            // Looking ends nothing: the processes that are left are for `wait` and `stop` to end.
            Liveness::Orphaned => Ok(Some(self.event(AttemptEventKind::Died, Timestamp::now()))),
            Liveness::Ended => {
                let exit = self.conclude()?;
                let kind =
                    if exit.inferred { AttemptEventKind::Died } else { AttemptEventKind::Exited };
                let event = self.event(kind, exit.ended_at.unwrap_or(self.plan.began.at));
                Ok(Some(AttemptEvent { exit: Some(exit), ..event }))
            }
            Liveness::Queued | Liveness::Running | Liveness::Unverifiable => Ok(None),
        }
    }
}
