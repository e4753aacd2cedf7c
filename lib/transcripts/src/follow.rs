//! Following a transcript: a snapshot, and then the messages that are appended to it.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::homes::Locator;
use crate::lines::{self, FileStamp};
use crate::load::session_in_view;
use crate::message::Message;
use crate::session::{Session, View};
use crate::transcript::{Caching, Transcript, cannot_read};

/// How much of each end of the part that was read is compared again before an append is believed.
const EDGE_BYTES: usize = 32 << 10;
/// No more messages are added to a change once their lines have reached this size.
const BATCH_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SnapshotReason {
    Initial,
    /// Messages that the client has were changed or removed.
    HistoryRewritten,
    /// Another file has taken the transcript's place.
    SourceChanged,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    /// This session replaces all that the client has.
    SessionSnapshot {
        reason: SnapshotReason,
        session: Box<Session>,
    },
    MessagesAppended {
        session_id: String,
        messages: Vec<Message>,
        total_message_count: usize,
    },
    WatchError {
        recoverable: bool,
        message: String,
    },
}

/// Enough of the bytes that were read to show later that the file still begins with them.
///
/// It is made from the very bytes that were parsed, since the file may change at any time.
#[derive(Default)]
struct Fingerprint {
    hasher: DefaultHasher,
    first_bytes: Vec<u8>,
    last_bytes: Vec<u8>,
}

impl Fingerprint {
    /// Adds the next line. An empty `line` stands for one that was too long to read.
    fn add_line(&mut self, line: &[u8]) {
        self.hasher.write(line);
        let room = EDGE_BYTES - self.first_bytes.len();
        self.first_bytes.extend(&line[..line.len().min(room)]);
        if line.is_empty() || line.len() >= EDGE_BYTES {
            self.last_bytes.clear();
        } else if self.last_bytes.len() > 2 * EDGE_BYTES {
            self.last_bytes.drain(..EDGE_BYTES);
        }
        self.last_bytes.extend(&line[line.len().saturating_sub(EDGE_BYTES)..]);
    }

    /// Compares the two ends of the file's first `length` bytes.
    fn matches_edges(&self, file: &File, length: u64) -> io::Result<bool> {
        let first = 0..self.first_bytes.len() as u64;
        let last = length - self.last_bytes.len() as u64..length;
        Ok(lines::read(file, first)? == self.first_bytes
            && lines::read(file, last)? == self.last_bytes)
    }

    /// Compares all of the file's first `length` bytes.
    fn matches_all(&self, file: &File, length: u64) -> io::Result<bool> {
        let mut hasher = DefaultHasher::new();
        lines::forwards(file, 0..length, |line| {
            hasher.write(line.bytes.unwrap_or_default());
            ControlFlow::Continue(())
        })?;
        Ok(hasher.finish() == self.hasher.finish())
    }
}

pub struct Follower {
    transcript: Transcript,
    fingerprint: Fingerprint,
    view: View,
    /// How many of the messages the client has been given.
    given: usize,
    /// The error that was last reported. The next change after an error is a snapshot.
    last_error: Option<String>,
}

impl Follower {
    /// Returns the follower, and the first snapshot.
    pub fn start(locator: &Locator, view: View) -> Result<(Self, Change)> {
        let (transcript, fingerprint) = read_from_start(locator, view)?;
        let mut follower = Self { transcript, fingerprint, view, given: 0, last_error: None };
        let snapshot = follower.snapshot(SnapshotReason::Initial)?;
        Ok((follower, snapshot))
    }

    /// Whether a poll may have something to give. This does not read the file's content.
    pub fn is_behind(&self) -> bool {
        self.given < self.transcript.message_count()
            || self.last_error.is_some()
            || self.current_stamp().ok() != Some(self.transcript.stamp)
    }

    /// Returns the next change, if there is one. An error is reported once, and following goes on.
    pub fn poll(&mut self) -> Option<Change> {
        let message = match self.next_change() {
            Ok(change) => return change,
            Err(error) => format!("{error:#}"),
        };
        if self.last_error.as_ref() == Some(&message) {
            return None;
        }
        self.last_error = Some(message.clone());
        Some(Change::WatchError { recoverable: true, message })
    }

    fn current_stamp(&self) -> io::Result<FileStamp> {
        FileStamp::read(self.transcript.locator.path())
    }

    fn next_change(&mut self) -> Result<Option<Change>> {
        let stamp = self.current_stamp().with_context(|| cannot_read(&self.transcript.locator))?;
        let is_same_file = stamp.is_same_file(&self.transcript.stamp);
        // A read fails if the file is cut short meanwhile, which is a rewrite like any other.
        if is_same_file
            && self.last_error.is_none()
            && self.is_prefix_intact(stamp).unwrap_or(false)
            && let Ok(change) = self.read_appended(stamp)
        {
            return Ok(change);
        }
        let (transcript, fingerprint) = read_from_start(&self.transcript.locator, self.view)?;
        self.transcript = transcript;
        self.fingerprint = fingerprint;
        let reason = if is_same_file {
            SnapshotReason::HistoryRewritten
        } else {
            SnapshotReason::SourceChanged
        };
        self.snapshot(reason).map(Some)
    }

    /// Whether the file, whose stamp is now `stamp`, still begins with the bytes that have been read.
    fn is_prefix_intact(&self, stamp: FileStamp) -> io::Result<bool> {
        let Transcript { file, offset, stamp: old_stamp, .. } = &self.transcript;
        if stamp.size < *offset || !self.fingerprint.matches_edges(file, *offset)? {
            return Ok(false);
        }
        if stamp.size > old_stamp.size || stamp == *old_stamp {
            return Ok(true);
        }
        // The file was written to and did not grow, which no append explains.
        self.fingerprint.matches_all(file, *offset)
    }

    fn read_appended(&mut self, stamp: FileStamp) -> Result<Option<Change>> {
        self.transcript.stamp = stamp;
        let unchanged =
            self.transcript.read_more(Caching::None, |line| self.fingerprint.add_line(line))?;
        // An appended row can change earlier messages, as a rewind or a compaction does.
        if unchanged < self.given {
            return self.snapshot(SnapshotReason::HistoryRewritten).map(Some);
        }
        self.next_batch()
    }

    fn snapshot(&mut self, reason: SnapshotReason) -> Result<Change> {
        let session = Box::new(session_in_view(&mut self.transcript, self.view)?);
        self.given = session.total_message_count;
        self.last_error = None;
        Ok(Change::SessionSnapshot { reason, session })
    }

    /// The next messages that the client has not been given, if there are any.
    fn next_batch(&mut self) -> Result<Option<Change>> {
        let refs = self.transcript.message_refs();
        let mut end = self.given;
        let mut bytes = 0;
        while end < refs.len() && bytes < BATCH_BYTES {
            bytes += self.transcript.line_bytes(&refs[end]);
            end += 1;
        }
        if end == self.given {
            return Ok(None);
        }
        let messages =
            self.transcript.messages(self.given..end, &|message| self.view.trim(message))?;
        self.given = end;
        let session_id = self.transcript.session_id();
        Ok(Some(Change::MessagesAppended { session_id, messages, total_message_count: end }))
    }
}

fn read_from_start(locator: &Locator, view: View) -> Result<(Transcript, Fingerprint)> {
    let mut transcript = Transcript::open(locator, view.compacted())?;
    let mut fingerprint = Fingerprint::default();
    transcript.read_more(view.caching(), |line| fingerprint.add_line(line))?;
    Ok((transcript, fingerprint))
}
