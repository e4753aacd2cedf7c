//! What has happened in a session, in order. Old output is dropped from it, and nothing else is.
//!
//! The journal is a series of segments: files of JSON Lines, each named after the cursor of the
//! first event that it had.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::Result;
use grid_sys::store;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::event::{EventKind, JournalEvent};
use crate::request::OperationId;

/// Holds the name of the last segment whose output has been dropped.
const SWEPT: &str = ".swept";
const SEGMENT_BYTES: u64 = 256 << 10;
/// Every line starts with this, and goes on with the cursor and the kind of event.
const LINE_START: &str = r#"{"v":1,"cursor":"#;

/// The journal's folder.
pub(crate) struct Segments {
    pub(crate) dir: PathBuf,
}

impl Segments {
    /// The first cursor of each segment, in order.
    fn list(&self) -> Result<Vec<u64>> {
        let names = store::names(&self.dir)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect())
    }

    fn path(&self, first: u64) -> PathBuf {
        self.dir.join(format!("{first:020}.jsonl"))
    }

    /// The cursor of the last event that was written in full.
    pub(crate) fn last_cursor(&self) -> Result<u64> {
        loop {
            let Some(first) = self.list()?.pop() else { return Ok(0) };
            let path = self.path(first);
            let Some(bytes) = store::found(fs::read(&path), &path)? else { continue };
            let last = lines(&bytes).rev().find_map(Heading::of);
            return Ok(last.map_or(first.saturating_sub(1), |heading| heading.cursor));
        }
    }

    pub(crate) fn last_written_at(&self) -> Option<Timestamp> {
        let newest = self.path(self.list().ok()?.pop()?);
        newest.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    /// Drops the output from the segments that lie before the last `retention` bytes.
    fn drop_old_output(&self, retention: u64) -> Result<()> {
        let marker = self.dir.join(SWEPT);
        let swept =
            fs::read_to_string(&marker).ok().and_then(|name| name.parse().ok()).unwrap_or(0);
        let mut newer_bytes = 0;
        let mut old = Vec::new();
        for first in self.list()?.into_iter().rev().take_while(|first| *first > swept) {
            if newer_bytes > retention {
                old.push(first);
            }
            newer_bytes += self.path(first).metadata()?.len();
        }
        for first in &old {
            self.drop_output(*first)?;
        }
        if let Some(newest) = old.first() {
            fs::write(marker, newest.to_string())?;
        }
        Ok(())
    }

    fn drop_output(&self, first: u64) -> Result<()> {
        let path = self.path(first);
        let bytes = fs::read(&path)?;
        let is_kept = |line: &&[u8]| Heading::of(line).is_some_and(|heading| !heading.is_output);
        let kept = lines(&bytes).filter(is_kept).collect::<Vec<_>>().concat();
        if kept.is_empty() {
            store::remove(&path)?;
        } else if kept.len() < bytes.len() {
            store::write_bytes(&path, &kept)?;
        }
        Ok(())
    }
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// What the start of a line says, which can be read without parsing the rest.
struct Heading {
    cursor: u64,
    is_output: bool,
}

impl Heading {
    /// A line that was not written in full has no heading.
    fn of(line: &[u8]) -> Option<Self> {
        let rest = line.strip_suffix(b"\n")?.strip_prefix(LINE_START.as_bytes())?;
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| *byte == b',')?);
        Some(Self {
            cursor: str::from_utf8(digits).ok()?.parse().ok()?,
            is_output: rest.starts_with(br#","event":"output""#),
        })
    }
}

/// Writes the journal. Only the session's owner has one.
pub struct Journal {
    segments: Segments,
    retention: u64,
    /// The cursor of the last event that was written.
    pub(crate) cursor: u64,
    writing: Option<SegmentWriter>,
    /// The prompt that output and tool calls belong to.
    pub(crate) turn: Option<OperationId>,
}

struct SegmentWriter {
    file: File,
    bytes: u64,
}

impl Journal {
    pub(crate) fn open(segments: Segments, retention: u64) -> Result<Self> {
        let cursor = segments.last_cursor()?;
        Ok(Self { segments, retention, cursor, writing: None, turn: None })
    }

    /// Records the agent's output. On a full disk the output is lost, and the agent goes on.
    pub fn output(&mut self, text: String) {
        let _ = self.append(EventKind::Output { text });
    }

    /// Records an event of the present turn, if there is one.
    pub(crate) fn append(&mut self, kind: EventKind) -> Result<()> {
        self.append_for(self.turn.clone(), kind)
    }

    pub(crate) fn append_for(
        &mut self,
        operation: Option<OperationId>,
        kind: EventKind,
    ) -> Result<()> {
        let mut event = JournalEvent::new(self.cursor + 1, kind);
        event.at = Some(Timestamp::now());
        event.operation = operation.into();
        let line = serde_json::to_string(&event)? + "\n";
        // A new segment also begins after a write that failed half way, and after another owner's.
        let mut segment = match self.writing.take() {
            Some(segment) if segment.bytes < SEGMENT_BYTES.min(self.retention / 4) => segment,
            _ => self.begin_segment()?,
        };
        segment.file.write_all(line.as_bytes())?;
        segment.bytes += line.len() as u64;
        self.writing = Some(segment);
        self.cursor += 1;
        Ok(())
    }

    fn begin_segment(&self) -> Result<SegmentWriter> {
        store::make_dir(&self.segments.dir)?;
        let file = File::create(self.segments.path(self.cursor + 1))?;
        let _ = self.segments.drop_old_output(self.retention);
        Ok(SegmentWriter { file, bytes: 0 })
    }
}

/// A client's position in the journal.
pub struct JournalReader {
    segments: Segments,
    /// The cursor of the last event that was given.
    pub cursor: u64,
    reading: Option<SegmentReader>,
}

struct SegmentReader {
    first: u64,
    file: BufReader<File>,
}

impl SegmentReader {
    /// Reads the next line into `line`, and says whether there is one. A line that is still being
    /// written is left for later.
    fn next_line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        let read = self.file.read_until(b'\n', line)?;
        let is_whole = line.ends_with(b"\n");
        if !is_whole {
            self.file.seek_relative(-(read as i64))?;
        }
        Ok(is_whole)
    }
}

impl JournalReader {
    pub(crate) fn new(segments: Segments, cursor: u64) -> Self {
        Self { segments, cursor, reading: None }
    }

    /// Gives each event that has come since the last call, for as long as `each` returns true.
    /// Where output has been dropped, a `dropped` event says so.
    ///
    /// Each is a [`JournalEvent`] as it was written, so that what a later version adds is passed on.
    pub fn read(&mut self, mut each: impl FnMut(Value) -> Result<bool>) -> Result<()> {
        loop {
            // The segments are listed first, since one is finished only once a later one exists.
            let all = self.segments.list()?;
            if !self.read_segment(&mut each)? {
                return Ok(());
            }
            let wanted = self.cursor.saturating_add(1);
            let next = match &self.reading {
                Some(current) => all.iter().find(|first| **first > current.first),
                None => all.iter().rfind(|first| **first <= wanted).or(all.first()),
            };
            let Some(&first) = next else { return Ok(()) };
            let path = self.segments.path(first);
            if let Some(file) = store::found(File::open(&path), &path)? {
                self.reading = Some(SegmentReader { first, file: BufReader::new(file) });
            }
        }
    }

    /// Gives the rest of the present segment, and says whether `each` wants more.
    fn read_segment(&mut self, each: &mut impl FnMut(Value) -> Result<bool>) -> Result<bool> {
        let Some(segment) = &mut self.reading else { return Ok(true) };
        let mut line = Vec::new();
        while segment.next_line(&mut line)? {
            let Some(Heading { cursor, .. }) = Heading::of(&line) else { continue };
            if cursor <= self.cursor {
                continue;
            }
            let Ok(event) = serde_json::from_slice(&line) else { continue };
            let count = cursor - 1 - self.cursor;
            if count > 0 {
                each(json!(JournalEvent::new(cursor - 1, EventKind::Dropped { count })))?;
            }
            self.cursor = cursor;
            if !each(event)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answer::Answer;

    fn read(reader: &mut JournalReader) -> Vec<Value> {
        let mut events = Vec::new();
        let keep = |event| {
            events.push(event);
            Ok(true)
        };
        reader.read(keep).unwrap();
        events
    }

    #[test]
    fn only_old_output_is_dropped_and_every_cursor_is_accounted_for() {
        let dir = tempfile::tempdir().unwrap();
        let segments = || Segments { dir: dir.path().join("events") };
        let mut live = JournalReader::new(segments(), 0);
        let mut seen = 0;
        for _owner in 0..4 {
            let mut journal = Journal::open(segments(), 4000).unwrap();
            for n in 0..100 {
                journal.output("x".repeat(n));
                if n % 25 == 0 {
                    journal.append(EventKind::Result { result: Answer::done().into() }).unwrap();
                }
                seen += read(&mut live).len();
            }
            journal.writing.unwrap().file.write_all(br#"{"v":1,"cursor":999,"ev"#).unwrap();
        }
        let events = read(&mut JournalReader::new(segments(), 0));
        let count = |kind| events.iter().filter(|event| event["event"] == kind).count();
        let dropped: u64 = events.iter().filter_map(|event| event["count"].as_u64()).sum();
        assert_eq!((seen, count("result"), count("output") as u64 + dropped), (416, 16, 400));
        assert!((15..40).contains(&count("output")), "{}", count("output"));
        assert_eq!(read(&mut JournalReader::new(segments(), 414)).len(), 2);
    }
}
