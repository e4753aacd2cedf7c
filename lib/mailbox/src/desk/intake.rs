//! From a request's file to an operation, once.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Result;
use grid_model::{Code, Problem, text};
use grid_sys::store;
use nix::fcntl::OFlag;

use super::{Act, Guard, Input, MailboxServer, acknowledgement, is_passing};
use crate::files::{REQUESTS, RESULTS};
use crate::request::Request;
use crate::{Answer, Open, Operation, OperationId, OperationState, Outcome};

const MAX_REQUEST_BYTES: u64 = 16 << 20;

fn read(path: &Path) -> Result<(Request, File), Problem> {
    let bad =
        |why: &dyn std::fmt::Display| Code::BadRequest.error(text::head(&why.to_string(), 500));
    // Opening a named pipe would wait for its writer.
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    let file = File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path)
        .map_err(|error| bad(&error))?;
    if !file.metadata().is_ok_and(|about| about.is_file() && about.len() <= MAX_REQUEST_BYTES) {
        return Err(bad(&"a request is a plain file of at most 16 MiB"));
    }
    let mut json = String::new();
    text::decoded((&file).take(MAX_REQUEST_BYTES))
        .read_to_string(&mut json)
        .map_err(|error| bad(&error))?;
    match serde_json::from_str(&json).map_err(|error| bad(&error))? {
        request @ Request { v: 1, .. } => Ok((request, file)),
        Request { v, .. } => Err(bad(&format!("this owner speaks version 1, not {v}"))),
    }
}

impl MailboxServer {
    /// Takes the requests that wait, in the order of their names. A bad one holds up no other.
    pub fn take_requests(&mut self) {
        let dir = self.mailbox.dir.join(REQUESTS);
        for file in store::names(&dir).unwrap_or_default() {
            let (path, Some(name)) = (dir.join(&file), file.strip_suffix(".json")) else {
                continue;
            };
            let receipt = self.take(name, &path).unwrap_or_else(|error| {
                let Problem { code, message, .. } = Problem::of(&error);
                Some(Answer::refused(code, message))
            });
            // A name that is used again must not undo the operation that has it.
            let is_taken = name
                .parse()
                .is_ok_and(|id| self.state(&id).is_some() || !matches!(self.result(&id), Ok(None)));
            if let Some(receipt) = receipt.filter(|_| !is_taken) {
                let _ = store::write_cache(&self.mailbox.path(RESULTS, name), &receipt);
            }
            let _ = std::fs::remove_file(&path)
                .or_else(|_| std::fs::rename(&path, dir.join(format!(".{file}"))));
        }
    }

    /// Gives the answer to the request itself, where its operation's result is not that.
    fn take(&mut self, name: &str, path: &Path) -> Result<Option<Answer>> {
        let (Request { token, operation, held, body, .. }, file) = read(path)?;
        if token != self.terms.token && self.guards(Guard::Token) {
            return Err(Code::StaleRequest.error("the token is not this attempt's").into());
        }
        let id = operation
            .map_or_else(|| name.parse(), Ok)
            .map_err(|bad| Code::BadRequest.error(bad.message))?;
        let receipt =
            (id.as_str() != name).then(|| Answer::from(Outcome::Accepted).with("operation", &id));
        let known = match self.entry(&id) {
            Some(entry) => Some(entry.open.body == body),
            None => self.result(&id)?.map(|result| result.is_of(&body)),
        };
        match known.filter(|_| self.guards(Guard::Repeat)) {
            Some(true) => {}
            Some(false) => {
                return Err(Code::OperationConflict
                    .error(format!("the operation {id} has another body"))
                    .into());
            }
            None => {
                let held = Some(file).filter(|_| held && is_passing(&body));
                self.check(&body)?;
                self.begin(id.clone(), body)?;
                self.entry(&id)
                    .into_iter()
                    .zip(held)
                    .for_each(|(entry, held)| entry.held = Some(held));
            }
        }
        Ok(receipt)
    }

    /// A request that is refused here leaves its operation's id unused.
    fn check(&self, body: &Operation) -> Result<(), Problem> {
        let (terms, refuse) = (&self.terms, |code: Code, why: &str| Err(code.error(why)));
        let is_closing = self.is_winding_up
            || self.entries.iter().any(|entry| entry.open.body == Operation::Close);
        let adds_work =
            matches!(body, Operation::Submit { .. } | Operation::Steer { .. } | Operation::Fork(_));
        let takes_text =
            matches!(body, Operation::Submit { .. } | Operation::Steer { .. } | Operation::Close);
        let is_full = self.entries.len() >= terms.limits.max_open.0 as usize;
        match body {
            _ if takes_text && terms.input == Input::Closed => {
                refuse(Code::SessionOneTurn, "the session's input is closed")
            }
            Operation::Submit { text } | Operation::Steer { text }
                if terms.input == Input::Turns && text.trim().is_empty() =>
            {
                refuse(Code::BadRequest, "the text is empty")
            }
            Operation::Close if terms.input == Input::Keys => {
                refuse(Code::Unsupported, "a terminal cannot be closed")
            }
            Operation::Submit { .. } if is_closing => {
                refuse(Code::SessionEnded, "the session is ending")
            }
            _ if adds_work && self.is_winding_up => {
                refuse(Code::SessionEnded, "the agent has exited, or is being ended")
            }
            _ if adds_work && is_full => {
                refuse(Code::TooManyRequests, "task.max_open operations are open")
            }
            Operation::Steer { .. } if terms.input != Input::Turns => {
                refuse(Code::Unsupported, "this agent has no turns to steer")
            }
            Operation::Steer { .. }
                if self.turn().is_none_or(|turn| turn.state != OperationState::Running) =>
            {
                refuse(Code::NotPending, "no turn is under way")
            }
            Operation::Interrupt if terms.input != Input::Turns && !terms.takes_ctrl_c => refuse(
                Code::Unsupported,
                "only a long-lived or interactive agent, or a command, can be interrupted",
            ),
            Operation::Fork(_) if !terms.may_fork => {
                refuse(Code::TooDeep, "a child at task.depth cannot fork")
            }
            Operation::Fork(fork) if fork.agent_session != self.conversation.0 => {
                refuse(Code::GuardMismatch, "that is not the agent's present conversation")
            }
            Operation::Cancel { target, agent_session } => {
                let is_bound_otherwise = |open: &Open| matches!(&open.body, Operation::Fork(fork) if fork.agent_session != *agent_session);
                match self
                    .entries
                    .iter()
                    .map(|entry| &entry.open)
                    .find(|open| open.operation == *target)
                {
                    Some(open) if is_bound_otherwise(open) => refuse(
                        Code::GuardMismatch,
                        "that child was forked from another conversation",
                    ),
                    Some(Open {
                        body:
                            Operation::Submit { .. }
                            | Operation::Fork(_)
                            | Operation::Hook(_)
                            | Operation::Await { .. },
                        ..
                    })
                    | None => Ok(()),
                    Some(open) => refuse(
                        Code::Unsupported,
                        &format!("a {} cannot be cancelled", open.body.name()),
                    ),
                }
            }
            _ => Ok(()),
        }
    }

    pub(super) fn begin(&mut self, id: OperationId, body: Operation) -> Result<()> {
        let is_effect = match body {
            Operation::Submit { .. } | Operation::Interrupt => self.terms.input != Input::Turns,
            Operation::Steer { .. } | Operation::Answer { .. } => true,
            _ => false,
        };
        let state = match body {
            Operation::Submit { .. } | Operation::Close => OperationState::Queued,
            Operation::Fork(_) => OperationState::Starting,
            _ => OperationState::Running,
        };
        let after = self.journal().cursor;
        let open = Open {
            operation: id.clone(),
            state,
            after,
            is_resumed: false,
            is_effect,
            child: None,
            body: body.clone(),
        };
        match &body {
            Operation::Hook(hook) => return self.hook(open, hook),
            // A full disk must not keep an agent running.
            Operation::Stop => self.acts.push(Act::Stop),
            Operation::Cancel { target, .. } | Operation::Await { target } if *target == id => {
                return Err(Code::BadRequest.error("an operation cannot be its own target").into());
            }
            _ => {}
        }
        self.keep(open)?;
        match body {
            Operation::Steer { text } => self.acts.push(Act::Steer(id, text)),
            Operation::Interrupt => match self.turn().map(|turn| turn.operation.clone()) {
                _ if is_effect => self.acts.push(Act::CtrlC(id)),
                Some(turn) => self.cancel(&id, &turn),
                None => self.settle(&id, Answer::done()),
            },
            Operation::Cancel { target, .. } => self.cancel(&id, &target),
            Operation::Await { target } => self.follow(&id, &target),
            Operation::Answer { approval, generation, decision, reason } => {
                self.answer(&id, &approval, generation, decision, reason)
            }
            Operation::Fork(_) => self.acts.push(Act::Child(id)),
            _ => {}
        }
        Ok(())
    }

    /// Lets an operation end with its target, which may have ended already.
    pub(super) fn follow(&mut self, id: &OperationId, target: &OperationId) {
        match self.result(target) {
            _ if self.state(target).is_some() => {
                self.entry(id).into_iter().for_each(|entry| entry.follows = Some(target.clone()))
            }
            Ok(Some(result)) => self.settle(id, acknowledgement(target, result.outcome)),
            Ok(None) => self.settle(
                id,
                Answer::refused(Code::NoOperation, format!("there is no operation {target}")),
            ),
            Err(error) => self.settle(id, Answer::unknown(format!("{error:#}"))),
        }
    }
}

impl Answer {
    /// Whether it is the result of this body. A cancel that overtook its target stands for any.
    pub fn is_of(&self, body: &Operation) -> bool {
        self.text("digest") == body.digest()
            || self.outcome == Outcome::Cancelled && self.text("digest").is_empty()
    }
}
