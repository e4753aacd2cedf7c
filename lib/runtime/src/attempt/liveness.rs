//! Whether an attempt's processes run, and recording its exit once its supervisor has gone.

use std::io;
use std::time::Duration;

use anyhow::Result;
use grid_model::report::{EndedBy, Exit, Liveness};
use grid_sys::process::{self, Identity, Mark};
use grid_sys::{Lock, store};

use super::batch_job::{BatchJob, BatchJobState};
use super::files::Attempt;
use super::layout::EXIT;

impl Attempt {
    pub fn liveness(&self) -> Result<Liveness> {
        if let Some(job) = BatchJob::of(self) {
            use BatchJobState::{
                Ending, Orphaned, Over, Queued, Running, Stranded, Suspended, Unknown,
            };
            return Ok(match job.state()? {
                Queued(_) => Liveness::Queued,
                Running | Suspended | Ending => Liveness::Running,
                Orphaned => Liveness::Orphaned,
                Stranded | Unknown(_) => Liveness::Unverifiable,
                Over => Liveness::Ended,
            });
        }
        let is_supervised = self.is_supervised()?;
        // An exit is recorded only when every process is known to be gone.
        Ok(if self.exit()?.is_some() {
            Liveness::Ended
        } else if is_supervised {
            Liveness::Running
        } else if self.has_survivors()? {
            Liveness::Orphaned
        } else {
            Liveness::Ended
        })
    }

    /// Whether a supervisor is there to answer requests. It answers all that it can before it goes.
    /// The supervisor of a job that is still queued counts.
    pub fn has_owner(&self) -> Result<bool> {
        if self.is_supervised()? {
            return Ok(true);
        }
        let Some(job) = BatchJob::of(self) else { return Ok(false) };
        // The job may have started between the two looks.
        Ok(job.is_yet_to_start()? || self.is_supervised()?)
    }

    /// The processes on this host that are provably this attempt's.
    pub(crate) fn survivors(&self) -> Result<Vec<Identity>> {
        let token = self.token()?;
        if token.is_empty() || self.is_copy() || self.is_batch_job() {
            return Ok(Vec::new());
        }
        Ok(Mark::local(token, self.started().and_then(|started| started.agent)).processes()?)
    }

    fn has_survivors(&self) -> Result<bool> {
        // Looking at the agent first spares reading the whole process table.
        if let Some(agent) = self.started().and_then(|started| started.agent)
            && !self.is_copy()
            && agent.is_alive()?
        {
            return Ok(true);
        }
        Ok(!self.survivors()?.is_empty())
    }

    /// Ends the processes that have outlived the supervisor.
    pub fn end_survivors(&self) -> io::Result<Option<EndedBy>> {
        process::end(|| self.survivors().map_err(io::Error::other), self.plan.limits.stop_grace)
    }

    /// The exit of an attempt whose supervisor has gone. If the supervisor recorded none, whatever
    /// is left is ended, and the exit is inferred.
    pub fn conclude(&self) -> Result<Exit> {
        if let Some(exit) = self.exit()? {
            return Ok(exit);
        }
        if let Some(job) = BatchJob::of(self) {
            job.record_exit()?;
        } else {
            Lock::await_release(&self.lock_path())?;
            self.ensure_numbered()?;
            if self.exit()?.is_none() {
                let ended_by = self.end_survivors()?;
                store::create(&self.dir.join(EXIT), &self.infer_exit(ended_by)?)?;
            }
        }
        Ok(self.exit()?.unwrap_or_default())
    }
}

/// Ends these very processes, and not their descendants.
pub(crate) fn end_processes(processes: &[Identity], grace: Duration) -> io::Result<()> {
    let may_be_alive = |process: &&Identity| process.is_alive().unwrap_or(true);
    process::end(|| Ok(processes.iter().filter(may_be_alive).cloned().collect()), grace)?;
    Ok(())
}
