//! Tool calls: recording them, judging them by the rules, and asking a person.

use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::settings::Ruling;
use grid_model::{Code, derived_name, text};
use grid_sys::store;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Act, Guard, MailboxServer};
use crate::files::APPROVALS;
use crate::{Answer, Approval, Call, Decision, Hook, Open, OperationId, Stage};

/// The agents are told to wait for a hook a little longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(86400);
/// Of a call's subject and of its input, in the journal.
const RECORDED_BYTES: usize = 4 << 10;

#[derive(PartialEq)]
enum Asker {
    Hook(OperationId),
    /// With the id of its own request.
    Agent(Value),
}

pub(super) struct Question {
    approval: Approval,
    asker: Asker,
    expires: Instant,
}

fn denied(reason: &str) -> Answer {
    Answer::done().with("decision", Decision::Deny).with("reason", reason)
}

fn brief(call: &Call) -> Value {
    let input = Some(&call.input).filter(|input| input.to_string().len() <= RECORDED_BYTES);
    json!({ "call": call.call, "tool": call.tool, "subject": text::head(&call.subject, RECORDED_BYTES), "input": input })
}

impl MailboxServer {
    pub(super) fn hook(&mut self, open: Open, hook: &Hook) -> Result<()> {
        // A subagent's hooks, and those of an agent that this one runs, come here too.
        if self.conversation.0.is_none() || self.conversation.0 == hook.agent_session {
            self.conversation = (
                hook.agent_session.clone(),
                self.conversation.1.take().or(hook.transcript.clone()),
            );
            if hook.stage == Stage::Before {
                self.last_call = Some(hook.call.call.clone());
            }
        }
        let Call { call, tool, subject, .. } = &hook.call;
        if hook.stage != Stage::Before {
            let output = text::head(&hook.output, RECORDED_BYTES);
            let fields = json!({ "call": call, "tool": tool, "failed": hook.stage == Stage::Failed, "output": output });
            (hook.stage != Stage::Other)
                .then(|| self.journal().append("tool_result", fields))
                .transpose()?;
            self.conclude(&open, Answer::done());
            return Ok(());
        }
        let ruled =
            self.terms.rules.judge(tool, subject).map(|(ruling, rule)| (ruling, rule.to_owned()));
        let mut fields = brief(&hook.call);
        fields["ruling"] = json!(ruled.as_ref().map(|(ruling, _)| ruling));
        self.journal().append("tool_call", fields)?;
        match ruled {
            None => self.conclude(&open, Answer::done()),
            Some((Ruling::Allow, _)) => self.conclude(&open, self.allowed()),
            Some((Ruling::Deny, rule)) => {
                self.conclude(&open, denied(&format!("grid denies this call, by {rule}")))
            }
            Some((Ruling::Ask, _)) => {
                let id = open.operation.clone();
                self.keep(open)?;
                self.ask(hook.call.clone(), Asker::Hook(id));
            }
        }
        Ok(())
    }

    /// An agent skips its own prompt for a call that a hook allows in so many words.
    fn allowed(&self) -> Answer {
        Answer::done().with("decision", (!self.terms.keeps_prompts).then_some(Decision::Allow))
    }

    /// The agent itself asks for leave.
    pub fn agent_asks(&mut self, request: Value, call: Call) {
        let denial = match self.terms.rules.judge(&call.tool, &call.subject) {
            Some((Ruling::Allow, _)) => None,
            Some((Ruling::Deny, rule)) => Some(format!("grid denies this call, by {rule}")),
            _ => return self.ask(call, Asker::Agent(request)),
        };
        self.acts.push(Act::Reply { request, denial });
    }

    pub fn agent_withdraws(&mut self, request: Value) {
        let asker = Asker::Agent(request);
        self.take_question(|question| question.asker == asker, "withdrawn");
    }

    fn ask(&mut self, call: Call, asker: Asker) {
        let (patience, asked_at) = (self.terms.rules.timeout.0.min(LONGEST_WAIT), Timestamp::now());
        let mut id =
            format!("ask-{}", derived_name(&[&self.mailbox.dir.to_string_lossy(), &call.call], 8));
        while self.questions.iter().any(|question| question.approval.id == id) {
            id = format!("ask-{}", derived_name(&[&id], 8));
        }
        let mut journal = self.journal();
        let approval = Approval {
            id,
            generation: journal.cursor + 1,
            call,
            asked_at,
            deadline: asked_at + patience,
        };
        let mut fields = brief(&approval.call);
        (fields["approval"], fields["generation"]) =
            (json!(approval.id), json!(approval.generation));
        // Whoever reads of it in the journal finds it listed.
        let path = self.mailbox.path(APPROVALS, &approval.id);
        let published = store::write_cache(&path, &approval)
            .and_then(|()| journal.append("approval", fields))
            .inspect_err(|_| drop(store::remove(&path)));
        drop(journal);
        match published {
            Ok(()) => self.questions.push(Question {
                approval,
                asker,
                expires: Instant::now() + patience,
            }),
            Err(error) => {
                self.reply(asker, Some(format!("grid could not ask a person: {error:#}")))
            }
        }
    }

    fn reply(&mut self, asker: Asker, denial: Option<String>) {
        match asker {
            Asker::Hook(id) => self.settle(&id, denial.as_deref().map_or(self.allowed(), denied)),
            Asker::Agent(request) => self.acts.push(Act::Reply { request, denial }),
        }
    }

    /// Every question leaves the list here.
    fn take_question(&mut self, is_meant: impl Fn(&Question) -> bool, how: &str) -> Option<Asker> {
        let Question { approval, asker, .. } =
            self.questions.remove(self.questions.iter().position(is_meant)?);
        self.unlist(&approval, how);
        Some(asker)
    }

    pub(super) fn unlist(&self, Approval { id, generation, .. }: &Approval, how: &str) {
        let _ = store::remove(&self.mailbox.path(APPROVALS, id));
        let _ = self.journal().append(
            "approval_closed",
            json!({ "approval": id, "generation": generation, "how": how }),
        );
    }

    pub(super) fn answer(
        &mut self,
        id: &OperationId,
        approval: &str,
        generation: u64,
        decision: Decision,
        reason: Option<String>,
    ) {
        self.patrol(Instant::now());
        let checks = self.guards(Guard::Generation);
        let is_meant = |question: &Question| {
            question.approval.id == approval
                && (question.approval.generation == generation || !checks)
        };
        let how = if decision == Decision::Allow { "allowed" } else { "denied" };
        let Some(asker) = self.take_question(is_meant, how) else {
            let why =
                format!("{approval} of generation {generation} has been answered or withdrawn");
            return self.settle(id, Answer::refused(Code::NotPending, why));
        };
        self.settle(id, Answer::done().with("approval", approval).with("decision", decision));
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        self.reply(
            asker,
            (decision == Decision::Deny).then(|| format!("a person denied this call{reason}")),
        );
    }

    pub(super) fn expire(&mut self, now: Instant) {
        while let Some(asker) = self.take_question(|question| question.expires <= now, "expired") {
            self.reply(asker, Some("nobody approved this call within approvals.timeout".into()));
        }
    }

    pub(super) fn withdraw_for(&mut self, hook: &OperationId) {
        self.take_question(
            |question| matches!(&question.asker, Asker::Hook(id) if id == hook),
            "withdrawn",
        );
    }

    /// The agent's own questions end with its turn, and want no reply.
    pub(super) fn withdraw_all(&mut self, why: &str) {
        while let Some(asker) = self.take_question(|_| true, "withdrawn") {
            if let Asker::Hook(id) = asker {
                self.settle(&id, Answer::cancelled(why));
            }
        }
    }
}
