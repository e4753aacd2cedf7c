//! What a client is told: replies to its requests, and the events of its subscriptions.

use grid_transcripts::{Change, Descriptor, Harness, Receipt, Reduced, Session, Windowed};
use serde::Serialize;
use serde_json::{Value, json};

use crate::owners::View;
use crate::request::METHODS;
use crate::{Activity, RuntimeState};

pub(crate) const VERSION: &str = "harness.v1";
pub(crate) const EXECUTION_VIEW: &str = "agent-session.execution-view.v1";
const NOTIFICATIONS: [&str; 4] =
    ["sessions.event", "sessions.activity_event", "sessions.index_event", "runtimes.event"];

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    /// An answer that is only ever passed on.
    Plain(Value),
    Discovered {
        sessions: Vec<Found>,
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
        initial: Followed,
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
pub struct Found {
    #[serde(flatten)]
    pub descriptor: Descriptor,
    pub activity: Activity,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Event {
    Session { subscription: String, event: Followed },
    Activity { subscription: String, activities: Vec<Activity> },
    Index { subscription: String, revision: u64, changes: Vec<IndexChange> },
    IndexError { subscription: String, error: Value },
    Runtime { connection: String, session_id: Option<String>, sequence: u64, event: Value },
}

impl Event {
    pub(crate) fn method(&self) -> &'static str {
        match self {
            Self::Session { .. } => NOTIFICATIONS[0],
            Self::Activity { .. } => NOTIFICATIONS[1],
            Self::Index { .. } | Self::IndexError { .. } => NOTIFICATIONS[2],
            Self::Runtime { .. } => NOTIFICATIONS[3],
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Followed {
    RuntimeState {
        state: RuntimeState,
        #[serde(skip_serializing_if = "Option::is_none")]
        execution: Option<View>,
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
    Removed { key: Key },
}

/// Names a conversation, wherever its file is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Key {
    pub(crate) harness: Harness,
    pub(crate) session_id: String,
}

impl Key {
    pub(crate) fn of(locator: &grid_transcripts::Locator) -> Self {
        Self { harness: locator.harness, session_id: locator.session_id.clone() }
    }
}

pub(crate) fn capabilities(has_execution_view: bool) -> Value {
    let full = |name: &str| format!("{VERSION}.{name}");
    let operations = METHODS.split_whitespace().map(operation);
    json!({
        "version": VERSION,
        "sdk": {
            "schema_version": "supercode.sdk.v1",
            "operations": Vec::from_iter(operations),
            "error_codes": ["invalid_argument", "unsupported_action", "busy"],
            "opaque_events": true,
        },
        "methods": Vec::from_iter(METHODS.split_whitespace().map(full)),
        "notifications": NOTIFICATIONS.map(full),
        "harnesses": Harness::ALL,
        "capabilities": [EXECUTION_VIEW],
        "client_capabilities": Vec::from_iter(has_execution_view.then_some(EXECUTION_VIEW)),
    })
}

/// A method's name without its group.
pub(crate) fn operation(method: &str) -> &str {
    method.split_once('.').map_or(method, |(_, rest)| rest)
}
