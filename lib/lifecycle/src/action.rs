//! The answer to "what comes next", and the command line that it is shown as.

use grid_model::BeadId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::failure::Step;
use crate::state::BeadState;

#[derive(Clone, Debug, PartialEq)]
pub struct Next {
    pub action: Action,
    /// The earliest time for the action, if that is still to come.
    pub at: Option<Timestamp>,
    pub reason: String,
    /// Present if the action has failed before.
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub tries: u32,
    /// Whether the step has failed too often, or too surely, for a drain to wait for it.
    pub is_hopeless: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Claim,
    AddWorktree,
    /// Start the attempt that follows the one with this number.
    Start {
        after_epoch: u32,
    },
    /// The agent runs. The session bead may have yet to be told so.
    AwaitAgent {
        is_published: bool,
    },
    /// Take in the end of an attempt, after ending whatever has outlived its supervisor.
    CollectExit,
    /// The part of a landing before the push, so that the critic gets a commit that has passed.
    Verify,
    Criticize,
    Land,
    Reap,
    /// Store the decision that leads to this state, and tell the ledger.
    Decide(BeadState),
    /// Bring the session bead and the gate up to date.
    Publish,
    ReadPullRequest,
    /// Do on the forge what is owed to the pull request.
    UpdatePullRequest,
    /// Bring the branch and its pull request up to date with the beads beneath it.
    Restack,
    /// Give back a claim that got no agent.
    Release,
    /// A script has the bead in hand, or a person is talking to its agent.
    AwaitOthers,
    /// A bead beneath it was turned down or abandoned, so no agent runs for this one.
    AwaitPrerequisite,
    /// Nothing happens until a person acts.
    AwaitPerson(Advice),
    /// The bead's session is over.
    Nothing,
}

/// What a person can do for a bead that will not go on by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    Retry,
    Release,
    Land,
    Reap,
    ReadLogs,
}

/// The job's `next`: the step that takes the bead further.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct NextCommand {
    /// A command that needs no stdin. Null while the bead waits.
    pub run: Option<Vec<String>>,
    /// The earliest time for the command. Null if it is due.
    #[schemars(with = "Option<grid_model::TimestampSchema>")]
    pub at: Option<Timestamp>,
    pub reason: String,
}

impl Action {
    /// The step that does this, if one does.
    pub fn step(&self) -> Option<Step> {
        match self {
            Self::Claim => Some(Step::Claim),
            Self::AddWorktree => Some(Step::AddWorktree),
            Self::Start { .. } => Some(Step::Start),
            Self::AwaitAgent { .. } | Self::CollectExit => Some(Step::Wait),
            Self::Verify | Self::Land => Some(Step::Land),
            Self::Criticize => Some(Step::Critic),
            Self::Reap => Some(Step::Reap),
            Self::Decide(_) | Self::Publish => Some(Step::Session),
            Self::ReadPullRequest => Some(Step::ReadPullRequest),
            Self::UpdatePullRequest => Some(Step::UpdatePullRequest),
            Self::Restack => Some(Step::Restack),
            Self::Release => Some(Step::Release),
            Self::AwaitOthers | Self::AwaitPrerequisite | Self::AwaitPerson(_) | Self::Nothing => {
                None
            }
        }
    }

    /// The tool and its arguments, without the bead's id.
    pub fn command(&self) -> Option<Vec<String>> {
        let line = match self {
            Self::Claim => "grid-beadw claim",
            Self::AddWorktree => "grid-worktree add",
            Self::Start { after_epoch } => &format!("grid-spawn start --after {after_epoch}"),
            Self::CollectExit => "grid-spawn wait",
            Self::Verify => "grid-land --no-push",
            Self::Criticize => "grid-critic",
            Self::Land => "grid-land",
            Self::Reap => "grid-reap",
            Self::Decide(_) | Self::Publish | Self::AwaitAgent { is_published: false } => {
                "grid-beadw session"
            }
            Self::ReadPullRequest => "grid-pr",
            Self::UpdatePullRequest => "grid-pr --update",
            Self::Restack => "grid-stack restack",
            Self::Release => "grid-beadw release --unstarted --reason=abandoned",
            Self::AwaitAgent { is_published: true }
            | Self::AwaitOthers
            | Self::AwaitPrerequisite
            | Self::AwaitPerson(_)
            | Self::Nothing => return None,
        };
        Some(line.split(' ').map(String::from).collect())
    }

    /// Whether this leads to the start of an agent, and so needs a job slot.
    pub fn needs_slot(&self) -> bool {
        matches!(self, Self::Claim | Self::AddWorktree | Self::Start { .. })
    }
}

impl Advice {
    pub fn command_line(self, bead: &BeadId) -> String {
        match self {
            Self::Retry => format!("grid-beadw gate {bead} --retry"),
            Self::Release => format!("grid-beadw release {bead}"),
            Self::Land => format!("grid-land {bead} | grid-reap"),
            Self::Reap => format!("grid-reap {bead}"),
            Self::ReadLogs => format!("grid-spawn logs {bead}"),
        }
    }
}

impl Next {
    pub fn now(action: Action, reason: impl Into<String>) -> Self {
        Self { action, at: None, reason: reason.into(), retry: None }
    }

    pub fn is_hopeless(&self) -> bool {
        self.retry.is_some_and(|retry| retry.is_hopeless)
    }

    pub fn command_for(&self, bead: &BeadId) -> NextCommand {
        let mut run = self.action.command();
        if let Some(words) = &mut run {
            words.push(bead.to_string());
        }
        NextCommand { run, at: self.at, reason: self.reason.clone() }
    }
}
