//! What one line of a transcript says, in terms that are the same for all agents.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};

use grid_model::report::Usage;
use serde::Deserialize;

use crate::message::{Message, Role};

/// The key of metadata that names the type of a block which was left out.
pub(super) const UNKNOWN_BLOCK: &str = "unknown_block";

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

    /// The id of a row that has none, and is known by its place in the file.
    pub(crate) fn of_place(index: usize) -> Self {
        Self(index as u64)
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
    /// The model no longer has the target's message or, if this row has one, has that in its place.
    Edit { target: IdHash },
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
    pub(crate) base: Option<HistoryBase>,
}

/// The earlier file whose start a Codex transcript goes on from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct HistoryBase {
    /// The id at the end of that file's name.
    #[serde(rename = "thread_id")]
    pub(crate) file_id: String,
    #[serde(rename = "end_byte_offset")]
    pub(crate) end: u64,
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
        if self.base.is_none() {
            self.base.clone_from(&other.base);
        }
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

    /// Forgets what the file of an earlier conversation has said of itself.
    pub(crate) fn keep_only_the_model(&mut self) {
        *self = Self { model: std::mem::take(&mut self.model), ..Self::default() };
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
    /// What the row has used beside any answer, as for a summary.
    pub(crate) other_usage: Option<Usage>,
    /// The last row of the conversation that `facts.agent_title` is of, if that may be another one.
    pub(crate) title_of: Option<IdHash>,
    pub(crate) kind: RowKind,
    pub(crate) facts: Facts<'a>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum RowKind {
    #[default]
    Usual,
    /// Other rows name it by its place in the file.
    Numbered,
    /// It is a subagent's, among the rows of its parent.
    OfSubagent,
    /// It holds a message, or a part of one, that is not understood.
    NotUnderstood,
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
            other_usage: self.other_usage,
            title_of: self.title_of,
            kind: self.kind,
            facts,
        }
    }

    pub(crate) fn is_understood(&self) -> bool {
        self.kind != RowKind::NotUnderstood
            && self.messages.iter().all(|message| message.meta(UNKNOWN_BLOCK).is_none())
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
