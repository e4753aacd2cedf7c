//! The owner's side: which operations are open, and the one path by which each gets its result.
//!
//! A desk runs nothing. It is told what happens, writes the mailbox's files, and gives [`Act`]s. What
//! it cannot write down, it does not do.

mod approvals;
mod intake;
#[cfg(test)]
mod orders;
mod recovery;
mod turns;

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::settings::{Approvals, Task};
use grid_sys::store;
use serde_json::{Value, json};

use self::approvals::Question;
use crate::files::{OPERATIONS, RESULTS};
use crate::{Answer, Journal, Mailbox, Open, Operation, OperationId, OperationState, Outcome};

/// How often it looks at what makes no event: a client that has gone, or a disk that was full.
const PATROL: Duration = Duration::from_millis(250);

/// How an agent takes text after its prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Closed,
    /// On a pipe. Nothing tells what it did with them.
    Lines,
    /// The same on a terminal, which cannot be closed.
    Keys,
    /// By a protocol that has turns.
    Turns,
}

/// What an attempt can do, and within which limits.
#[derive(Clone)]
pub struct Terms {
    pub token: String,
    pub input: Input,
    /// Whether Ctrl-C means anything to it.
    pub takes_ctrl_c: bool,
    pub may_fork: bool,
    /// Whether its own permission prompts are to stay.
    pub keeps_prompts: bool,
    pub limits: Task,
    pub rules: Approvals,
}

/// What the supervisor is to do. Those with an id end with [`MailboxServer::settle`] or [`MailboxServer::turn_ended`].
#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Prompt(OperationId, String),
    Steer(OperationId, String),
    CtrlC(OperationId),
    EndTurn,
    /// Answer the agent's own question. A denial has its reason.
    Reply {
        request: Value,
        denial: Option<String>,
    },
    /// Begin or go on with a child or, if it is being cancelled, end it.
    Child(OperationId),
    CloseInput,
    Stop,
    /// End the agent, since its turn will not end.
    Force,
}

/// A check that the tests of this module turn off, to see that they would miss it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    Token,
    Repeat,
    Drain,
    Generation,
    Effect,
}

struct Entry {
    open: Open,
    /// The request's file, if its client keeps that locked.
    held: Option<File>,
    /// The operation that it ends with.
    follows: Option<OperationId>,
}

pub struct MailboxServer {
    mailbox: Mailbox,
    journal: Arc<Mutex<Journal>>,
    terms: Terms,
    /// Oldest first.
    entries: Vec<Entry>,
    questions: Vec<Question>,
    /// Results that could not be written yet.
    unpublished: Vec<(OperationId, Answer)>,
    acts: Vec<Act>,
    /// Whether the agent takes input now.
    is_ready: bool,
    /// Whether the attempt is coming to its end.
    is_winding_up: bool,
    /// When the turn that is being cancelled has had its time.
    force_at: Option<Instant>,
    /// The agent's own name for its conversation, and its file.
    pub conversation: (Option<String>, Option<std::path::PathBuf>),
    /// The id of the latest tool call in that conversation.
    pub last_call: Option<String>,
    #[cfg(test)]
    off: Option<Guard>,
}

impl MailboxServer {
    /// Only the holder of the session's lock may have a desk, and only once every process of the
    /// earlier attempts is gone. It then calls [`recover`](Self::recover).
    pub fn new(mailbox: Mailbox, terms: Terms) -> Result<Self> {
        mailbox.open_for_requests()?;
        let entries =
            mailbox.all_open()?.into_iter().map(|open| Entry { open, held: None, follows: None });
        Ok(Self {
            journal: Arc::new(Mutex::new(Journal::open(
                &mailbox,
                terms.limits.retention.as_u64(),
            )?)),
            entries: entries.collect(),
            mailbox,
            terms,
            questions: Vec::new(),
            unpublished: Vec::new(),
            acts: Vec::new(),
            is_ready: false,
            is_winding_up: false,
            force_at: None,
            conversation: (None, None),
            last_call: None,
            #[cfg(test)]
            off: None,
        })
    }

    /// For those who write the agent's output.
    pub fn shared_journal(&self) -> Arc<Mutex<Journal>> {
        self.journal.clone()
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(not(test))]
    fn guards(&self, _: Guard) -> bool {
        true
    }

    /// What is to be done now.
    pub fn acts(&mut self, now: Instant) -> Vec<Act> {
        for (id, answer) in std::mem::take(&mut self.unpublished) {
            self.publish(id, answer);
        }
        self.patrol(now);
        self.advance(now);
        std::mem::take(&mut self.acts)
    }

    /// When to ask for acts again, if nothing happens before.
    pub fn due(&self) -> Option<Instant> {
        let is_stuck = self.is_ready && self.turn().is_none() && self.next_prompt().is_some();
        let is_watchful = is_stuck
            || self.force_at.is_some()
            || !self.questions.is_empty()
            || !self.unpublished.is_empty()
            || self.is_awaiting();
        is_watchful.then(|| Instant::now() + PATROL)
    }

    fn patrol(&mut self, now: Instant) {
        let is_left =
            |entry: &Entry| entry.held.as_ref().is_some_and(|file| file.try_lock_shared().is_ok());
        for id in self.ids(is_left) {
            self.settle(&id, Answer::cancelled("its client has gone"));
        }
        self.expire(now);
    }

    fn ids(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<OperationId> {
        self.entries
            .iter()
            .filter(|entry| is_wanted(entry))
            .map(|entry| entry.open.operation.clone())
            .collect()
    }

    fn entry(&mut self, id: &OperationId) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.open.operation == *id)
    }

    pub fn state(&self, id: &OperationId) -> Option<OperationState> {
        self.entries.iter().find(|entry| entry.open.operation == *id).map(|entry| entry.open.state)
    }

    pub fn has_children(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.open.body, Operation::Fork(_)))
    }

    /// Whether the agent has said that it only waits.
    pub fn is_awaiting(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.open.body, Operation::Await { .. }))
    }

    /// Writes an operation down, and only then holds it to be so.
    fn keep(&mut self, open: Open) -> Result<()> {
        let Open { operation, state, child, body, .. } = &open;
        store::make_dir(&self.mailbox.dir.join(RESULTS))?;
        let path = self.mailbox.path(OPERATIONS, operation);
        if is_passing(body) {
            store::write_cache(&path, &open)?;
        } else {
            store::write(&path, &open)?;
            let fields = json!({ "operation": operation, "op": body.name(), "state": state, "child": child });
            let _ = self.journal().append("state", fields);
        }
        match self.entry(operation) {
            Some(entry) => entry.open = open,
            None => self.entries.push(Entry { open, held: None, follows: None }),
        }
        Ok(())
    }

    /// Moves an operation on. It never goes back.
    pub fn reach(
        &mut self,
        id: &OperationId,
        state: OperationState,
        child: Option<Value>,
    ) -> Result<()> {
        let Some(open) = self.entry(id).map(|entry| entry.open.clone()) else { return Ok(()) };
        if state <= open.state && child.is_none() {
            return Ok(());
        }
        self.keep(Open {
            state: state.max(open.state),
            child: child.or(open.child.clone()),
            ..open
        })
    }

    /// Gives an open operation its result, and with it those that follow it.
    pub fn settle(&mut self, id: &OperationId, answer: Answer) {
        let Some(at) = self.entries.iter().position(|entry| entry.open.operation == *id) else {
            return;
        };
        let (open, outcome) = (self.entries.remove(at).open, answer.outcome);
        if self.journal().turn.take_if(|turn| turn == id).is_some() {
            self.force_at = None;
        }
        self.withdraw_for(id);
        self.conclude(&open, answer);
        for follower in self.ids(|entry| entry.follows.as_ref() == Some(id)) {
            self.settle(&follower, acknowledgement(id, outcome));
        }
    }

    /// Every result of an operation is made here.
    fn conclude(&mut self, open: &Open, answer: Answer) {
        let child = open.child.as_ref().filter(|_| !answer.more.contains_key("child"));
        let answer = answer
            .with("child", child)
            .with("op", open.body.name())
            .with("operation", &open.operation);
        let answer = answer.with("after", open.after).with("digest", open.body.digest());
        self.publish(
            open.operation.clone(),
            answer.fitted(self.terms.limits.result_size.as_u64() as usize),
        );
    }

    fn publish(&mut self, id: OperationId, answer: Answer) {
        let (path, is_passing) =
            (self.mailbox.path(RESULTS, &id), ["hook", "await"].contains(&answer.text("op")));
        let written = if is_passing {
            store::write_cache(&path, &answer)
        } else {
            store::write(&path, &answer)
        };
        if written.is_err() {
            return self.unpublished.push((id, answer));
        }
        if !is_passing {
            let _ = self.journal().append("result", json!({ "operation": id, "result": answer }));
        }
        let _ = store::remove(&self.mailbox.path(OPERATIONS, &id));
    }

    fn result(&self, id: &OperationId) -> Result<Option<Answer>> {
        let waiting = self.unpublished.iter().find(|(own, _)| own == id);
        waiting.map_or_else(|| self.mailbox.result(id), |(_, answer)| Ok(Some(answer.clone())))
    }
}

/// Whether it means nothing once its client has gone, and so need not outlast a power cut.
fn is_passing(body: &Operation) -> bool {
    matches!(body, Operation::Hook(_) | Operation::Await { .. })
}

/// The result of a cancel or a wait, whose target has ended so.
fn acknowledgement(target: &OperationId, outcome: Outcome) -> Answer {
    let answer = match outcome {
        Outcome::Unknown => Answer::unknown(format!("what became of {target} is not known")),
        _ => Answer::done(),
    };
    answer.with("target", target).with("target_outcome", outcome)
}
