//! The events of a connection: the agent's own lines, and what its supervisor notes.
//!
//! Both lie in the session's files until they are sent, under the caps that those have.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_mailbox::JournalReader;
use grid_model::Problem;
use grid_model::report::Exit;
use grid_runtime::{Attempt, Tail};
use grid_sys::os::Notice;
use serde_json::{Value, json};

use super::Emit;
use crate::{Event, Service};

/// So many of the supervisor's events are held while the agent's lines go first.
const BATCH: usize = 64;

pub(crate) struct Feed {
    pub(super) name: String,
    attempt: Attempt,
    folders: [PathBuf; 2],
    lines: Tail,
    journal: JournalReader,
    conversation: Option<String>,
    sequence: u64,
    has_more: bool,
}

/// What is left of a feed after a poll.
#[derive(PartialEq)]
pub(super) enum Left {
    More,
    Later,
    Nothing,
}

impl Feed {
    /// One that is not `from_start` has only what comes from now on.
    pub(crate) fn of(name: String, attempt: &Attempt, from_start: bool) -> Result<Self> {
        Ok(Self {
            name,
            attempt: attempt.clone(),
            folders: [attempt.dir().into(), attempt.mailbox().events()],
            lines: attempt.tail(from_start)?,
            journal: attempt.mailbox().follow(from_start.then_some(0))?,
            conversation: None,
            sequence: 0,
            has_more: true,
        })
    }

    pub(super) fn watches(&self, dir: &Path) -> bool {
        self.folders.iter().any(|folder| folder == dir)
    }

    /// A process that dies touches no file, so at a tick it looks unasked.
    pub(super) fn poll(
        &mut self,
        service: &Service,
        notice: &Notice,
        is_tick: bool,
        emit: Emit,
    ) -> Result<Left> {
        if is_tick {
            self.folders.iter().for_each(|dir| drop(service.notifier.watch(dir)));
        }
        let is_named = match notice {
            Notice::Paths(paths) => {
                paths.iter().filter_map(|path| path.parent()).any(|dir| self.watches(dir))
            }
            Notice::Overflow => true,
        };
        if !is_named && !is_tick && !self.has_more {
            return Ok(Left::Later);
        }
        // Where it was `emit` that failed, it fails again below.
        let ending = match self.pass_on(service, emit) {
            Ok(false) => return Ok(if self.has_more { Left::More } else { Left::Later }),
            Ok(true) => service.disconnect(&self.name).and_then(|()| self.attempt.exit()),
            Err(error) => service.disconnect(&self.name).and(Err(error)),
        };
        let failure = |message: String| ("transport_error", json!({ "message": message }));
        let (kind, payload) = match ending {
            Ok(Some(exit @ Exit { inferred: false, .. })) => {
                ("transport_closed", json!({ "exit": exit }))
            }
            Ok(_) => failure("its supervisor ended without recording an exit".into()),
            Err(error) => failure(Problem::of(&error).message),
        };
        emit(self.event(kind, payload)).map(|()| Left::Nothing)
    }

    /// Says whether all has been sent that there will ever be.
    fn pass_on(&mut self, service: &Service, emit: Emit) -> Result<bool> {
        // In this order, each look finds all that came before what the last one found.
        let (has_owner, mut noted) = (self.attempt.has_owner()?, Vec::new());
        self.journal.read(|event| {
            noted.extend(
                Some(event)
                    .filter(|event| event["event"] != "output" && event["event"] != "dropped"),
            );
            Ok(noted.len() < BATCH)
        })?;
        (self.has_more, self.conversation) = (noted.len() == BATCH, self.attempt.conversation());
        let mut lines = std::mem::take(&mut self.lines);
        lines.read(&self.attempt.clone(), |line| {
            let (kind, payload) = native(line);
            let call = [&payload["request"]["tool_use_id"], &payload["params"]["itemId"]]
                .into_iter()
                .find_map(Value::as_str);
            if let Some((id, call)) = payload.get("request_id").or(payload.get("id")).zip(call) {
                service.note_request(&self.name, id, call);
            }
            emit(self.event(&kind, payload))
        })?;
        self.lines = lines;
        for mut event in noted {
            if let Some(approval) = event["approval"].as_str() {
                event["request_id"] = format!("{approval}.{}", event["generation"]).into();
            }
            emit(self.event(&format!("grid.{}", event["event"].as_str().unwrap_or("")), event))?;
        }
        Ok(!has_owner && !self.has_more)
    }

    fn event(&mut self, kind: &str, payload: Value) -> Event {
        self.sequence += 1;
        Event::Runtime {
            connection: self.name.clone(),
            session_id: self.conversation.clone(),
            sequence: self.sequence,
            event: Value::from_iter([("kind", kind.into()), ("payload", payload)]),
        }
    }
}

/// A line of the agent's as its own event. What it wrote to stderr is text.
fn native(line: &str) -> (String, Value) {
    let Some(event) = serde_json::from_str(line).ok().filter(Value::is_object) else {
        return ("grid.text".into(), json!({ "text": line }));
    };
    let kind = [&event["type"], &event["method"]].into_iter().find_map(Value::as_str);
    // Only grid can end a connection, or speak in its own name.
    let is_ours = |kind: &&str| kind.starts_with("grid.") || kind.starts_with("transport_");
    (kind.filter(|kind| !is_ours(kind)).unwrap_or("response").into(), event)
}
