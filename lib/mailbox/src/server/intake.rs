//! Turning a request's file into an operation, exactly once.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, count_json_values, text};
use grid_sys::store;
use nix::fcntl::OFlag;
use serde::Deserialize;

use super::state::{Action, InputKind, MailboxServer, SafetyCheck};
use crate::answer::{Answer, Outcome};
use crate::files::{REQUESTS, RESULTS};
use crate::operation::{OpenOperation, OperationState};
use crate::request::{MOST_VALUES, Operation, OperationId, OperationKind, Request};

const MAX_REQUEST_BYTES: u64 = 16 << 20;

/// The fields of a request that are checked before memory is spent on the rest.
#[derive(Deserialize)]
struct Credentials {
    v: u8,
    token: String,
}

fn bad_request(why: impl ToString) -> Problem {
    Code::BadRequest.error(text::head(&why.to_string(), 500))
}

/// Reads a request, and keeps its file open to see later whether the client still holds it.
fn read_request(path: &Path) -> Result<(String, File), Problem> {
    // Opening a named pipe would wait for its writer.
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    let file =
        File::options().read(true).custom_flags(flags.bits()).open(path).map_err(bad_request)?;
    if !file.metadata().is_ok_and(|about| about.is_file() && about.len() <= MAX_REQUEST_BYTES) {
        return Err(bad_request("a request is a plain file of at most 16 MiB"));
    }
    let mut json = String::new();
    text::decoded((&file).take(MAX_REQUEST_BYTES))
        .read_to_string(&mut json)
        .map_err(bad_request)?;
    Ok((json, file))
}

impl MailboxServer {
    /// Takes the requests that wait, in the order of their names. A bad one holds up no other.
    pub fn take_requests(&mut self) {
        let dir = self.mailbox.dir.join(REQUESTS);
        for file in store::names(&dir).unwrap_or_default() {
            let Some(name) = file.strip_suffix(".json") else { continue };
            let path = dir.join(&file);
            let receipt = self.take_request(name, &path).unwrap_or_else(|error| {
                let Problem { code, message, .. } = Problem::of(&error);
                Some(Answer::refused(code, message))
            });
            // A name that is used again must not undo the operation that has it.
            if let Some(receipt) = receipt
                && !name.parse().is_ok_and(|id| self.is_used(&id))
            {
                let _ = store::write_cache(&self.mailbox.path(RESULTS, name), &receipt);
            }
            if fs::remove_file(&path).is_err() {
                let _ = fs::rename(&path, dir.join(format!(".{file}")));
            }
        }
    }

    fn parse_request(&self, json: &str) -> Result<Request, Problem> {
        let Credentials { v, token } = serde_json::from_str(json).map_err(bad_request)?;
        if v != 1 {
            return Err(bad_request(format!("this owner speaks version 1, not {v}")));
        }
        if token != self.config.token && self.checks(SafetyCheck::Token) {
            return Err(Code::StaleRequest.error("the token is not this attempt's"));
        }
        if count_json_values(json) > MOST_VALUES {
            return Err(bad_request("a request has at most 10,000 values"));
        }
        serde_json::from_str(json).map_err(bad_request)
    }

    /// Returns the request's own receipt, if its operation has another name.
    fn take_request(&mut self, name: &str, path: &Path) -> Result<Option<Answer>> {
        let (json, file) = read_request(path)?;
        let Request { operation, held, body, .. } = self.parse_request(&json)?;
        drop(json);
        let id = match operation {
            Some(id) => id,
            None => name.parse().map_err(|bad: Problem| Code::BadRequest.error(bad.message))?,
        };
        if !self.is_repeat(&id, &body)? {
            let ends_with_client = held && body.kind().is_transient();
            self.admit(&body)?;
            self.begin(id.clone(), body)?;
            if ends_with_client && let Some(entry) = self.entry_mut(&id) {
                entry.held = Some(file);
            }
        }
        if id.as_str() == name {
            return Ok(None);
        }
        Ok(Some(Answer { operation: Some(id), ..Outcome::Accepted.into() }))
    }

    /// Whether this operation has been taken before. Its id with another body is an error.
    fn is_repeat(&self, id: &OperationId, body: &Operation) -> Result<bool> {
        if !self.checks(SafetyCheck::Repeat) {
            return Ok(false);
        }
        let has_same_body = if let Some(open) = self.find(id) {
            open.body == *body
        } else if let Some(result) = self.known_result(id)? {
            result.is_of(body)
        } else {
            return Ok(false);
        };
        if !has_same_body {
            bail!(Code::OperationConflict.error(format!("the operation {id} has another body")));
        }
        Ok(true)
    }

    /// Queues the attempt's own prompt, unless there is saved work to go on with.
    pub fn queue_first_prompt(&mut self, id: OperationId, text: String) -> Result<()> {
        if self.has_open(OperationKind::Submit)
            || text.trim().is_empty()
            || self.known_result(&id)?.is_some()
        {
            return Ok(());
        }
        self.begin(id, Operation::Submit { text })
    }

    /// Has the input closed after the prompts that wait, if there are any.
    pub fn close_after_queue(&mut self) -> Result<()> {
        if self.has_open(OperationKind::Submit) && !self.has_open(OperationKind::Close) {
            self.begin(OperationId::generate(), Operation::Close)?;
        }
        Ok(())
    }

    fn begin(&mut self, id: OperationId, body: Operation) -> Result<()> {
        let open = self.new_operation(id.clone(), body.clone());
        match &body {
            Operation::Hook(hook) => return self.take_hook(open, hook),
            // A stop does not wait to be written down: a full disk must not keep an agent running.
            Operation::Stop => self.actions.push(Action::Stop),
            Operation::Cancel { target, .. } | Operation::Await { target } if *target == id => {
                bail!(Code::BadRequest.error("an operation cannot be its own target"));
            }
            _ => {}
        }
        self.save(open)?;
        match body {
            Operation::Steer { text } => self.actions.push(Action::Steer(id, text)),
            Operation::Interrupt => self.take_interrupt(id),
            Operation::Cancel { target, .. } => self.take_cancel(&id, &target),
            Operation::Await { target } => self.end_with(&id, &target),
            Operation::Answer { approval, generation, decision, reason } => {
                self.take_decision(&id, approval, generation, decision, reason);
            }
            Operation::Fork(_) => self.actions.push(Action::Child(id)),
            Operation::Submit { .. } | Operation::Close | Operation::Stop | Operation::Hook(_) => {}
        }
        Ok(())
    }

    fn new_operation(&self, operation: OperationId, body: Operation) -> OpenOperation {
        use OperationKind::{Answer, Close, Fork, Interrupt, Steer, Submit};

        let is_effect = match body.kind() {
            Submit | Interrupt => self.config.input != InputKind::Turns,
            Steer | Answer => true,
            _ => false,
        };
        let state = match body.kind() {
            Submit | Close => OperationState::Queued,
            Fork => OperationState::Starting,
            _ => OperationState::Running,
        };
        let after = self.journal().cursor;
        OpenOperation { operation, state, after, is_resumed: false, is_effect, child: None, body }
    }

    fn take_interrupt(&mut self, id: OperationId) {
        if self.config.input != InputKind::Turns {
            self.actions.push(Action::CtrlC(id));
        } else if let Some(turn) = self.turn() {
            let target = turn.operation.clone();
            self.take_cancel(&id, &target);
        } else {
            self.settle(&id, Answer::done());
        }
    }
}
