//! The states of a claimed bead, and the counts that decide between them.

use std::collections::BTreeSet;

use grid_model::report::SessionBeadState;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::round::{Answered, Round};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum BeadState {
    /// The agent is to start or is running, or its work has yet to land.
    #[default]
    UnderWay,
    /// The agent is to be started again, after a crash or for a round.
    Restart { at: Timestamp, reason: String },
    /// The work has landed, and waits for its merge.
    InReview,
    /// The change is in the base, and the bead is to be closed.
    Merged,
    /// The bead waits for a person.
    Held {
        cause: HoldCause,
        reason: String,
        /// When a quarantine ends by itself, if `recovery.auto_release` is set.
        until: Option<Timestamp>,
    },
}

/// Why a bead waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HoldCause {
    /// The agent keeps crashing.
    Quarantine,
    /// Someone stopped the agent.
    Stopped,
    /// The agent cannot go on without a person's answer.
    Blocked,
    /// The agent changed nothing.
    NoChange,
    /// The bead has used up its rounds.
    Rounds,
    /// The bead has used up its budget.
    Budget,
    /// The pull request was closed without a merge.
    Rejected,
    /// The agent or a step failed in a way that trying again would not mend.
    Failed,
    /// Someone closed the session bead and left the work bead open.
    SessionClosed,
}

impl HoldCause {
    /// Whether a person's review, or their `/grid`, ends the hold with a round.
    pub fn yields_to_reviewer(self) -> bool {
        matches!(self, Self::NoChange | Self::Rounds | Self::Blocked)
    }
}

impl BeadState {
    pub fn held(cause: HoldCause, reason: impl Into<String>) -> Self {
        Self::Held { cause, reason: reason.into(), until: None }
    }

    pub fn stopped() -> Self {
        Self::held(HoldCause::Stopped, "it was stopped")
    }

    pub fn hold_cause(&self) -> Option<HoldCause> {
        match self {
            Self::Held { cause, .. } => Some(*cause),
            _ => None,
        }
    }

    pub fn is_restart(&self) -> bool {
        matches!(self, Self::Restart { .. })
    }

    /// Whether a person can say to try again, or give the bead up.
    pub fn takes_a_persons_decision(&self) -> bool {
        matches!(self, Self::Held { .. } | Self::Restart { .. })
    }

    /// Whoever stopped an agent or closed a session knows of it, and needs no gate.
    pub fn needs_gate(&self) -> bool {
        !matches!(self.hold_cause(), None | Some(HoldCause::Stopped | HoldCause::SessionClosed))
    }
}

/// All that has been decided about a claimed bead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decisions {
    pub state: BeadState,
    /// The number of the attempt that `state` is about. It is zero before the first.
    pub epoch: u32,
    /// Crashes of the attempts up to this one no longer count.
    pub crashes_reset_at_epoch: u32,
    /// What the attempts up to this one spent no longer counts.
    pub budget_reset_at_epoch: u32,
    /// The work and the conversations of the attempts up to this one were set aside.
    #[serde(default)]
    pub afresh_at_epoch: u32,
    /// How often the bead has been quarantined.
    pub quarantines: u32,
    /// The commit that was last put up for review.
    pub proposed_head: Option<String>,
    /// A forge can report the previous head for a few minutes after a push. Such reports are
    /// ignored until this time.
    pub forge_lags_until: Option<Timestamp>,
    /// The state that a rejection cut short. It comes back if the pull request is reopened.
    pub state_before_rejection: Option<BeadState>,
    /// The round that is due or under way.
    pub round: Option<Round>,
    /// How many rounds there have been.
    pub rounds: u32,
    /// How many of those came before a person's last retry, and so no longer count.
    pub rounds_reset_at: u32,
    /// What has had its round, and starts no other.
    pub answered: BTreeSet<Answered>,
}

impl Decisions {
    /// Whether a person has said to try again since the latest attempt.
    pub fn is_retried(&self) -> bool {
        self.budget_reset_at_epoch == self.epoch
    }

    /// Whether the pull request is known to have been closed without a merge.
    pub fn is_rejected(&self) -> bool {
        self.state_before_rejection.is_some()
    }
}

/// What a session bead says, as far as a change in it is worth a write to the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionView {
    pub epoch: u32,
    pub state: SessionBeadState,
    pub error_code: Option<String>,
}
