//! The job's `plan`: a bead's next step, as the dispatcher's dry run names it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::action::{Action, Next};
use crate::state::BeadState;

/// The job's `plan`: what a dispatcher would do for the bead now, or why it would not.
#[derive(Serialize, JsonSchema)]
pub struct Planned {
    pub action: PlannedAction,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlannedAction {
    Begin,
    Restart,
    CarryOn,
    Follow,
    Release,
    Wait,
}

impl Planned {
    pub fn wait(reason: String) -> Self {
        Self { action: PlannedAction::Wait, reason }
    }

    /// The plan for a next step that the dispatcher's limits admit, for that `reason`.
    pub fn of(next: &Next, reason: &str) -> Self {
        let action = match &next.action {
            // Storing that a person has stopped the bead takes it no further.
            Action::Decide(state) if *state == BeadState::stopped() => {
                return Self::wait(next.reason.clone());
            }
            Action::Claim | Action::AddWorktree | Action::Start { after_epoch: 0 } => {
                PlannedAction::Begin
            }
            Action::Start { .. } => PlannedAction::Restart,
            Action::AwaitAgent { .. }
            | Action::CollectExit
            | Action::Verify
            | Action::Criticize
            | Action::Land
            | Action::Reap => PlannedAction::CarryOn,
            Action::Decide(_) | Action::Publish | Action::UpdatePullRequest | Action::Restack => {
                PlannedAction::Follow
            }
            Action::Release => PlannedAction::Release,
            Action::ReadPullRequest
            | Action::AwaitOthers
            | Action::AwaitPrerequisite
            | Action::AwaitPerson(_)
            | Action::Nothing => {
                return Self::wait(next.reason.clone());
            }
        };
        Self { action, reason: reason.into() }
    }
}
