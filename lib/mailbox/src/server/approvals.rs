//! Tool calls: recording them, judging them by the rules, and asking a person.

use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::settings::Ruling;
use grid_model::{Code, derived_name, text};
use grid_sys::store;
use jiff::Timestamp;
use serde_json::Value;

use super::state::{Action, Asker, Entry, MailboxServer, Question, SafetyCheck};
use crate::answer::Answer;
use crate::event::{ApprovalEnd, EventKind};
use crate::files::APPROVALS;
use crate::operation::{Approval, OpenOperation};
use crate::request::{Call, Decision, Hook, HookStage, OperationId};

/// The agents are told to wait for a hook a little longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(86400);
/// The most that the journal keeps of a call's subject, of its input and of its output.
const RECORDED_BYTES: usize = 4 << 10;

fn denied(reason: String) -> Answer {
    Answer { decision: Some(Decision::Deny), reason: Some(reason), ..Answer::done() }
}

fn denial_by(rule: &str) -> String {
    format!("grid denies this call, by {rule}")
}

/// A call as the journal keeps it: a long subject is cut, and a large input is left out.
fn abridged(call: &Call) -> Call {
    let is_small = call.input.to_string().len() <= RECORDED_BYTES;
    Call {
        call: call.call.clone(),
        tool: call.tool.clone(),
        subject: text::head(&call.subject, RECORDED_BYTES).into(),
        input: if is_small { call.input.clone() } else { Value::Null },
    }
}

impl MailboxServer {
    /// Records what a hook reports, and judges the call if the tool has not run yet.
    pub(super) fn take_hook(&mut self, open: OpenOperation, hook: &Hook) -> Result<()> {
        self.note_conversation(hook);
        match hook.stage {
            HookStage::Before => return self.judge_hook(open, &hook.call),
            HookStage::After | HookStage::Failed => {
                self.journal().append(EventKind::ToolResult {
                    call: hook.call.call.clone(),
                    tool: hook.call.tool.clone(),
                    failed: hook.stage == HookStage::Failed,
                    output: text::head(&hook.output, RECORDED_BYTES).into(),
                })?;
            }
            HookStage::Other => {}
        }
        self.conclude(&open, Answer::done());
        Ok(())
    }

    fn note_conversation(&mut self, hook: &Hook) {
        let conversation = &mut self.conversation;
        // A subagent's hooks, and those of an agent that this one runs, come here too.
        if conversation.id.is_some() && conversation.id != hook.agent_session {
            return;
        }
        conversation.id = hook.agent_session.clone();
        if conversation.transcript.is_none() {
            conversation.transcript = hook.transcript.clone();
        }
        if hook.stage == HookStage::Before {
            self.last_call = Some(hook.call.call.clone());
        }
    }

    fn judge_hook(&mut self, open: OpenOperation, call: &Call) -> Result<()> {
        let judged = self.config.rules.judge(&call.tool, &call.subject);
        let ruling = judged.map(|(ruling, _)| ruling);
        self.journal().append(EventKind::ToolCall { call: abridged(call), ruling })?;
        let answer = match judged {
            None => Answer::done(),
            Some((Ruling::Allow, _)) => self.allowed(),
            Some((Ruling::Deny, rule)) => denied(denial_by(rule)),
            Some((Ruling::Ask, _)) => {
                let asker = Asker::Hook(open.operation.clone());
                self.save(open)?;
                self.ask(call.clone(), asker);
                return Ok(());
            }
        };
        self.conclude(&open, answer);
        Ok(())
    }

    /// The result of a hook whose call may go ahead. An explicit `allow` makes the agent skip its
    /// own permission prompt.
    fn allowed(&self) -> Answer {
        if self.config.keeps_permission_prompts {
            Answer::done()
        } else {
            Answer { decision: Some(Decision::Allow), ..Answer::done() }
        }
    }

    /// Takes a question that the agent itself asks, under its own id `request`.
    pub fn agent_asks(&mut self, request: Value, call: Call) {
        let denial = match self.config.rules.judge(&call.tool, &call.subject) {
            Some((Ruling::Allow, _)) => None,
            None if self.config.allows_unruled_calls => None,
            Some((Ruling::Deny, rule)) => Some(denial_by(rule)),
            Some((Ruling::Ask, _)) | None => return self.ask(call, Asker::Agent(request)),
        };
        self.actions.push(Action::Reply { request, denial });
    }

    pub fn agent_withdraws(&mut self, request: Value) {
        let asker = Asker::Agent(request);
        self.close_question(|question| question.asker == asker, ApprovalEnd::Withdrawn);
    }

    fn ask(&mut self, call: Call, asker: Asker) {
        let timeout = self.config.rules.timeout.0.min(LONGEST_WAIT);
        match self.publish_approval(call, timeout) {
            Ok(approval) => {
                let expires = Instant::now() + timeout;
                self.questions.push(Question { approval, asker, expires });
            }
            Err(error) => {
                self.reply(asker, Some(format!("grid could not ask a person: {error:#}")));
            }
        }
    }

    fn publish_approval(&self, call: Call, timeout: Duration) -> Result<Approval> {
        let asked_at = Timestamp::now();
        let id = self.unused_approval_id(&call);
        // The journal stays locked, so that the generation is the cursor of the approval's event.
        let mut journal = self.journal();
        let generation = journal.cursor + 1;
        let event = EventKind::Approval { call: abridged(&call), approval: id.clone(), generation };
        let path = self.mailbox.path(APPROVALS, &id);
        let approval = Approval { id, generation, call, asked_at, deadline: asked_at + timeout };
        // The file comes first, so that whoever reads the event finds the approval listed.
        let published = store::write_cache(&path, &approval).and_then(|()| journal.append(event));
        if let Err(error) = published {
            let _ = store::remove(&path);
            return Err(error);
        }
        Ok(approval)
    }

    fn unused_approval_id(&self, call: &Call) -> String {
        let dir = self.mailbox.dir.to_string_lossy();
        let mut id = format!("ask-{}", derived_name(&[&dir, &call.call], 8));
        while self.questions.iter().any(|question| question.approval.id == id) {
            id = format!("ask-{}", derived_name(&[&id], 8));
        }
        id
    }

    fn reply(&mut self, asker: Asker, denial: Option<String>) {
        match asker {
            Asker::Hook(id) => self.settle(&id, denial.map_or(self.allowed(), denied)),
            Asker::Agent(request) => self.actions.push(Action::Reply { request, denial }),
        }
    }

    /// Takes a person's decision on an approval. `id` is the operation that carries the decision.
    pub(super) fn take_decision(
        &mut self,
        id: &OperationId,
        approval: String,
        generation: u64,
        decision: Decision,
        reason: Option<String>,
    ) {
        self.expire_requests(Instant::now());
        let checks_generation = self.checks(SafetyCheck::Generation);
        let is_meant = |question: &Question| {
            question.approval.id == approval
                && (question.approval.generation == generation || !checks_generation)
        };
        let how = match decision {
            Decision::Allow => ApprovalEnd::Allowed,
            Decision::Deny => ApprovalEnd::Denied,
        };
        let Some(asker) = self.close_question(is_meant, how) else {
            let why =
                format!("{approval} of generation {generation} has been answered or withdrawn");
            self.settle(id, Answer::refused(Code::NotPending, why));
            return;
        };
        let answer =
            Answer { approval: Some(approval), decision: Some(decision), ..Answer::done() };
        self.settle(id, answer);
        let denial = match (decision, reason) {
            (Decision::Allow, _) => None,
            (Decision::Deny, Some(reason)) => Some(format!("a person denied this call: {reason}")),
            (Decision::Deny, None) => Some("a person denied this call".into()),
        };
        self.reply(asker, denial);
    }

    /// Cancels the hooks and waits whose client has gone, and denies the calls that nobody approved
    /// in time.
    pub(super) fn expire_requests(&mut self, now: Instant) {
        let is_abandoned =
            |entry: &Entry| entry.held.as_ref().is_some_and(|file| file.try_lock_shared().is_ok());
        for id in self.ids(is_abandoned) {
            self.settle(&id, Answer::cancelled("its client has gone"));
        }
        let is_expired = |question: &Question| question.expires <= now;
        while let Some(asker) = self.close_question(is_expired, ApprovalEnd::Expired) {
            self.reply(asker, Some("nobody approved this call within approvals.timeout".into()));
        }
    }

    /// Withdraws every question. The agent's own questions end with its turn, and need no reply.
    pub(super) fn withdraw_questions(&mut self, why: &str) {
        while let Some(asker) = self.close_question(|_| true, ApprovalEnd::Withdrawn) {
            if let Asker::Hook(id) = asker {
                self.settle(&id, Answer::cancelled(why));
            }
        }
    }
}
