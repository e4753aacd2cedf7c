//! What has happened in a session, in order. Old output is dropped from it, and nothing else is.
//!
//! It is a series of files of JSON Lines, each named after the cursor of the first event it had.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::Result;
use grid_sys::store;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Mailbox, OperationId};

pub(crate) const EVENTS: &str = "events";
/// Holds the name of the last file whose output has been dropped.
const SWEPT: &str = ".swept";
const SEGMENT_BYTES: u64 = 256 << 10;
/// Every line starts so, and goes on with the cursor and the event.
const OPENING: &str = r#"{"v":1,"cursor":"#;

struct Segments(PathBuf);

impl Segments {
    fn list(&self) -> Result<Vec<u64>> {
        let names = store::names(&self.0)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect())
    }

    fn path(&self, first: u64) -> PathBuf {
        self.0.join(format!("{first:020}.jsonl"))
    }

    /// The cursor of the last event that is whole.
    fn cursor(&self) -> Result<u64> {
        loop {
            let Some(first) = self.list()?.pop() else { return Ok(0) };
            let path = self.path(first);
            let Some(bytes) = store::found(fs::read(&path), &path)? else { continue };
            let last = bytes.split_inclusive(|byte| *byte == b'\n').rev().find_map(heading);
            return Ok(last.map_or(first.saturating_sub(1), |(cursor, _)| cursor));
        }
    }
}

/// A whole line's cursor, and whether it is output.
fn heading(line: &[u8]) -> Option<(u64, bool)> {
    let rest = line.strip_suffix(b"\n")?.strip_prefix(OPENING.as_bytes())?;
    let (digits, rest) = rest.split_at(rest.iter().position(|byte| *byte == b',')?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest.starts_with(br#","event":"output""#)))
}

/// The owner's end.
pub struct Journal {
    segments: Segments,
    retention: u64,
    pub(crate) cursor: u64,
    /// The file that is being written, and its size.
    file: Option<(File, u64)>,
    /// The operation that output and tool calls belong to.
    pub(crate) turn: Option<OperationId>,
}

impl Journal {
    pub fn open(mailbox: &Mailbox, retention: u64) -> Result<Self> {
        let segments = Segments(mailbox.dir.join(EVENTS));
        Ok(Self { cursor: segments.cursor()?, segments, retention, file: None, turn: None })
    }

    /// A full disk loses output, and the agent goes on.
    pub fn output(&mut self, text: &str) {
        let _ = self.append("output", json!({ "text": text }));
    }

    pub(crate) fn append(&mut self, event: &str, fields: Value) -> Result<()> {
        let mut line = json!({ "v": 1, "cursor": self.cursor + 1, "event": event, "at": Timestamp::now(), "operation": self.turn });
        if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields) {
            line.extend(fields);
        }
        let line = format!("{line}\n");
        // After a write that failed half way, or another owner's, a new file begins.
        let (mut file, size) = match self.file.take() {
            Some((file, size)) if size < SEGMENT_BYTES.min(self.retention / 4) => (file, size),
            _ => {
                store::make_dir(&self.segments.0)?;
                let file = File::create(self.segments.path(self.cursor + 1))?;
                let _ = self.sweep();
                (file, 0)
            }
        };
        file.write_all(line.as_bytes())?;
        (self.file, self.cursor) = (Some((file, size + line.len() as u64)), self.cursor + 1);
        Ok(())
    }

    /// Drops the output from the files that lie beyond the retention.
    fn sweep(&self) -> Result<()> {
        let marker = self.segments.0.join(SWEPT);
        let swept =
            fs::read_to_string(&marker).ok().and_then(|name| name.parse().ok()).unwrap_or(0);
        let (mut total, mut old) = (0, Vec::new());
        for first in self.segments.list()?.into_iter().rev().take_while(|first| *first > swept) {
            old.extend((total > self.retention).then_some(first));
            total += self.segments.path(first).metadata()?.len();
        }
        for path in old.iter().map(|first| self.segments.path(*first)) {
            let bytes = fs::read(&path)?;
            let lines = bytes.split_inclusive(|byte| *byte == b'\n');
            let kept: Vec<_> = lines
                .filter(|line| heading(line).is_some_and(|(_, is_output)| !is_output))
                .collect();
            match kept.concat() {
                kept if kept.is_empty() => store::remove(&path)?,
                kept if kept.len() < bytes.len() => store::write_bytes(&path, &kept)?,
                _ => {}
            }
        }
        old.first().map_or(Ok(()), |newest| Ok(fs::write(marker, newest.to_string())?))
    }
}

/// A client's end.
pub struct JournalReader {
    segments: Segments,
    /// Of the last event that it has given.
    pub cursor: u64,
    reading: Option<(u64, BufReader<File>)>,
}

impl Mailbox {
    /// Follows the journal from a cursor, or else from its present end.
    pub fn follow(&self, after: Option<u64>) -> Result<JournalReader> {
        let segments = Segments(self.dir.join(EVENTS));
        Ok(JournalReader {
            cursor: after.map_or_else(|| segments.cursor(), Ok)?,
            segments,
            reading: None,
        })
    }

    /// The journal's folder, for one who would watch it.
    pub fn events(&self) -> PathBuf {
        self.dir.join(EVENTS)
    }

    /// When the journal last grew.
    pub fn last_event_at(&self) -> Option<Timestamp> {
        let segments = Segments(self.dir.join(EVENTS));
        segments
            .path(segments.list().ok()?.pop()?)
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .try_into()
            .ok()
    }
}

impl JournalReader {
    /// Gives each event that has come since. Where output has been dropped, an event says so.
    /// `each` says whether to go on.
    pub fn read(&mut self, mut each: impl FnMut(Value) -> Result<bool>) -> Result<()> {
        let mut line = Vec::new();
        loop {
            // Listed first: a file is finished once a later one exists.
            let all = self.segments.list()?;
            let next = match &mut self.reading {
                None => all
                    .iter()
                    .rfind(|first| **first <= self.cursor.saturating_add(1))
                    .or(all.first()),
                Some((current, file)) => {
                    while let read @ 1.. = file.read_until(b'\n', &mut line)? {
                        if !line.ends_with(b"\n") {
                            file.seek_relative(-(read as i64))?;
                            break;
                        }
                        let new = heading(&line).filter(|(cursor, _)| *cursor > self.cursor);
                        if let Some(((cursor, _), Ok(event))) =
                            new.map(|new| (new, serde_json::from_slice(&line)))
                        {
                            if cursor > self.cursor + 1 {
                                each(
                                    json!({ "v": 1, "cursor": cursor - 1, "event": "dropped", "count": cursor - 1 - self.cursor }),
                                )?;
                            }
                            self.cursor = cursor;
                            if !each(event)? {
                                return Ok(());
                            }
                        }
                        line.clear();
                    }
                    line.clear();
                    all.iter().find(|first| *first > current)
                }
            };
            let Some((first, path)) = next.map(|first| (*first, self.segments.path(*first))) else {
                return Ok(());
            };
            if let Some(file) = store::found(File::open(&path), &path)? {
                self.reading = Some((first, BufReader::new(file)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(follower: &mut JournalReader) -> Vec<Value> {
        let mut events = Vec::new();
        follower
            .read(|event| {
                events.push(event);
                Ok(true)
            })
            .unwrap();
        events
    }

    #[test]
    fn only_old_output_is_dropped_and_every_cursor_is_accounted_for() {
        let dir = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::of(dir.path());
        let (mut live, mut seen) = (mailbox.follow(None).unwrap(), 0);
        for owner in 0..4 {
            let mut journal = Journal::open(&mailbox, 4000).unwrap();
            for n in 0..100 {
                journal.output(&"x".repeat(n));
                (n % 25 == 0).then(|| journal.append("result", json!({ "owner": owner })).unwrap());
                seen += read(&mut live).len();
            }
            journal.file.unwrap().0.write_all(br#"{"v":1,"cursor":999,"ev"#).unwrap();
        }
        let events = read(&mut mailbox.follow(Some(0)).unwrap());
        let count = |kind| events.iter().filter(|event| event["event"] == kind).count();
        let dropped: u64 = events.iter().filter_map(|event| event["count"].as_u64()).sum();
        assert_eq!((seen, count("result"), count("output") as u64 + dropped), (416, 16, 400));
        assert!((15..40).contains(&count("output")), "{}", count("output"));
        assert_eq!(read(&mut mailbox.follow(Some(414)).unwrap()).len(), 2);
    }
}
