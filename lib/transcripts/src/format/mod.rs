//! Turning one line of any agent's transcript into a row that means the same for all of them.

mod blocks;
mod claude;
mod codex;
mod pi;

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use grid_model::report::Usage;
use serde::Deserialize;

use self::blocks::Str;
pub(crate) use self::claude::is_subagent;
use crate::{Harness, Message, Role};

/// Stands for an id. A transcript may have a million, and two alike among those is a chance in 10^7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64);

impl Key {
    fn of(id: &str) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        hasher.write(id.as_bytes());
        (!id.is_empty()).then(|| Self(hasher.finish()))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Parent {
    #[default]
    Previous,
    None,
    Named(Key),
}

impl Parent {
    fn of(field: &Option<Str>) -> Self {
        field.as_ref().map_or(Self::Previous, |id| Key::of(id).map_or(Self::None, Self::Named))
    }
}

/// What a row does to the messages before it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Effect {
    #[default]
    None,
    /// It holds only reasoning, which belongs to the answer that follows.
    Lead,
    /// Its messages, of which the last is the summary, replace all before `keep_from`.
    Compaction { keep_from: Option<Key> },
    /// It holds the summary for a compaction that came without one.
    Summary,
    /// So many turns are taken back.
    Rollback(u32),
}

/// What rows say of the whole conversation. What is not known is empty.
#[derive(Clone, Default)]
pub(crate) struct Facts<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) cwd: Cow<'a, str>,
    pub(crate) parent: Cow<'a, str>,
    pub(crate) forked_from: Cow<'a, str>,
    /// The JSON that holds the system prompt. It is long, and seldom wanted.
    instructions: Cow<'a, str>,
    pub(crate) model: Cow<'a, str>,
    /// The name that a person gave it.
    pub(crate) name: Cow<'a, str>,
    /// The name that the agent gave it.
    pub(crate) title: Cow<'a, str>,
    /// The rows before this ordinal are a copy of its parent's.
    own_from: u64,
}

impl Facts<'static> {
    /// Where it began is told first. What can change is told last, so by a row that `is_later`.
    pub(crate) fn learn(&mut self, row: &Facts, is_later: bool) {
        for (known, told, can_change) in [
            (&mut self.id, &row.id, false),
            (&mut self.cwd, &row.cwd, false),
            (&mut self.parent, &row.parent, false),
            (&mut self.forked_from, &row.forked_from, false),
            (&mut self.instructions, &row.instructions, false),
            (&mut self.model, &row.model, true),
            (&mut self.name, &row.name, true),
            (&mut self.title, &row.title, true),
        ] {
            if !told.is_empty() && (known.is_empty() || can_change && is_later && known != told) {
                *known = told.to_string().into();
            }
        }
        self.own_from = self.own_from.max(row.own_from);
    }

    /// Empties a row that a subagent only inherited.
    pub(crate) fn own<'a>(&self, row: Row<'a>) -> Row<'a> {
        if row.ordinal.is_some_and(|ordinal| ordinal < self.own_from) {
            Row::default()
        } else {
            row
        }
    }

    pub(crate) fn system_prompt(&self) -> Option<String> {
        let instructions: serde_json::Value = serde_json::from_str(&self.instructions).ok()?;
        instructions["text"].as_str().and_then(known)
    }
}

pub(crate) fn known(fact: &str) -> Option<String> {
    (!fact.is_empty()).then(|| fact.into())
}

#[derive(Default)]
pub(crate) struct Row<'a> {
    pub(crate) id: Option<Key>,
    pub(crate) parent: Parent,
    ordinal: Option<u64>,
    /// Whether the conversation stands here once this row is written, even if it has no message.
    pub(crate) moves: bool,
    pub(crate) messages: Vec<Message>,
    pub(crate) effect: Effect,
    /// Rows that share this are blocks of one answer.
    pub(crate) answer: Option<Key>,
    /// What the whole conversation has used so far.
    pub(crate) total: Option<Usage>,
    /// What it has cost so far, where that is told apart from its tokens.
    pub(crate) cost: Option<f64>,
    pub(crate) facts: Facts<'a>,
}

impl Row<'_> {
    pub(crate) fn into_owned(self) -> Row<'static> {
        let Row { id, parent, ordinal, moves, messages, effect, answer, total, cost, facts: told } =
            self;
        let mut facts = Facts::default();
        facts.learn(&told, true);
        Row { id, parent, ordinal, moves, messages, effect, answer, total, cost, facts }
    }

    fn note(&mut self, key: &'static str, value: &str) {
        self.messages.iter_mut().for_each(|message| message.note(key, value));
    }
}

/// Text that the agent's program put into the conversation, of the `kind` that its metadata names.
fn inserted(role: Role, kind: &'static str, text: impl Into<String>) -> Message {
    let mut message = Message::saying(role, text);
    message.note("kind", kind);
    message
}

/// All that is read of a record whose type is not known.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Links<'a> {
    r#type: Str<'a>,
    uuid: Str<'a>,
    #[serde(deserialize_with = "blocks::present")]
    parent_uuid: Option<Str<'a>>,
    id: Str<'a>,
    #[serde(deserialize_with = "blocks::present")]
    parent_id: Option<Str<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Claude { is_subagent: bool },
    Codex,
    Pi,
}

impl Format {
    pub(crate) fn of(harness: Harness, path: &Path) -> Self {
        match harness {
            Harness::ClaudeCode => Self::Claude { is_subagent: is_subagent(path) },
            Harness::Codex => Self::Codex,
            Harness::Pi => Self::Pi,
        }
    }

    /// Gives `take` the line's row, unless the line is corrupt.
    pub(crate) fn read<T>(self, line: &[u8], take: impl FnOnce(Row) -> T) -> Option<T> {
        let line = str::from_utf8(line).ok()?.trim_ascii();
        // serde would take an array for the fields in their order.
        if !line.starts_with('{') || !line.ends_with('}') {
            return None;
        }
        match self.row(line) {
            Some(row) => Some(take(row)),
            None => {
                let mended = without_lone_surrogates(line);
                self.row(&mended).or_else(|| self.unknown(&mended)).map(take)
            }
        }
    }

    fn row(self, line: &str) -> Option<Row<'_>> {
        match self {
            Self::Claude { is_subagent } => claude::row(line, is_subagent),
            Self::Codex => codex::row(line),
            Self::Pi => pi::row(line),
        }
    }

    /// A type of the future may use the names of our fields for other things, and still be a parent.
    fn unknown(self, line: &str) -> Option<Row<'_>> {
        let links: Links = serde_json::from_str(line).ok()?;
        let (types, id, parent) = match self {
            Self::Claude { .. } => (claude::TYPES, &*links.uuid, &links.parent_uuid),
            Self::Codex => (codex::TYPES, "", &None),
            Self::Pi => (pi::TYPES, &*links.id, &links.parent_id),
        };
        let row = Row { id: Key::of(id), parent: Parent::of(parent), ..Row::default() };
        (!types.contains(&&*links.r#type)).then_some(row)
    }
}

/// JavaScript writes half of a pair where it has cut a text, and Rust's strings cannot hold that.
fn without_lone_surrogates(line: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(line.len()), line);
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, is_lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (if rest.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        mended.push_str(if is_lone { "\\ufffd" } else { &rest[..length] });
        rest = &rest[length..];
    }
    mended + rest
}
