//! What a listing shows of a transcript, which is read from the two ends of its file.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use grid_model::text;
use jiff::Timestamp;
use serde::Serialize;

use crate::format::{self, Facts, Format, IdHash, Row, non_empty};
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
    /// The id of the file that this one goes on from.
    pub(crate) base: Option<String>,
    pub(crate) updated_at_ms: i64,
    /// Oldest first.
    pub(crate) first_previews: Vec<Preview>,
    /// Newest first.
    pub(crate) last_previews: Vec<Preview>,
}

/// Claude Code has put the summaries of other conversations into a file too. One counts only if the
/// row that it ends at is among those that were read.
#[derive(Default)]
struct Summaries {
    titles: Vec<(IdHash, String)>,
    rows: Vec<IdHash>,
}

impl Summaries {
    fn take_from(&mut self, row: &mut Row) {
        self.rows.extend(row.id);
        if let Some(last_row) = row.title_of {
            self.titles.push((last_row, std::mem::take(&mut row.facts.agent_title).into()));
        }
    }

    fn own(self) -> Option<String> {
        self.titles
            .into_iter()
            .find(|(last_row, _)| self.rows.contains(last_row))
            .map(|(_, title)| title)
    }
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
    let mut summaries = Summaries::default();
    let head = read_head(&file, stamp.size, format, depth, &mut summaries)?;
    let tail = read_tail(&file, stamp.size, format, depth, &head, &mut summaries)?;
    let mut facts = head.facts;
    facts.update_from(&tail.facts);
    if facts.agent_title.is_empty() {
        facts.agent_title = summaries.own().unwrap_or_default().into();
    }
    if facts.model.is_empty() && harness == Harness::Codex {
        facts.model = read_first_model(&file, stamp.size, format)?.unwrap_or_default().into();
    }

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
        base: facts.base.map(|base| base.file_id),
        updated_at_ms: tail.updated_at.map_or(stamp.modified_ms(), Timestamp::as_millisecond),
        first_previews: head.previews,
        last_previews: tail.previews,
    };
    Ok((stamp, Some(overview)))
}

fn read_head(
    file: &File,
    size: u64,
    format: Format,
    depth: Depth,
    summaries: &mut Summaries,
) -> io::Result<Head> {
    let mut head = Head::default();
    lines::forwards(file, 0..size.min(MAX_END_BYTES), |line| {
        let line = line.bytes.unwrap_or_default();
        let parsed = format.parse(line, |row| {
            let mut row = head.facts.unless_inherited(row);
            summaries.take_from(&mut row);
            head.has_corrupt_lines |= !row.is_understood();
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
    summaries: &mut Summaries,
) -> io::Result<Tail> {
    let mut tail = Tail::default();
    lines::backwards(file, size.saturating_sub(MAX_END_BYTES)..size, |line| {
        format.parse(line, |row| {
            let mut row = head.facts.unless_inherited(row);
            summaries.take_from(&mut row);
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
    Some(as_title(title))
}

pub(crate) fn as_title(text: &str) -> String {
    text::one_line(text::head(text, MAX_TITLE_BYTES))
}

/// Reads on from the start until a row names the model.
fn read_first_model(file: &File, size: u64, format: Format) -> io::Result<Option<String>> {
    let mut model = None;
    lines::forwards(file, 0..size.min(MAX_END_BYTES), |line| {
        format.parse(line.bytes.unwrap_or_default(), |row| model = non_empty(&row.facts.model));
        lines::stop_if(model.is_some())
    })?;
    Ok(model)
}

/// What the first line of a file says.
pub(crate) fn read_header(harness: Harness, path: &Path) -> Option<Facts<'static>> {
    let (file, stamp) = lines::open(path).ok()?;
    let format = Format::of(harness, path);
    let mut facts = None;
    let read = lines::forwards(&file, 0..stamp.size.min(MAX_END_BYTES), |line| {
        facts = format.parse(line.bytes.unwrap_or_default(), |row| row.into_owned().facts);
        ControlFlow::Break(())
    });
    read.ok()?;
    facts
}
