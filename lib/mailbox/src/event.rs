//! The lines of a session's journal.

use grid_model::report::Nullable;
use grid_model::settings::Ruling;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::Answer;
use crate::operation::{ChildTask, OperationState};
use crate::request::{Call, OperationId, OperationKind};

/// A line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JournalEvent {
    // The journal recognises a line by its first three keys, so their order must stay.
    #[schemars(extend("const" = 1))]
    v: u8,
    pub cursor: u64,
    #[serde(flatten)]
    pub kind: EventKind,
    /// Absent from `dropped`, as `operation` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "grid_model::TimestampSchema")]
    pub at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Nullable::is_absent")]
    #[schemars(with = "Option<OperationId>")]
    pub operation: Nullable<OperationId>,
}

impl JournalEvent {
    /// An event with no time and no operation.
    pub fn new(cursor: u64, kind: EventKind) -> Self {
        Self { v: 1, cursor, kind, at: None, operation: Nullable::Absent }
    }

    /// An operation's result that was read from its file, in the form of an event.
    pub fn of_result(cursor: u64, operation: OperationId, result: Answer) -> Self {
        let kind = EventKind::Result { result: result.into() };
        Self { operation: Nullable::Value(operation), ..Self::new(cursor, kind) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    State {
        op: OperationKind,
        state: OperationState,
        child: Option<ChildTask>,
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
        #[serde(flatten)]
        call: Call,
        approval: String,
        generation: u64,
    },
    ApprovalClosed {
        approval: String,
        generation: u64,
        how: ApprovalEnd,
    },
    /// What `grid-task observe` prints in place of output that is gone.
    Dropped {
        count: u64,
    },
    /// An event that a later version has added. It is only ever read.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// Why an approval no longer waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalEnd {
    Allowed,
    Denied,
    Expired,
    Withdrawn,
}
