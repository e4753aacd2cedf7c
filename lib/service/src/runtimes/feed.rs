//! The events of a connection: the agent's own lines of output, and its supervisor's journal.
//!
//! Nothing is buffered here. Both stay in the session's files, whose size is capped, until they are sent.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_mailbox::JournalReader;
use grid_model::Problem;
use grid_model::report::Exit;
use grid_runtime::{Attempt, Tail};
use grid_sys::os::Notice;
use serde_json::{Value, json};

use super::connections::{Connection, Runtimes};
use crate::poll::{Emit, Poll};
use crate::reply::Notification;

/// The most journal events that one poll reads. They are held until the agent's lines have been sent.
const JOURNAL_BATCH: usize = 64;

pub(crate) struct Feed {
    attempt: Attempt,
    /// The folders of the agent's output and of the journal.
    folders: [PathBuf; 2],
    output: Tail,
    journal: JournalReader,
    numbering: Numbering,
    /// Whether the last poll may have left events in the journal.
    has_more: bool,
}

/// The state of a feed after a poll.
#[derive(PartialEq)]
pub(crate) enum FeedState {
    /// More events can be read at once.
    HasMore,
    /// All events so far have been sent.
    Waiting,
    /// The agent is gone, and its last event has been sent.
    Ended,
}

/// Wraps a connection's events as notifications, and numbers them.
struct Numbering {
    connection: String,
    conversation: Option<String>,
    last_sequence: u64,
}

impl Numbering {
    fn next(&mut self, kind: &str, payload: Value) -> Notification {
        self.last_sequence += 1;
        Notification::Runtime {
            connection: self.connection.clone(),
            session_id: self.conversation.clone(),
            sequence: self.last_sequence,
            event: Value::from_iter([("kind", kind.into()), ("payload", payload)]),
        }
    }
}

impl Feed {
    /// The feed of an agent that this service started has all of its events. The feed of an agent that
    /// was joined has only those from now on.
    pub(super) fn new(name: &str, connection: &Connection) -> Result<Self> {
        let attempt = &connection.attempt;
        let from_start = connection.owns_agent;
        Ok(Self {
            attempt: attempt.clone(),
            folders: [attempt.dir().into(), attempt.mailbox().events()],
            output: attempt.tail(from_start)?,
            journal: attempt.mailbox().follow(from_start.then_some(0))?,
            numbering: Numbering { connection: name.into(), conversation: None, last_sequence: 0 },
            has_more: true,
        })
    }

    pub(crate) fn connection_name(&self) -> &str {
        &self.numbering.connection
    }

    pub(crate) fn watches(&self, dir: &Path) -> bool {
        self.folders.iter().any(|folder| folder == dir)
    }

    pub(crate) fn poll(
        &mut self,
        runtimes: &Runtimes,
        poll: &Poll,
        emit: Emit,
    ) -> Result<FeedState> {
        if poll.is_tick {
            for folder in &self.folders {
                poll.notifier.watch(folder);
            }
        }
        let has_changed = match &poll.notice {
            Notice::Paths(paths) => {
                paths.iter().filter_map(|path| path.parent()).any(|dir| self.watches(dir))
            }
            Notice::Overflow => true,
        };
        // A process that dies changes no file, so every tick reads too.
        if !has_changed && !poll.is_tick && !self.has_more {
            return Ok(FeedState::Waiting);
        }
        let sent = self.send_new_events(runtimes, emit);
        if let Ok(state @ (FeedState::HasMore | FeedState::Waiting)) = sent {
            return Ok(state);
        }

        // The agent is gone, or sending has failed. If `emit` was at fault, it fails again below.
        let disconnected = runtimes.disconnect(self.connection_name());
        let exit = disconnected.and(sent).and_then(|_| self.attempt.exit());
        emit(self.closing_event(exit))?;
        Ok(FeedState::Ended)
    }

    fn closing_event(&mut self, exit: Result<Option<Exit>>) -> Notification {
        let message = match exit {
            Ok(Some(exit)) if !exit.inferred => {
                return self.numbering.next("transport_closed", json!({ "exit": exit }));
            }
            Ok(_) => "its supervisor ended without recording an exit".into(),
            Err(error) => Problem::of(&error).message,
        };
        self.numbering.next("transport_error", json!({ "message": message }))
    }

    fn send_new_events(&mut self, runtimes: &Runtimes, emit: Emit) -> Result<FeedState> {
        // The order of reading is the supervisor's lock, the journal, and then the output. So the
        // journal is complete if the supervisor was gone, and the output has every line that came
        // before the journal's events.
        let has_owner = self.attempt.has_owner()?;
        let journal_events = self.read_journal()?;
        self.has_more = journal_events.len() == JOURNAL_BATCH;
        self.numbering.conversation = self.attempt.conversation();

        self.output.read(&self.attempt, |line| {
            let (kind, payload) = parse_output_line(line);
            if let Some((request_id, call_id)) = approval_request_ids(&payload) {
                runtimes.remember_agent_request(&self.numbering.connection, request_id, call_id);
            }
            emit(self.numbering.next(&kind, payload))
        })?;
        for mut event in journal_events {
            if let Some(approval) = event["approval"].as_str() {
                event["request_id"] = format!("{approval}.{}", event["generation"]).into();
            }
            let kind = format!("grid.{}", event["event"].as_str().unwrap_or(""));
            emit(self.numbering.next(&kind, event))?;
        }

        Ok(if self.has_more {
            FeedState::HasMore
        } else if has_owner {
            FeedState::Waiting
        } else {
            FeedState::Ended
        })
    }

    /// Reads a batch of the journal, without its copy of the output.
    fn read_journal(&mut self) -> Result<Vec<Value>> {
        let mut events = Vec::new();
        self.journal.read(|event| {
            if event["event"] != "output" && event["event"] != "dropped" {
                events.push(event);
            }
            Ok(events.len() < JOURNAL_BATCH)
        })?;
        Ok(events)
    }
}

/// Turns a line of the agent's into an event's kind and payload. A line that is no JSON object, such
/// as one from stderr, becomes `grid.text`.
fn parse_output_line(line: &str) -> (String, Value) {
    let Some(event) = serde_json::from_str(line).ok().filter(Value::is_object) else {
        return ("grid.text".into(), json!({ "text": line }));
    };
    // An agent must not be able to end the connection, or to speak in grid's name.
    let is_reserved = |kind: &str| kind.starts_with("grid.") || kind.starts_with("transport_");
    let kind = match event["type"].as_str().or(event["method"].as_str()) {
        Some(kind) if !is_reserved(kind) => kind,
        _ => "response",
    };
    (kind.into(), event)
}

/// The ids of the request and of its tool call, if Claude Code or Codex is asking for approval.
fn approval_request_ids(event: &Value) -> Option<(&Value, &str)> {
    let request_id = event.get("request_id").or(event.get("id"))?;
    let call_id = event["request"]["tool_use_id"].as_str().or(event["params"]["itemId"].as_str())?;
    Some((request_id, call_id))
}
