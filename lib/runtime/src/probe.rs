//! Looking at an attempt's lock, processes and mailbox as they are now. Nothing is changed.

use anyhow::Result;
use grid_model::Code;
use grid_station::Station;
use grid_sys::os::State;
use grid_sys::process::Identity;
use grid_trajectory::{Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::attempt::TOKEN;
use crate::plan::Mode;
use crate::{Attempt, BatchJobState};

/// What a supervisor has heard and been given. It writes this down whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the agent has given its final result.
    pub is_finished: bool,
    /// When input was last accepted, after the prompt.
    pub input_at: Option<Timestamp>,
    pub usage: Option<grid_model::report::Usage>,
    /// Whether a live agent has answered its greeting.
    pub is_ready: bool,
    /// Whether a live agent has a prompt, or is still getting ready for one.
    pub is_in_turn: Option<bool>,
    /// Whether it does nothing but wait for its children.
    pub is_waiting: bool,
    pub agent_session: Option<String>,
    /// That conversation's file, where a hook has told.
    pub transcript: Option<std::path::PathBuf>,
}

impl grid_model::Versioned for Progress {
    const VERSION: u64 = 1;
}

/// What can be seen of an attempt. A process that is not in the table has no state.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub mode: Mode,
    pub is_locked: bool,
    pub has_exit: bool,
    /// How its batch job stands. Then it has no process that this host could look at.
    pub job: Option<BatchJobState>,
    pub supervisor: Option<State>,
    pub agent: Option<State>,
    /// All of its processes, where the two above do not tell enough.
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
        let state = |process: Option<&Identity>| {
            anyhow::Ok(process.map(Identity::state).transpose()?.flatten())
        };
        // A supervisor records the exit, lets go of the lock and ends, so this looks the other way round.
        let started = self.started().filter(|_| self.job().is_none());
        let supervisor = state(started.as_ref().map(|started| &started.supervisor))?;
        let (is_locked, has_exit) = (self.is_supervised()?, self.exit()?.is_some());
        let mut probe = Probe { mode: self.plan.mode, is_locked, has_exit, ..Probe::default() };
        if has_exit {
            return Ok(probe);
        }
        probe.job = self.job().map(|job| job.state()).transpose()?;
        (probe.supervisor, probe.agent) =
            (supervisor, state(started.and_then(|started| started.agent).as_ref())?);
        if !is_locked || probe.mode == Mode::LongLived {
            let states = self.survivors()?.into_iter().filter_map(|one| one.state().transpose());
            probe.processes = states.collect::<Result<_, _>>()?;
        }
        let offered = std::fs::read_to_string(self.session_dir().join(TOKEN)).unwrap_or_default();
        probe.has_mailbox = offered.trim() == self.token()? && self.mailbox().is_open();
        probe.questions = self.mailbox().approvals()?.len();
        probe.progress = self.progress();
        probe.output_at = self.heard_at()?;
        Ok(probe)
    }

    /// Proves that a live supervisor is this attempt's, and records that. With none, there is nothing
    /// to prove.
    pub fn adopt(&self, station: &Station) -> Result<()> {
        let payload = match self.job() {
            // Whoever waits for a job asks Slurm again and again, so there is nothing to take on trust.
            Some(job) if job.state()? != BatchJobState::Running => return Ok(()),
            Some(job) => json!({ "job_id": job.id(), "proof": "Slurm lists a job of its name" }),
            None if !self.is_supervised()? || self.exit()?.is_some() => return Ok(()),
            None => {
                let (supervisor, token) =
                    (self.started().map(|started| started.supervisor), self.token()?);
                let proven =
                    supervisor.filter(|one| one.carries(&token) && one.is_alive().unwrap_or(false));
                let Some(supervisor) = proven else { return self.ensure_just_ended() };
                let proof = "it holds the attempt's lock, has the recorded pid and start time, and carries the token";
                json!({ "supervisor_pid": supervisor.pid, "proof": proof })
            }
        };
        let (trajectory, mut entries) = (Trajectory::of(station), self.history()?);
        let subject = format!("{}:{}", self.id(), trajectory.epoch()?);
        entries.push(Entry::new(Kind::AdoptProved, subject, &self.about(), payload));
        trajectory.append_durably(&entries).map(drop)
    }

    fn ensure_just_ended(&self) -> Result<()> {
        if self.is_supervised()? && self.exit()?.is_none() {
            let session = self.session();
            anyhow::bail!(
                Code::ProbeFailed
                    .error(format!(
                        "the lock of {session} is held, but no supervisor with its token can be seen"
                    ))
                    .hint("it may be just starting, or run in another container or as another user")
            );
        }
        Ok(())
    }

    /// Whether its batch job is kept from working, or may be, so that silence says nothing.
    pub fn is_held_up(&self) -> Result<bool> {
        let state = self.job().map(|job| job.state()).transpose()?;
        Ok(state.is_some_and(|state| state != BatchJobState::Running))
    }
}
