//! What the two ends of a transcript say of it.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use grid_model::text;
use jiff::Timestamp;
use serde::Serialize;

use crate::format::{Facts, Format, Row, known};
use crate::lines::{self, Stamp};
use crate::message::{Metadata, as_map};
use crate::{Harness, Locator, Message, Role};

/// How far from each end a glance reads, if it has not found what it needs before.
const REACH: u64 = 4 << 20;
const PREVIEW_BYTES: usize = 500;
const TITLE_BYTES: usize = 120;
/// How many previews of each end a search has to go on.
const SEARCHED: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Preview {
    role: Role,
    pub(crate) content: String,
    #[serde(serialize_with = "as_map")]
    metadata: Metadata,
}

impl Preview {
    fn of(message: &Message) -> Option<Self> {
        let is_spoken = message.is_prompt() || message.role == Role::Assistant;
        let said = message.texts().map(str::trim).find(|said| is_spoken && !said.is_empty())?;
        let at = message.meta("timestamp").map(|at| ("timestamp", at.into()));
        let content = text::head(said, PREVIEW_BYTES).into();
        Some(Self { role: message.role, content, metadata: at.into_iter().collect() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Glance {
    pub(crate) locator: Locator,
    pub(crate) cwd: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) parent: Option<String>,
    pub(crate) updated_at_ms: i64,
    /// Oldest first.
    pub(crate) opening: Vec<Preview>,
    /// Newest first.
    pub(crate) closing: Vec<Preview>,
}

/// Claude Code's rows may name the session that they were copied from, so its file's name counts.
pub(crate) fn session_id(harness: Harness, path: &Path, facts: &Facts) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    known(&facts.id).unwrap_or_else(|| match harness {
        Harness::ClaudeCode => stem.into(),
        Harness::Codex => text::tail(&stem, 36).into(),
        Harness::Pi => stem.rsplit('_').next().unwrap_or("").into(),
    })
}

fn until(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// The session that the first line names as the parent.
pub(crate) fn parent(harness: Harness, path: &Path) -> Option<String> {
    let ((file, stamp), mut parent) = (lines::open(path).ok()?, None);
    let read = lines::forwards(&file, 0..stamp.size.min(REACH), |line| {
        let take = |row: Row| known(&row.facts.parent);
        parent = line.bytes.and_then(|line| Format::of(harness, path).read(line, take)).flatten();
        ControlFlow::Break(())
    });
    read.ok().and(parent)
}

/// Gives no glance for a file that holds no conversation yet. A `deep` one has more previews.
pub(crate) fn at(harness: Harness, path: &Path, deep: bool) -> io::Result<(Stamp, Option<Glance>)> {
    let ((file, stamp), format) = (lines::open(path)?, Format::of(harness, path));
    let wanted = if deep { SEARCHED } else { 1 };
    let (mut facts, mut opening, mut has_flaws) = (Facts::default(), Vec::new(), false);
    lines::forwards(&file, 0..stamp.size.min(REACH), |line| {
        let line = line.bytes.unwrap_or_default();
        let read = format.read(line, |row| {
            let row = facts.own(row);
            facts.learn(&row.facts, true);
            opening.extend(row.messages.iter().filter_map(Preview::of));
        });
        has_flaws |= read.is_none() && line.ends_with(b"\n") && !line.trim_ascii().is_empty();
        until(opening.len() >= wanted)
    })?;

    let (mut late, mut closing, mut updated) = (Facts::default(), Vec::new(), None);
    lines::backwards(&file, stamp.size.saturating_sub(REACH)..stamp.size, |line| {
        format.read(line, |row| {
            let row = facts.own(row);
            late.learn(&row.facts, false);
            let time = |message: &Message| message.meta("timestamp")?.parse::<Timestamp>().ok();
            updated = updated.or_else(|| row.messages.last().and_then(time));
            closing.extend(row.messages.iter().rev().filter_map(Preview::of));
        });
        let has_answer = closing.iter().any(|preview| preview.role == Role::Assistant);
        until(closing.len() >= SEARCHED || closing.len() >= wanted && has_answer)
    })?;
    facts.learn(&late, true);
    opening.truncate(wanted);
    closing.truncate(SEARCHED);

    if facts.id.is_empty() && facts.cwd.is_empty() && opening.is_empty() && closing.is_empty() {
        let junk = || io::Error::other("it is no transcript");
        return if has_flaws { Err(junk()) } else { Ok((stamp, None)) };
    }
    let named = [&*facts.name, &*facts.title].into_iter().find(|name| !name.is_empty());
    let title = named.or(opening.first().map(|first| &*first.content));
    let glance = Glance {
        locator: Locator::new(harness, session_id(harness, path, &facts), path.into()),
        cwd: known(&facts.cwd),
        title: title.map(|title| text::one_line(text::head(title, TITLE_BYTES))),
        model: known(&facts.model),
        parent: known(&facts.parent),
        updated_at_ms: updated.map_or(stamp.modified_ms(), Timestamp::as_millisecond),
        opening,
        closing,
    };
    Ok((stamp, Some(glance)))
}
