//! What the owner writes down about work that is under way: open operations and approvals.

use std::path::PathBuf;

use grid_model::{BeadId, Versioned};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::{Call, Operation, OperationId, OperationKind};

/// How far an open operation has come. The states are in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum OperationState {
    Queued,
    /// A text is being handed to the agent, or a child is being prepared.
    Starting,
    /// A child's files and context are pinned.
    Prepared,
    Running,
    Cancelling,
}

/// An operation that the owner has taken, and that has no result yet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenOperation {
    pub operation: OperationId,
    pub state: OperationState,
    /// The journal's cursor just before the operation was taken. It orders the operations too.
    pub after: u64,
    /// Whether an earlier agent had begun on the operation before that agent ended.
    pub is_resumed: bool,
    /// Whether doing the operation twice could do harm.
    pub is_effect: bool,
    pub child: Option<ChildTask>,
    #[serde(flatten)]
    pub body: Operation,
}

impl Versioned for OpenOperation {
    const VERSION: u64 = 1;
}

impl OpenOperation {
    pub fn summary(&self) -> OperationSummary {
        OperationSummary {
            operation: self.operation.clone(),
            op: self.body.kind(),
            state: self.state,
            after: self.after,
            child: self.child.clone(),
        }
    }
}

/// An operation that has no result yet, without its body.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct OperationSummary {
    pub operation: OperationId,
    pub op: OperationKind,
    pub state: OperationState,
    pub after: u64,
    pub child: Option<ChildTask>,
}

/// The child that a fork has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChildTask {
    pub label: String,
    pub bead: BeadId,
    pub session: BeadId,
    pub branch: String,
    pub worktree: PathBuf,
    /// The commit that holds the parent's files.
    pub start: String,
    /// The manifest of the part of the parent's conversation that the child was given.
    pub context: Option<PathBuf>,
    /// The folders whose changes the child lacks.
    pub left_out: Vec<String>,
}

/// A tool call that waits for a person's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: String,
    /// Tells this question from earlier and later ones under the same id.
    pub generation: u64,
    #[serde(flatten)]
    pub call: Call,
    #[schemars(with = "grid_model::TimestampSchema")]
    pub asked_at: Timestamp,
    #[schemars(with = "grid_model::TimestampSchema")]
    pub deadline: Timestamp,
}

impl Versioned for Approval {
    const VERSION: u64 = 1;
}
