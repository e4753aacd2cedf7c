//! What one line of a transcript says, in terms that are the same for all agents.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};

use grid_model::report::Usage;

use crate::message::{Message, Role};

/// The hash of an id, which is kept in its place. Among a million ids, the chance of any collision is
/// below one in ten million.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IdHash(u64);

impl IdHash {
    /// Returns `None` for the empty id.
    pub(super) fn of(id: &str) -> Option<Self> {
        if id.is_empty() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(id.as_bytes());
        Some(Self(hasher.finish()))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Parent {
    /// The row has no field for its parent, so it follows the end of the conversation.
    #[default]
    Previous,
    /// The row's parent is null, so it is a root.
    None,
    Named(IdHash),
}

impl Parent {
    pub(super) fn of(field: Option<&str>) -> Self {
        match field {
            Some(id) => IdHash::of(id).map_or(Self::None, Self::Named),
            None => Self::Previous,
        }
    }
}

/// What a row does to the messages around it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Effect {
    /// The row only adds its own messages.
    #[default]
    None,
    /// The row holds only reasoning, which belongs to the answer that follows.
    Reasoning,
    /// The row's messages, of which the last is the summary, replace all before `keep_from`.
    Compaction { keep_from: Option<IdHash> },
    /// The row holds the summary for a compaction that came without one.
    Summary,
    /// The last turns are taken back.
    Rollback { turns: u32 },
}

/// What rows say about the whole conversation. A fact that is not known is empty.
#[derive(Clone, Default)]
pub(crate) struct Facts<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) cwd: Cow<'a, str>,
    /// The id of the session that started this one as a subagent.
    pub(crate) parent: Cow<'a, str>,
    pub(crate) forked_from: Cow<'a, str>,
    /// The JSON that holds the system prompt. It stays unparsed, since it is long and seldom wanted.
    pub(super) instructions: Cow<'a, str>,
    pub(crate) model: Cow<'a, str>,
    /// The title that a person gave the conversation.
    pub(crate) user_title: Cow<'a, str>,
    /// The title that the agent gave the conversation.
    pub(crate) agent_title: Cow<'a, str>,
    /// In a subagent's transcript, the rows before this ordinal are a copy of its parent's.
    pub(super) first_own_ordinal: u64,
}

impl Facts<'static> {
    /// Takes the facts that are still unknown from another row.
    pub(crate) fn fill_in_from(&mut self, other: &Facts) {
        for (own, others) in [
            (&mut self.id, &other.id),
            (&mut self.cwd, &other.cwd),
            (&mut self.parent, &other.parent),
            (&mut self.forked_from, &other.forked_from),
            (&mut self.instructions, &other.instructions),
            (&mut self.model, &other.model),
            (&mut self.user_title, &other.user_title),
            (&mut self.agent_title, &other.agent_title),
        ] {
            if own.is_empty() && !others.is_empty() {
                *own = others.to_string().into();
            }
        }
        self.first_own_ordinal = self.first_own_ordinal.max(other.first_own_ordinal);
    }

    /// Takes in a later row. The model and the titles can change, and the other facts cannot.
    pub(crate) fn update_from(&mut self, later: &Facts) {
        self.fill_in_from(later);
        for (own, laters) in [
            (&mut self.model, &later.model),
            (&mut self.user_title, &later.user_title),
            (&mut self.agent_title, &later.agent_title),
        ] {
            if !laters.is_empty() && own != laters {
                *own = laters.to_string().into();
            }
        }
    }

    /// Returns an empty row in place of one that a subagent only inherited.
    pub(crate) fn unless_inherited<'a>(&self, row: Row<'a>) -> Row<'a> {
        let is_inherited = row.ordinal.is_some_and(|ordinal| ordinal < self.first_own_ordinal);
        if is_inherited { Row::default() } else { row }
    }

    pub(crate) fn system_prompt(&self) -> Option<String> {
        let instructions: serde_json::Value = serde_json::from_str(&self.instructions).ok()?;
        instructions["text"].as_str().and_then(non_empty)
    }
}

pub(crate) fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() { None } else { Some(text.into()) }
}

#[derive(Default)]
pub(crate) struct Row<'a> {
    pub(crate) id: Option<IdHash>,
    pub(crate) parent: Parent,
    /// Codex's number for the row.
    pub(super) ordinal: Option<u64>,
    /// Whether the row becomes the end of the conversation even if it has no message and no effect.
    pub(crate) is_leaf: bool,
    pub(crate) messages: Vec<Message>,
    pub(crate) effect: Effect,
    /// The answer of which this row is one block.
    pub(crate) answer: Option<IdHash>,
    /// What the whole conversation has used so far.
    pub(crate) total_usage: Option<Usage>,
    /// What the whole conversation has cost so far, if the agent records that apart from its tokens.
    pub(crate) total_cost: Option<f64>,
    pub(crate) facts: Facts<'a>,
}

impl Row<'_> {
    /// Copies what the row borrows from its line.
    pub(crate) fn into_owned(self) -> Row<'static> {
        let mut facts = Facts::default();
        facts.fill_in_from(&self.facts);
        Row {
            id: self.id,
            parent: self.parent,
            ordinal: self.ordinal,
            is_leaf: self.is_leaf,
            messages: self.messages,
            effect: self.effect,
            answer: self.answer,
            total_usage: self.total_usage,
            total_cost: self.total_cost,
            facts,
        }
    }

    /// Sets a key in the metadata of each of the row's messages.
    pub(super) fn set_meta(&mut self, key: &'static str, value: &str) {
        for message in &mut self.messages {
            message.set_meta(key, value);
        }
    }
}

/// A message that the agent's program put into the conversation. `kind` goes into its metadata.
pub(super) fn inserted_message(role: Role, kind: &'static str, text: impl Into<String>) -> Message {
    let mut message = Message::with_text(role, text);
    message.set_meta("kind", kind);
    message
}
