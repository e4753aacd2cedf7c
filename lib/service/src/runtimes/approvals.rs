//! The pending approvals of all live sessions, and the two methods that answer one.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_mailbox::Decision;
use grid_model::{Code, Problem, time};
use grid_station::Station;
use grid_steps::{Question, questions};
use grid_transcripts::Harness;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::connections::Runtimes;

/// A client can see an agent's own request before the supervisor has listed it. An answer to such a
/// request waits this long for the listing.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);
const LISTING_RETRY: Duration = Duration::from_millis(10);

/// A question that waits for an answer, and the station of its session.
struct PendingApproval<'a> {
    station: &'a Station,
    question: Question,
}

impl PendingApproval<'_> {
    /// The id includes the generation, so that an answer to an earlier question cannot approve a later.
    fn id(&self) -> String {
        let approval = &self.question.approval;
        format!("{}.{}", approval.id, approval.generation)
    }

    fn answer(&self, decision: Decision, reason: Option<&str>) -> Result<()> {
        let answer = self.question.answer(self.station, decision, reason.map(String::from))?;
        match answer.problem() {
            None => Ok(()),
            Some(problem) if problem.code == Code::NotPending => bail!(not_pending()),
            Some(problem) => bail!(problem),
        }
    }
}

impl<'a> Runtimes<'a> {
    /// Oldest first. A session that cannot be read is skipped, so that it hides no other's approvals.
    fn pending_approvals(&self) -> Result<Vec<PendingApproval<'a>>> {
        let mut all = Vec::new();
        for station in self.roots.stations() {
            for question in questions(station, |_, _| ())? {
                all.push(PendingApproval { station, question });
            }
        }
        all.sort_by_key(|pending| pending.question.approval.asked_at);
        Ok(all)
    }

    /// Carries out `approvals.list`. `session` is a bead, a session of grid's, or a conversation.
    pub(crate) fn list_approvals(
        &self,
        harness: Option<Harness>,
        session: Option<&str>,
    ) -> Result<Value> {
        let mut listed = Vec::new();
        for pending in self.pending_approvals()? {
            let question = &pending.question;
            let agent = Harness::of(question.attempt.agent());
            let conversation = question.attempt.conversation();
            let is_of_harness = harness.is_none() || harness == agent;
            let is_of_session = session
                .is_none_or(|id| question.is_meant_by(id) || conversation.as_deref() == Some(id));
            if !is_of_harness || !is_of_session {
                continue;
            }
            let approval = &question.approval;
            listed.push(json!({
                "id": pending.id(),
                "harness": agent,
                "kind": "live",
                "status": "pending",
                "subject": approval.call.subject,
                "tool": approval.call.tool,
                "input": approval.call.input,
                "session_id": conversation,
                "runtime_id": conversation,
                "bead": question.bead_id,
                "requested_at_ms": approval.asked_at.as_millisecond(),
                "age_ms": time::since(approval.asked_at, Timestamp::now()).as_millis() as u64,
                "options": [
                    { "id": "allow_once", "label": "Allow", "kind": "allow_once" },
                    { "id": "deny", "label": "Deny", "kind": "reject_once" },
                ],
            }));
        }
        Ok(listed.into())
    }

    /// Carries out `approvals.resolve`, which takes the answer in either of two parameters.
    pub(crate) fn resolve_approval(
        &self,
        id: &str,
        decision: Option<String>,
        option_id: Option<String>,
    ) -> Result<Value> {
        let Some(word) = decision.xor(option_id) else {
            bail!(Code::BadUsage.error("give either a decision or an option_id"));
        };
        let decision = parse_decision(&word)?;
        let pending = self.pending_approvals()?.into_iter().find(|pending| pending.id() == id);
        pending.ok_or_else(not_pending)?.answer(decision, None)?;
        let word = if decision == Decision::Allow { "allow_once" } else { "deny" };
        Ok(json!({ "id": id, "decision": word, "option_id": word, "resolved": true }))
    }

    /// Carries out `runtimes.respond`. `request_id` is an approval's id, or the agent's own id for its
    /// request.
    pub(crate) fn respond(
        &self,
        name: &str,
        request_id: &Value,
        response: &Value,
    ) -> Result<Value> {
        let connection = self.connection_to_act_on(name)?;
        let word = [&response["decision"], &response["behavior"], response]
            .into_iter()
            .find_map(Value::as_str);
        let decision = parse_decision(word.unwrap_or(""))?;
        let call_id = connection.call_of_request(request_id);
        let is_meant = |pending: &PendingApproval| {
            let question = &pending.question;
            question.attempt.id() == connection.attempt.id()
                && (*request_id == pending.id() || call_id == Some(&question.approval.call.call))
        };
        let began = Instant::now();
        let pending = loop {
            if let Some(pending) = self.pending_approvals()?.into_iter().find(is_meant) {
                break pending;
            }
            if call_id.is_none() || began.elapsed() >= LISTING_TIMEOUT {
                bail!(not_pending());
            }
            thread::sleep(LISTING_RETRY);
        };
        // The agent would run the original call, which is not the one that the client approved.
        if let Some(input) = response.get("updatedInput")
            && *input != pending.question.approval.call.input
        {
            bail!(Code::Unsupported.error("an answer cannot change the call"));
        }
        pending.answer(decision, response["message"].as_str())?;
        Ok(json!({}))
    }
}

fn not_pending() -> Problem {
    Code::BadUsage.error("no such approval waits; it may have been answered or withdrawn")
}

/// Accepts this protocol's words for a decision, and those of the agents' own protocols.
fn parse_decision(word: &str) -> Result<Decision> {
    match word {
        "allow_once" | "allow" | "accept" => Ok(Decision::Allow),
        "deny" | "decline" | "cancel" => Ok(Decision::Deny),
        "allow_always" | "acceptForSession" => {
            let hint = "a rule in approvals.allow is for all";
            bail!(Code::Unsupported.error("an answer is for one call").hint(hint))
        }
        _ => bail!(Code::BadUsage.error("the decision is allow_once or deny")),
    }
}
