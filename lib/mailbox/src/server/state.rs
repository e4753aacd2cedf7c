//! Which operations and questions are open, and the one path by which each gets its result.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;
use grid_model::settings::{Approvals, Task};
use grid_sys::store;
use serde_json::Value;

use crate::answer::Answer;
use crate::event::{ApprovalEnd, EventKind};
use crate::files::{APPROVALS, Mailbox, OPERATIONS, RESULTS};
use crate::journal::Journal;
use crate::operation::{Approval, ChildTask, OpenOperation, OperationState};
use crate::request::{OperationId, OperationKind};

/// How an agent takes text after its prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    Closed,
    /// As lines on a pipe. Nothing tells what the agent did with them.
    Lines,
    /// As lines typed on a terminal, which cannot be closed.
    Keys,
    /// By a protocol that has turns.
    Turns,
}

/// What an attempt can do, and within which limits.
#[derive(Clone)]
pub struct ServerConfig {
    pub token: String,
    pub input: InputKind,
    /// Whether Ctrl-C means anything to the agent.
    pub takes_ctrl_c: bool,
    pub may_fork: bool,
    /// Whether the agent still asks its own user about a call that grid allows.
    pub keeps_permission_prompts: bool,
    /// Whether what the agent asks about is allowed unless a rule says otherwise.
    pub allows_unruled_calls: bool,
    pub limits: Task,
    pub rules: Approvals,
}

/// What the supervisor is to do. An action with an id ends with [`MailboxServer::settle`] or
/// [`MailboxServer::turn_ended`].
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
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
    /// End the agent, since its cancelled turn has not ended.
    Force,
}

/// The agent's present conversation, as far as it is known.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// The agent's own name for the conversation.
    pub id: Option<String>,
    pub transcript: Option<PathBuf>,
}

/// A check that the tests turn off, to see that they would notice its absence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SafetyCheck {
    /// A request has this attempt's token.
    Token,
    /// An operation that is sent again is not begun again.
    Repeat,
    /// A cancelled turn gets its result only once it has ended.
    Drain,
    /// An answer is for the present question, not for an earlier one with the same id.
    Generation,
    /// An effect that was cut off is not done again.
    Effect,
}

pub(super) struct Entry {
    pub(super) open: OpenOperation,
    /// The request's file, if its client keeps that locked.
    pub(super) held: Option<File>,
    /// The operation whose end is also this one's.
    pub(super) follows: Option<OperationId>,
}

impl From<OpenOperation> for Entry {
    fn from(open: OpenOperation) -> Self {
        Self { open, held: None, follows: None }
    }
}

/// An approval, with what is needed to answer it.
pub(super) struct Question {
    pub(super) approval: Approval,
    pub(super) asker: Asker,
    pub(super) expires: Instant,
}

#[derive(PartialEq)]
pub(super) enum Asker {
    Hook(OperationId),
    /// The agent itself, with the id of its own request.
    Agent(Value),
}

/// Takes a session's requests, and writes their results.
pub struct MailboxServer {
    pub(super) mailbox: Mailbox,
    journal: Arc<Mutex<Journal>>,
    pub(super) config: ServerConfig,
    /// The open operations, oldest first.
    pub(super) entries: Vec<Entry>,
    pub(super) questions: Vec<Question>,
    /// Results that could not be written yet.
    pub(super) unwritten: Vec<(OperationId, Answer)>,
    pub(super) actions: Vec<Action>,
    /// Whether the agent takes input now.
    pub(super) is_ready: bool,
    /// Whether the attempt is coming to its end.
    pub(super) is_winding_up: bool,
    /// When to end the agent, if the turn that is being cancelled has not ended by then.
    pub(super) force_at: Option<Instant>,
    pub conversation: Conversation,
    /// The id of the latest tool call in that conversation.
    pub last_call: Option<String>,
    /// Set only by tests.
    pub(super) disabled_check: Option<SafetyCheck>,
}

impl MailboxServer {
    /// Only the holder of the session's lock may have a server, and only once every process of the
    /// earlier attempts is gone. It then calls [`recover`](Self::recover).
    pub fn new(mailbox: Mailbox, config: ServerConfig) -> Result<Self> {
        mailbox.open_for_requests()?;
        let entries = mailbox.all_open()?.into_iter().map(Entry::from).collect();
        let journal = Journal::open(mailbox.segments(), config.limits.retention.as_u64())?;
        Ok(Self {
            mailbox,
            journal: Arc::new(Mutex::new(journal)),
            config,
            entries,
            questions: Vec::new(),
            unwritten: Vec::new(),
            actions: Vec::new(),
            is_ready: false,
            is_winding_up: false,
            force_at: None,
            conversation: Conversation::default(),
            last_call: None,
            disabled_check: None,
        })
    }

    /// The journal, for the thread that writes the agent's output.
    pub fn shared_journal(&self) -> Arc<Mutex<Journal>> {
        self.journal.clone()
    }

    pub(super) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn checks(&self, check: SafetyCheck) -> bool {
        !cfg!(test) || self.disabled_check != Some(check)
    }

    pub(super) fn ids(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<OperationId> {
        let wanted = self.entries.iter().filter(|entry| is_wanted(entry));
        wanted.map(|entry| entry.open.operation.clone()).collect()
    }

    pub(super) fn find(&self, id: &OperationId) -> Option<&OpenOperation> {
        self.entries.iter().map(|entry| &entry.open).find(|open| open.operation == *id)
    }

    pub(super) fn entry_mut(&mut self, id: &OperationId) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.open.operation == *id)
    }

    /// The state of an operation, if it is open.
    pub fn state(&self, id: &OperationId) -> Option<OperationState> {
        self.find(id).map(|open| open.state)
    }

    pub(super) fn has_open(&self, kind: OperationKind) -> bool {
        self.entries.iter().any(|entry| entry.open.body.kind() == kind)
    }

    pub fn has_children(&self) -> bool {
        self.has_open(OperationKind::Fork)
    }

    /// Whether the agent has said that it only waits.
    pub fn is_awaiting(&self) -> bool {
        self.has_open(OperationKind::Await)
    }

    /// The result of an operation, even if that could not be written yet.
    pub(super) fn known_result(&self, id: &OperationId) -> Result<Option<Answer>> {
        match self.unwritten.iter().find(|(unwritten, _)| unwritten == id) {
            Some((_, answer)) => Ok(Some(answer.clone())),
            None => self.mailbox.result(id),
        }
    }

    /// Whether an operation has had this id, or may have.
    pub(super) fn is_used(&self, id: &OperationId) -> bool {
        self.find(id).is_some() || !matches!(self.known_result(id), Ok(None))
    }

    /// Writes an open operation to its file, and only then changes it in memory.
    pub(super) fn save(&mut self, open: OpenOperation) -> Result<()> {
        store::make_dir(&self.mailbox.dir.join(RESULTS))?;
        let path = self.mailbox.path(OPERATIONS, &open.operation);
        let op = open.body.kind();
        if op.is_transient() {
            store::write_cache(&path, &open)?;
        } else {
            store::write(&path, &open)?;
            let event = EventKind::State { op, state: open.state, child: open.child.clone() };
            let _ = self.journal().append_for(Some(open.operation.clone()), event);
        }
        match self.entry_mut(&open.operation) {
            Some(entry) => entry.open = open,
            None => self.entries.push(open.into()),
        }
        Ok(())
    }

    /// Moves an operation on to a state. It never goes back to an earlier one.
    pub fn reach(
        &mut self,
        id: &OperationId,
        state: OperationState,
        child: Option<ChildTask>,
    ) -> Result<()> {
        let Some(mut open) = self.find(id).cloned() else { return Ok(()) };
        if state <= open.state && child.is_none() {
            return Ok(());
        }
        open.state = state.max(open.state);
        open.child = child.or(open.child);
        self.save(open)
    }

    /// Gives an open operation its result, and with it the operations that follow it.
    pub fn settle(&mut self, id: &OperationId, answer: Answer) {
        let Some(at) = self.entries.iter().position(|entry| entry.open.operation == *id) else {
            return;
        };
        let open = self.entries.remove(at).open;
        let outcome = answer.outcome;
        if self.journal().turn.take_if(|turn| turn == id).is_some() {
            self.force_at = None;
        }
        let asker = Asker::Hook(id.clone());
        self.close_question(|question| question.asker == asker, ApprovalEnd::Withdrawn);
        self.conclude(&open, answer);
        for follower in self.ids(|entry| entry.follows.as_ref() == Some(id)) {
            self.settle(&follower, Answer::of_target(id, outcome));
        }
    }

    /// Completes an answer with what names its operation, and writes it.
    pub(super) fn conclude(&mut self, open: &OpenOperation, answer: Answer) {
        let answer = Answer {
            child: open.child.clone(),
            op: Some(open.body.kind()),
            operation: Some(open.operation.clone()),
            after: Some(open.after),
            digest: Some(open.body.digest()),
            ..answer
        };
        let limit = self.config.limits.result_size.as_u64() as usize;
        self.write_result(open.operation.clone(), answer.fitted(limit));
    }

    /// Writes a result and removes the open operation's file, or keeps the result to try again.
    pub(super) fn write_result(&mut self, id: OperationId, answer: Answer) {
        let path = self.mailbox.path(RESULTS, &id);
        let is_transient = answer.op.is_some_and(OperationKind::is_transient);
        let written = if is_transient {
            store::write_cache(&path, &answer)
        } else {
            store::write(&path, &answer)
        };
        if written.is_err() {
            self.unwritten.push((id, answer));
            return;
        }
        if !is_transient {
            let event = EventKind::Result { result: answer.into() };
            let _ = self.journal().append_for(Some(id.clone()), event);
        }
        let _ = store::remove(&self.mailbox.path(OPERATIONS, &id));
    }

    /// Takes the first question that matches off the list, and returns who asked it.
    pub(super) fn close_question(
        &mut self,
        is_meant: impl Fn(&Question) -> bool,
        how: ApprovalEnd,
    ) -> Option<Asker> {
        let question = self.questions.remove(self.questions.iter().position(is_meant)?);
        self.remove_approval(question.approval, how);
        Some(question.asker)
    }

    pub(super) fn remove_approval(&self, approval: Approval, how: ApprovalEnd) {
        let Approval { id, generation, .. } = approval;
        let _ = store::remove(&self.mailbox.path(APPROVALS, &id));
        let _ = self.journal().append(EventKind::ApprovalClosed { approval: id, generation, how });
    }
}
