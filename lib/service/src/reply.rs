//! What a client is sent: the replies to its requests, and the notifications of its subscriptions.

use grid_transcripts::{Change, Descriptor, Harness, Receipt, Reduced, Session, Windowed};
use serde::Serialize;
use serde_json::{Value, json};

use crate::activity::{Activity, RuntimeState};
use crate::owners::{ConversationKey, ExecutionView};
use crate::request::METHODS;

pub(crate) const VERSION: &str = "harness.v1";
/// The capability with which a client asks for execution views.
pub(crate) const EXECUTION_VIEW: &str = "agent-session.execution-view.v1";

const SESSION_EVENT: &str = "sessions.event";
const ACTIVITY_EVENT: &str = "sessions.activity_event";
const INDEX_EVENT: &str = "sessions.index_event";
const RUNTIME_EVENT: &str = "runtimes.event";

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    /// A reply that no caller inspects, and so needs no type.
    Plain(Value),
    Discovered {
        sessions: Vec<DiscoveredSession>,
        next_cursor: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        receipt: Option<Receipt>,
        /// How many files and folders could not be read.
        unreadable: usize,
    },
    Loaded {
        session: Box<Session>,
    },
    Windowed(Box<Windowed>),
    Following {
        subscription: String,
        initial: FollowEvent,
    },
    Activities {
        subscription: String,
        initial: Vec<Activity>,
    },
    Index {
        subscription: String,
        revision: u64,
        initial: Vec<Descriptor>,
        #[serde(skip_serializing_if = "Option::is_none")]
        receipt: Option<Receipt>,
    },
    Removed {
        removed: bool,
    },
    Reduced(Box<Reduced>),
}

#[derive(Debug, Serialize)]
pub struct DiscoveredSession {
    #[serde(flatten)]
    pub descriptor: Descriptor,
    pub activity: Activity,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Notification {
    Session { subscription: String, event: FollowEvent },
    Activity { subscription: String, activities: Vec<Activity> },
    Index { subscription: String, revision: u64, changes: Vec<IndexChange> },
    IndexError { subscription: String, error: Value },
    Runtime { connection: String, session_id: Option<String>, sequence: u64, event: Value },
}

impl Notification {
    /// The full name of the notification's method.
    pub(crate) fn method(&self) -> String {
        qualified(match self {
            Self::Session { .. } => SESSION_EVENT,
            Self::Activity { .. } => ACTIVITY_EVENT,
            Self::Index { .. } | Self::IndexError { .. } => INDEX_EVENT,
            Self::Runtime { .. } => RUNTIME_EVENT,
        })
    }
}

/// An event of a subscription to one conversation.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FollowEvent {
    RuntimeState {
        state: RuntimeState,
        #[serde(skip_serializing_if = "Option::is_none")]
        execution: Option<ExecutionView>,
    },
    #[serde(untagged)]
    Change {
        sequence: u64,
        #[serde(flatten)]
        change: Change,
    },
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum IndexChange {
    Added { descriptor: Descriptor },
    Updated { descriptor: Descriptor },
    Removed { key: ConversationKey },
}

/// The reply to `capabilities`.
pub(crate) fn capabilities(shows_execution_view: bool) -> Value {
    let operations: Vec<_> = METHODS.iter().copied().map(operation_name).collect();
    let methods: Vec<_> = METHODS.iter().copied().map(qualified).collect();
    let notifications = [SESSION_EVENT, ACTIVITY_EVENT, INDEX_EVENT, RUNTIME_EVENT].map(qualified);
    let client_capabilities: &[&str] = if shows_execution_view { &[EXECUTION_VIEW] } else { &[] };
    json!({
        "version": VERSION,
        "sdk": {
            "schema_version": "supercode.sdk.v1",
            "operations": operations,
            "error_codes": ["invalid_argument", "unsupported_action", "busy"],
            "opaque_events": true,
        },
        "methods": methods,
        "notifications": notifications,
        "harnesses": Harness::ALL,
        "capabilities": [EXECUTION_VIEW],
        "client_capabilities": client_capabilities,
    })
}

/// A method's name with the protocol's version before it.
fn qualified(method: &str) -> String {
    format!("{VERSION}.{method}")
}

/// A method's name without its group, such as `load` for `sessions.load`.
pub(crate) fn operation_name(method: &str) -> &str {
    method.split_once('.').map_or(method, |(_group, name)| name)
}
