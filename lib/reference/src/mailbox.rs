//! The mailbox's results and events, which the owner puts together field by field.
//!
//! `tests/schemas` fails when it writes a field that is missing here.

#![allow(dead_code, reason = "only the schemas of these types are used")]

use std::collections::BTreeMap;
use std::path::PathBuf;

use grid_mailbox::{Call, Decision, OperationId, OperationState, Outcome};
use grid_model::report::{FailureClass, Usage};
use grid_model::settings::Ruling;
use grid_model::{BeadId, TimestampSchema};
use schemars::JsonSchema;

use crate::Version;

#[derive(JsonSchema)]
pub(crate) struct File<T> {
    v: Version,
    #[serde(flatten)]
    content: T,
}

/// The result of a request.
#[derive(JsonSchema)]
#[schemars(transform = crate::optional_but(&["outcome"]))]
pub(crate) struct Answer {
    outcome: Outcome,
    operation: OperationId,
    op: String,
    /// The journal's cursor just before the operation was claimed.
    after: u64,
    /// The same for requests with equal bodies.
    digest: String,
    /// The error, as `message` and `hint` explain it.
    code: String,
    message: String,
    hint: String,
    /// The closing message of a turn or a child.
    text: String,
    class: FailureClass,
    usage: Usage,
    child: Child,
    /// The commit that holds a child's work.
    head: String,
    target: OperationId,
    target_outcome: Outcome,
    /// Whether the target of a cancel had not come yet.
    in_advance: bool,
    approval: String,
    decision: Decision,
    reason: String,
    /// How many bytes each field that was cut has lost.
    omitted: BTreeMap<String, u64>,
}

#[derive(JsonSchema)]
struct Child {
    label: String,
    bead: BeadId,
    session: BeadId,
    branch: String,
    worktree: PathBuf,
    /// The commit that holds its parent's files.
    start: String,
    /// How much of its parent's conversation it was given.
    context: serde_json::Value,
    /// The folders whose changes it lacks.
    left_out: Vec<String>,
}

/// An operation that has no result yet.
#[derive(JsonSchema)]
pub(crate) struct Progress {
    operation: OperationId,
    op: String,
    state: OperationState,
    after: u64,
    child: Option<Child>,
}

/// A line of the journal.
#[derive(JsonSchema)]
#[schemars(transform = crate::optional_but(&["cursor"]))]
pub(crate) struct Event {
    cursor: u64,
    /// Absent from `dropped`, as `operation` is.
    at: TimestampSchema,
    operation: Option<OperationId>,
    #[serde(flatten)]
    what: Happening,
}

#[derive(JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Happening {
    State {
        op: String,
        state: OperationState,
        child: Option<Child>,
    },
    Result {
        result: Box<Answer>,
    },
    Output {
        text: String,
    },
    ToolCall {
        #[serde(flatten)]
        call: Call,
        ruling: Option<Ruling>,
    },
    ToolResult {
        call: String,
        tool: String,
        failed: bool,
        output: String,
    },
    Approval {
        approval: String,
        generation: u64,
        #[serde(flatten)]
        call: Call,
    },
    ApprovalClosed {
        approval: String,
        generation: u64,
        how: Closing,
    },
    /// What `grid-task observe` prints in place of output that is gone.
    Dropped {
        count: u64,
    },
}

#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Closing {
    Allowed,
    Denied,
    Expired,
    Withdrawn,
}
