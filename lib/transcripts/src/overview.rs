//! What a listing shows of a transcript, which is read from the two ends of its file.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use grid_model::text;
use jiff::Timestamp;
use serde::Serialize;

use crate::format::{self, Facts, Format, non_empty};
use crate::homes::{Harness, Locator};
use crate::lines::{self, FileStamp};
use crate::message::{Message, Metadata, Role, as_map};

/// How much of each end is read, unless enough messages are found sooner.
const MAX_END_BYTES: u64 = 4 << 20;
const MAX_PREVIEW_BYTES: usize = 500;
const MAX_TITLE_BYTES: usize = 120;
/// The most previews that are kept of each end.
const MAX_PREVIEWS: usize = 4;

/// What an overview is read for, which decides how many previews it needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Listing,
    Search,
}

impl Depth {
    fn wanted_previews(self) -> usize {
        match self {
            Self::Listing => 1,
            Self::Search => MAX_PREVIEWS,
        }
    }
}

/// The start of a prompt or of an answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Preview {
    role: Role,
    pub(crate) content: String,
    #[serde(serialize_with = "as_map")]
    metadata: Metadata,
}

impl Preview {
    fn of(message: &Message) -> Option<Self> {
        if !message.is_prompt() && message.role != Role::Assistant {
            return None;
        }
        let text = message.texts().map(str::trim).find(|text| !text.is_empty())?;
        let metadata = match message.meta("timestamp") {
            Some(timestamp) => vec![("timestamp", timestamp.into())],
            None => Vec::new(),
        };
        Some(Self {
            role: message.role,
            content: text::head(text, MAX_PREVIEW_BYTES).into(),
            metadata,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Overview {
    pub(crate) locator: Locator,
    pub(crate) cwd: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) model: Option<String>,
    /// The id of the session that started this one as a subagent.
    pub(crate) parent: Option<String>,
    pub(crate) updated_at_ms: i64,
    /// Oldest first.
    pub(crate) first_previews: Vec<Preview>,
    /// Newest first.
    pub(crate) last_previews: Vec<Preview>,
}

/// What the first lines of a file say.
#[derive(Default)]
struct Head {
    facts: Facts<'static>,
    previews: Vec<Preview>,
    has_corrupt_lines: bool,
}

/// What the last lines of a file say.
#[derive(Default)]
struct Tail {
    facts: Facts<'static>,
    previews: Vec<Preview>,
    updated_at: Option<Timestamp>,
}

/// Reads a file's overview, which is `None` if the file holds no conversation yet.
pub(crate) fn read(
    harness: Harness,
    path: &Path,
    depth: Depth,
) -> io::Result<(FileStamp, Option<Overview>)> {
    let (file, stamp) = lines::open(path)?;
    let format = Format::of(harness, path);
    let head = read_head(&file, stamp.size, format, depth)?;
    let tail = read_tail(&file, stamp.size, format, depth, &head)?;
    let mut facts = head.facts;
    facts.update_from(&tail.facts);

    let has_previews = !head.previews.is_empty() || !tail.previews.is_empty();
    if facts.id.is_empty() && facts.cwd.is_empty() && !has_previews {
        if head.has_corrupt_lines {
            return Err(io::Error::other("it is no transcript"));
        }
        return Ok((stamp, None));
    }
    let overview = Overview {
        locator: Locator::new(harness, format::session_id(harness, path, &facts), path.into()),
        cwd: non_empty(&facts.cwd),
        title: title(&facts, head.previews.first()),
        model: non_empty(&facts.model),
        parent: non_empty(&facts.parent),
        updated_at_ms: tail.updated_at.map_or(stamp.modified_ms(), Timestamp::as_millisecond),
        first_previews: head.previews,
        last_previews: tail.previews,
    };
    Ok((stamp, Some(overview)))
}

fn read_head(file: &File, size: u64, format: Format, depth: Depth) -> io::Result<Head> {
    let mut head = Head::default();
    lines::forwards(file, 0..size.min(MAX_END_BYTES), |line| {
        let line = line.bytes.unwrap_or_default();
        let parsed = format.parse(line, |row| {
            let row = head.facts.unless_inherited(row);
            head.facts.update_from(&row.facts);
            head.previews.extend(row.messages.iter().filter_map(Preview::of));
        });
        if parsed.is_none() && line.ends_with(b"\n") && !line.trim_ascii().is_empty() {
            head.has_corrupt_lines = true;
        }
        lines::stop_if(head.previews.len() >= depth.wanted_previews())
    })?;
    head.previews.truncate(depth.wanted_previews());
    Ok(head)
}

/// Reads backwards until there are enough previews and, if possible, an answer among them.
fn read_tail(
    file: &File,
    size: u64,
    format: Format,
    depth: Depth,
    head: &Head,
) -> io::Result<Tail> {
    let mut tail = Tail::default();
    lines::backwards(file, size.saturating_sub(MAX_END_BYTES)..size, |line| {
        format.parse(line, |row| {
            let row = head.facts.unless_inherited(row);
            tail.facts.fill_in_from(&row.facts);
            if tail.updated_at.is_none() {
                tail.updated_at = row.messages.last().and_then(timestamp);
            }
            tail.previews.extend(row.messages.iter().rev().filter_map(Preview::of));
        });
        let count = tail.previews.len();
        let has_answer = tail.previews.iter().any(|preview| preview.role == Role::Assistant);
        lines::stop_if(count >= MAX_PREVIEWS || (count >= depth.wanted_previews() && has_answer))
    })?;
    tail.previews.truncate(MAX_PREVIEWS);
    Ok(tail)
}

fn timestamp(message: &Message) -> Option<Timestamp> {
    message.meta("timestamp")?.parse().ok()
}

/// The title that the user or the agent gave, or else the start of the first message.
fn title(facts: &Facts, first: Option<&Preview>) -> Option<String> {
    let title: &str = if !facts.user_title.is_empty() {
        &facts.user_title
    } else if !facts.agent_title.is_empty() {
        &facts.agent_title
    } else {
        &first?.content
    };
    Some(text::one_line(text::head(title, MAX_TITLE_BYTES)))
}

/// Reads only the first line of a file, for the id of the session that started it as a subagent.
pub(crate) fn read_parent_id(harness: Harness, path: &Path) -> Option<String> {
    let (file, stamp) = lines::open(path).ok()?;
    let format = Format::of(harness, path);
    let mut parent = None;
    let read = lines::forwards(&file, 0..stamp.size.min(MAX_END_BYTES), |line| {
        format.parse(line.bytes.unwrap_or_default(), |row| parent = non_empty(&row.facts.parent));
        ControlFlow::Break(())
    });
    read.ok()?;
    parent
}
