//! What has been decided about a claimed bead.

use grid_model::Code;
use grid_model::report::JobError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub(crate) enum Course {
    /// Nothing yet: its job has steps to go.
    UnderWay,
    /// Its agent is to be started again.
    Restart { at: Timestamp, reason: String },
    /// Its work has landed.
    Review,
    /// Its change is in the base, and the bead is to be closed.
    Merged,
    /// It waits for a person.
    Hold {
        cause: Hold,
        reason: String,
        /// When a quarantine may end by itself, if the settings let it.
        until: Option<Timestamp>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Quarantine,
    Stopped,
    NoChange,
    Rounds,
    Budget,
    /// Its pull request was closed without a merge.
    Rejected,
    /// The agent or a step failed in a way that trying again would not mend.
    Failed,
    /// Someone closed the session bead and left the work bead open.
    SessionClosed,
}

impl Course {
    pub(crate) fn hold(cause: Hold, reason: impl Into<String>) -> Self {
        Self::Hold { cause, reason: reason.into(), until: None }
    }

    pub(crate) fn failed(JobError { message, hint, .. }: &JobError) -> Self {
        let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self::hold(Hold::Failed, format!("{message}{hint}"))
    }

    pub(crate) fn stopped() -> Self {
        Self::hold(Hold::Stopped, "it was stopped")
    }

    /// Whoever stopped or closed a session knows of it, and needs no gate.
    pub(crate) fn needs_gate(&self) -> bool {
        self.held_for().is_some_and(|cause| ![Hold::Stopped, Hold::SessionClosed].contains(&cause))
    }

    pub(crate) fn held_for(&self) -> Option<Hold> {
        match self {
            Self::Hold { cause, .. } => Some(*cause),
            _ => None,
        }
    }
}

/// Whether the same step might work a little later, with nothing done in between.
pub(crate) fn is_transient(error: &JobError) -> bool {
    use Code::*;
    let passing = [
        AgentRunning,
        Busy,
        ForgeAuth,
        ForgeFailed,
        ForgeRateLimited,
        GitFailed,
        GuardMismatch,
        Io,
        Killed,
        LedgerFailed,
        NoSlot,
        Paused,
        ProbeFailed,
        PushFailed,
        RemoteFailed,
        SlurmUnavailable,
        StepFailed,
        SupervisorFailed,
        TimedOut,
        TrajectoryFailed,
    ];
    Code::from_name(&error.code).is_some_and(|code| passing.contains(&code))
}
