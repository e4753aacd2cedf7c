//! A conversation as a client gets it, and the view that says how much of it the client wants.

use std::collections::BTreeMap;
use std::ops::Range;

use grid_model::BeadId;
use grid_model::report::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::Message;
use crate::outline::Compacted;
use crate::transcript::Caching;

/// How many messages a request for the history gets, unless it names a number.
const DEFAULT_HISTORY_TAIL: usize = 500;

/// How much of a conversation is wanted.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// Give only this many of the last messages.
    pub tail_messages: Option<usize>,
    pub include_subagents: bool,
    /// Whether to keep the messages that a compaction has replaced.
    pub display_history: bool,
    /// Cut each message to this many characters.
    pub max_message_chars: Option<usize>,
}

impl View {
    /// All that the model has, with all subagents.
    pub const WHOLE: Self = Self {
        tail_messages: None,
        include_subagents: true,
        display_history: false,
        max_message_chars: None,
    };

    /// Brings the view within the protocol's bounds.
    pub fn clamped(self) -> Self {
        let default_tail = self.display_history.then_some(DEFAULT_HISTORY_TAIL);
        Self {
            tail_messages: self.tail_messages.or(default_tail).map(|count| count.clamp(1, 5000)),
            max_message_chars: self.max_message_chars.map(|count| count.clamp(256, 64_000)),
            ..self
        }
    }

    pub(crate) fn compacted(&self) -> Compacted {
        if self.display_history { Compacted::Keep } else { Compacted::Drop }
    }

    pub(crate) fn caching(&self) -> Caching {
        if self.tail_messages.is_none() { Caching::All } else { Caching::None }
    }

    /// The wanted messages of a conversation that has `count` of them.
    pub(crate) fn range(&self, count: usize) -> Range<usize> {
        match self.tail_messages {
            Some(tail) => count.saturating_sub(tail)..count,
            None => 0..count,
        }
    }

    pub(crate) fn trim(&self, message: &mut Message) {
        if let Some(max_chars) = self.max_message_chars {
            message.truncate(max_chars);
        }
    }
}

/// A conversation, with those of its subagents under it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Session {
    /// The agent that wrote the transcript.
    pub(crate) source: &'static str,
    pub session_id: String,
    pub model: Option<String>,
    pub cwd: Option<String>,
    pub(crate) system_prompt: Option<String>,
    /// Set for a subagent.
    pub agent_id: Option<String>,
    /// For a subagent, the parent's call that started it.
    pub parent_tool_use_id: Option<String>,
    pub(crate) lineage: BTreeMap<&'static str, String>,
    /// More fields that the protocol requires, and that nothing in grid reads.
    #[serde(flatten)]
    pub(crate) protocol_fields: Value,
    /// The bead that grid ran the conversation for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bead: Option<BeadId>,
    pub usage: Option<Usage>,
    pub(crate) raw_record_count: usize,
    /// How many messages the conversation has, whatever the view.
    pub total_message_count: usize,
    /// The number of corrupt lines, messages that are not understood, cycles of parents, and
    /// files that could not be read.
    pub parse_error_lines: usize,
    pub messages: Vec<Message>,
    pub subagents: Vec<Session>,
}

/// What started a session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trigger {
    /// The session is a subagent.
    Parent,
    Unknown,
}

/// The protocol's form of a session's working folder.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Workspace {
    kind: &'static str,
    value: Option<String>,
}

impl Workspace {
    pub(crate) fn of(cwd: Option<String>) -> Self {
        Self { kind: if cwd.is_some() { "repo" } else { "none" }, value: cwd }
    }
}
