//! Looking at an attempt's lock, processes and mailbox as they are now, without disturbing them.

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Mode;
use grid_station::Station;
use grid_sys::os::State;
use grid_sys::process::Identity;
use grid_trajectory::{Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::attempt::batch_job::BatchJob;
use crate::attempt::layout::TOKEN;
use crate::attempt::{Attempt, BatchJobState, Progress};

/// What can be seen of an attempt. A process that is not in the process table has no state.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub mode: Mode,
    pub is_locked: bool,
    pub has_exit: bool,
    /// The state of the attempt's batch job. Such an attempt has no process on this host.
    pub job: Option<BatchJobState>,
    pub supervisor: Option<State>,
    pub agent: Option<State>,
    /// All of the attempt's processes, where the two above do not tell enough.
    pub processes: Vec<State>,
    /// Whether a request can be posted with this attempt's token.
    pub has_mailbox: bool,
    pub progress: Progress,
    pub output_at: Option<Timestamp>,
    /// How many approvals wait for a person.
    pub questions: usize,
}

impl Attempt {
    pub fn probe(&self) -> Result<Probe> {
        let mut probe = Probe { mode: self.mode(), ..Probe::default() };
        let started = if self.is_batch_job() { None } else { self.started() };
        // A supervisor records the exit, lets go of the lock and ends, so this looks the other way round.
        let supervisor = match &started {
            Some(started) => started.supervisor.state()?,
            None => None,
        };
        probe.is_locked = self.is_supervised()?;
        probe.has_exit = self.exit()?.is_some();
        if probe.has_exit {
            return Ok(probe);
        }
        probe.supervisor = supervisor;
        if let Some(job) = BatchJob::of(self) {
            probe.job = Some(job.state()?);
        }
        if let Some(agent) = started.and_then(|started| started.agent) {
            probe.agent = agent.state()?;
        }
        if !probe.is_locked || probe.mode == Mode::LongLived {
            for process in self.survivors()? {
                if let Some(state) = process.state()? {
                    probe.processes.push(state);
                }
            }
        }
        let published = std::fs::read_to_string(self.session_dir().join(TOKEN)).unwrap_or_default();
        probe.has_mailbox = published.trim() == self.token()? && self.mailbox().is_open();
        probe.questions = self.mailbox().approvals()?.len();
        probe.progress = self.progress();
        probe.output_at = self.last_output_at()?;
        Ok(probe)
    }

    /// Proves that a live supervisor is this attempt's, and records that. With no supervisor, there
    /// is nothing to prove.
    pub fn adopt(&self, station: &Station) -> Result<()> {
        let Some(proof) = self.proof_of_ownership()? else { return Ok(()) };
        let trajectory = Trajectory::of(station);
        let mut entries = self.history()?;
        let subject = format!("{}:{}", self.id(), trajectory.epoch()?);
        entries.push(Entry::new(Kind::AdoptProved, subject, &self.about(), proof));
        trajectory.append_durably(&entries)?;
        Ok(())
    }

    fn proof_of_ownership(&self) -> Result<Option<Value>> {
        if let Some(job) = BatchJob::of(self) {
            // Whoever waits for a job asks Slurm again and again, so nothing is taken on trust.
            if job.state()? != BatchJobState::Running {
                return Ok(None);
            }
            return Ok(Some(
                json!({ "job_id": job.id(), "proof": "Slurm lists a job of its name" }),
            ));
        }
        let is_running = || anyhow::Ok(self.is_supervised()? && self.exit()?.is_none());
        if !is_running()? {
            return Ok(None);
        }
        if let Some(supervisor) = self.proven_supervisor()? {
            let proof = "it holds the attempt's lock, has the recorded pid and start time, and carries the token";
            return Ok(Some(json!({ "supervisor_pid": supervisor.pid, "proof": proof })));
        }
        // The supervisor may have ended just now.
        if !is_running()? {
            return Ok(None);
        }
        let session = self.session();
        let why =
            format!("the lock of {session} is held, but no supervisor with its token can be seen");
        let hint = "it may be just starting, or run in another container or as another user";
        bail!(Code::ProbeFailed.error(why).hint(hint))
    }

    /// The recorded supervisor, if it is alive and carries the attempt's token.
    fn proven_supervisor(&self) -> Result<Option<Identity>> {
        let supervisor = self.started().map(|started| started.supervisor);
        let token = self.token()?;
        Ok(supervisor.filter(|one| one.carries(&token) && one.is_alive().unwrap_or(false)))
    }

    /// Whether the attempt's batch job is kept from working, or may be, so that silence says nothing.
    pub fn is_held_up(&self) -> Result<bool> {
        let Some(job) = BatchJob::of(self) else { return Ok(false) };
        Ok(job.state()? != BatchJobState::Running)
    }
}
