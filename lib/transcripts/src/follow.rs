//! Following a transcript: a snapshot, and then what is appended to it.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::lines::{self, Stamp};
use crate::transcript::{Transcript, cannot_read};
use crate::{Locator, Message, Session, View};

/// So much of each end of what has been read is compared again before an append is believed.
const EDGE_BYTES: u64 = 32 << 10;
/// A change holds more than this only where one message does.
const BATCH_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Initial,
    HistoryRewritten,
    SourceChanged,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    SessionSnapshot { reason: Reason, session: Box<Session> },
    MessagesAppended { session_id: String, messages: Vec<Message>, total_message_count: usize },
    WatchError { recoverable: bool, message: String },
}

pub struct Follower {
    reading: Reading,
    view: View,
    /// How many of the messages the client has been given.
    given: usize,
    /// The error that was last told. A snapshot is owed after it.
    trouble: Option<String>,
}

/// A transcript, and what proves that the part of it that was read is still there.
struct Reading {
    transcript: Transcript,
    digest: DefaultHasher,
    edges: [Vec<u8>; 2],
}

impl Reading {
    fn begin(locator: &Locator, view: View) -> Result<Self> {
        let transcript = Transcript::open(locator, view.display_history)?;
        let mut reading = Self { transcript, digest: DefaultHasher::new(), edges: <_>::default() };
        reading.advance(view.tail_messages.is_none()).map(|_| reading)
    }

    /// The edges are taken from the very bytes that were parsed, as the file may change at any time.
    fn advance(&mut self, keeps: bool) -> Result<usize> {
        let (Self { transcript, digest, edges: [head, tail] }, most) = (self, EDGE_BYTES as usize);
        transcript.advance(keeps, |line| {
            digest.write(line);
            head.extend(&line[..line.len().min(most - head.len())]);
            if line.is_empty() || line.len() >= most {
                tail.clear();
            } else if tail.len() > 2 * most {
                tail.drain(..most);
            }
            tail.extend(&line[line.len().saturating_sub(most)..]);
        })
    }

    fn is_intact(&self, now: Stamp) -> io::Result<bool> {
        let (Transcript { file, offset, stamp, .. }, [head, tail]) =
            (&self.transcript, &self.edges);
        if now.size < *offset
            || lines::read(file, 0..head.len() as u64)? != *head
            || lines::read(file, offset - tail.len() as u64..*offset)? != *tail
        {
            return Ok(false);
        }
        if now.size > stamp.size || now == *stamp {
            return Ok(true);
        }
        // It was written to and did not grow, which no append explains.
        let mut digest = DefaultHasher::new();
        lines::forwards(file, 0..*offset, |line| {
            digest.write(line.bytes.unwrap_or_default());
            ControlFlow::Continue(())
        })?;
        Ok(digest.finish() == self.digest.finish())
    }
}

impl Follower {
    pub fn start(locator: &Locator, view: View) -> Result<(Self, Change)> {
        let reading = Reading::begin(locator, view)?;
        let mut follower = Self { reading, view, given: 0, trouble: None };
        follower.snapshot(Reason::Initial).map(|initial| (follower, initial))
    }

    pub fn locator(&self) -> &Locator {
        &self.reading.transcript.locator
    }

    /// Whether the file looks changed, or more is to be given. It reads nothing.
    pub fn is_behind(&self) -> bool {
        let transcript = &self.reading.transcript;
        self.given < transcript.slots().len()
            || self.trouble.is_some()
            || self.stamp().ok() != Some(transcript.stamp)
    }

    /// The next change. An error is told once, and ends nothing.
    pub fn poll(&mut self) -> Option<Change> {
        self.look().unwrap_or_else(|error| {
            let message = format!("{error:#}");
            let is_new = self.trouble.replace(message.clone()).as_ref() != Some(&message);
            is_new.then_some(Change::WatchError { recoverable: true, message })
        })
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.locator().path().metadata().map(|about| Stamp::of(&about))
    }

    fn look(&mut self) -> Result<Option<Change>> {
        let now = self.stamp().with_context(|| cannot_read(self.locator()))?;
        let is_replaced = now.identity != self.reading.transcript.stamp.identity;
        // A read fails where the file is cut short under it, and that is a rewrite like any other.
        let advanced = (!is_replaced && self.trouble.is_none()).then(|| self.go_on(now).ok());
        if let Some(Some(change)) = advanced.flatten() {
            return Ok(change);
        }
        self.reading = Reading::begin(self.locator(), self.view)?;
        let reason = if is_replaced { Reason::SourceChanged } else { Reason::HistoryRewritten };
        self.snapshot(reason).map(Some)
    }

    /// Gives nothing where the file has to be read from its start.
    fn go_on(&mut self, now: Stamp) -> Result<Option<Option<Change>>> {
        if !self.reading.is_intact(now)? {
            return Ok(None);
        }
        self.reading.transcript.stamp = now;
        if self.reading.advance(false)? < self.given {
            return Ok(Some(Some(self.snapshot(Reason::HistoryRewritten)?)));
        }
        self.appended().map(Some)
    }

    fn snapshot(&mut self, reason: Reason) -> Result<Change> {
        let session = Box::new(self.reading.transcript.viewed(self.view)?);
        (self.given, self.trouble) = (session.total_message_count, None);
        Ok(Change::SessionSnapshot { reason, session })
    }

    fn appended(&mut self) -> Result<Option<Change>> {
        let (transcript, view, mut weight) = (&mut self.reading.transcript, self.view, 0);
        let batch = transcript.slots()[self.given..].iter().take_while(|slot| {
            let has_room = weight < BATCH_BYTES;
            weight += transcript.weight(slot);
            has_room
        });
        let range = self.given..self.given + batch.count();
        if range.is_empty() {
            return Ok(None);
        }
        let messages = transcript.messages(range.clone(), |message| view.trim(message))?;
        self.given = range.end;
        let session_id = transcript.id();
        Ok(Some(Change::MessagesAppended { session_id, messages, total_message_count: range.end }))
    }
}
