//! Parsing one line of any agent's transcript into a [`Row`].

mod blocks;
mod claude;
mod codex;
mod pi;
mod row;

use std::path::Path;

use grid_model::text;
use serde::Deserialize;

use self::blocks::Str;
pub(crate) use self::claude::is_subagent;
pub(crate) use self::row::{Effect, Facts, HistoryBase, IdHash, Parent, Row, RowKind, non_empty};
use crate::homes::Harness;

/// The fields that are read of a row whose type is not known.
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
    role: Str<'a>,
    message: Option<serde_json::Value>,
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

    /// Parses a line and passes the row to `use_row`. Returns `None` if the line is corrupt.
    ///
    /// The row cannot be returned, since it may borrow from a repaired copy of the line.
    pub(crate) fn parse<T>(self, line: &[u8], use_row: impl FnOnce(Row) -> T) -> Option<T> {
        let line = str::from_utf8(line).ok()?.trim_ascii();
        // Only an object is a row. serde would also accept an array, as the fields in their order.
        if !line.starts_with('{') || !line.ends_with('}') {
            return None;
        }
        if let Some(row) = self.parse_row(line) {
            return Some(use_row(row));
        }
        let repaired = replace_lone_surrogates(line);
        self.parse_row(&repaired).or_else(|| self.parse_unknown_row(&repaired)).map(use_row)
    }

    fn parse_row(self, line: &str) -> Option<Row<'_>> {
        match self {
            Self::Claude { is_subagent } => claude::parse_row(line, is_subagent),
            Self::Codex => codex::parse_row(line),
            Self::Pi => pi::parse_row(line),
        }
    }

    /// Reads only the links of a row. A future type of row may use the known fields' names for other
    /// things, and still be the parent of a message.
    fn parse_unknown_row(self, line: &str) -> Option<Row<'_>> {
        let links: Links = serde_json::from_str(line).ok()?;
        let (known_types, id, parent) = match self {
            Self::Claude { .. } => {
                (claude::KNOWN_TYPES, &*links.uuid, links.parent_uuid.as_deref())
            }
            Self::Codex => (codex::KNOWN_TYPES, "", None),
            Self::Pi => (pi::KNOWN_TYPES, &*links.id, links.parent_id.as_deref()),
        };
        if known_types.contains(&&*links.r#type) {
            return None;
        }
        let has_role =
            !links.role.is_empty() || links.message.is_some_and(|it| it["role"].is_string());
        let kind = if has_role { RowKind::NotUnderstood } else { RowKind::Usual };
        Some(Row { id: IdHash::of(id), parent: Parent::of(parent), kind, ..Row::default() })
    }
}

/// The id that a transcript states, or else the one in its file's name.
///
/// Claude Code's rows may name the session that they were copied from, so its id is never read there.
pub(crate) fn session_id(harness: Harness, path: &Path, facts: &Facts) -> String {
    const UUID_BYTES: usize = 36;
    if let Some(id) = non_empty(&facts.id) {
        return id;
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    match harness {
        Harness::ClaudeCode => stem.into(),
        Harness::Codex => text::tail(stem.split('_').next().unwrap_or(""), UUID_BYTES).into(),
        Harness::Pi => stem.rsplit('_').next().unwrap_or("").into(),
    }
}

/// Replaces each `\uXXXX` that is half of a surrogate pair. JavaScript writes one where it has cut a
/// text, and Rust's strings cannot hold it.
fn replace_lone_surrogates(line: &str) -> String {
    const ESCAPE_BYTES: usize = r"\u0000".len();
    let code_unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(line.len());
    let mut rest = line;
    while let Some(backslash) = rest.find('\\') {
        repaired.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let first = code_unit(rest);
        let second = rest.get(ESCAPE_BYTES..).and_then(code_unit);
        let is_pair = matches!((first, second), (Some(0xd800..0xdc00), Some(0xdc00..0xe000)));
        let output = if is_pair {
            &rest[..2 * ESCAPE_BYTES]
        } else if matches!(first, Some(0xd800..0xe000)) {
            r"\ufffd"
        } else if rest.starts_with(r"\\") {
            r"\\"
        } else {
            r"\"
        };
        // In each case, the output is as long as the input that it stands for.
        repaired.push_str(output);
        rest = &rest[output.len()..];
    }
    repaired + rest
}
