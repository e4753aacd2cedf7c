//! Looking at an attempt's lock, processes and mailbox as they are now. Nothing is changed.

use anyhow::Result;
use grid_core::os::State;
use grid_core::process::Identity;
use grid_core::{Code, Lock, Station};
use grid_trajectory::{Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Attempt;
use crate::attempt::{Mode, TOKEN};

/// What a supervisor has heard and been given. It writes this down whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the agent has given its final result.
    pub is_finished: bool,
    /// When input was last accepted, after the prompt.
    pub input_at: Option<Timestamp>,
    pub usage: Option<grid_core::record::Usage>,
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

/// What can be seen of an attempt. A process that is not in the table has no state.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub mode: Mode,
    pub is_locked: bool,
    pub has_exit: bool,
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
        let started = self.started();
        let supervisor = state(started.as_ref().map(|started| &started.supervisor))?;
        let (is_locked, has_exit) = (Lock::is_held(&self.lock())?, self.exit()?.is_some());
        let mut probe = Probe { mode: self.plan.mode, is_locked, has_exit, ..Probe::default() };
        if has_exit {
            return Ok(probe);
        }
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
        let supervisor = self.started().map(|started| started.supervisor);
        let token = self.token()?;
        let proven =
            supervisor.filter(|one| one.carries(&token) && one.is_alive().unwrap_or(false));
        if !Lock::is_held(&self.lock())? || self.exit()?.is_some() {
            return Ok(());
        }
        let doubt = || {
            Code::ProbeFailed
                .error(format!(
                    "the lock of {} is held, but no supervisor with its token can be seen",
                    self.session()
                ))
                .hint("it may be just starting, or run in another container or as another user")
        };
        let proof = "it holds the attempt's lock, has the recorded pid and start time, and carries the token";
        let payload = json!({ "supervisor_pid": proven.ok_or_else(doubt)?.pid, "proof": proof });
        let (trajectory, mut entries) = (Trajectory::of(station), self.history()?);
        let subject = format!("{}:{}", self.id(), trajectory.epoch()?);
        entries.push(Entry::new(Kind::AdoptProved, subject, &self.about(), payload));
        trajectory.decide(&entries).map(drop)
    }
}
