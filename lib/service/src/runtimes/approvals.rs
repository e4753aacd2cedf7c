//! The questions of all live sessions, and the two ways to answer one.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_control::{Question, questions};
use grid_mailbox::Decision;
use grid_model::{Code, time};
use grid_station::Station;
use grid_transcripts::Harness;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Service;

/// A client can have an agent's own request before the supervisor has listed it, by less than this.
const LISTING: Duration = Duration::from_secs(5);

/// It names one asking, so an answer to an earlier one cannot approve a later.
fn id_of(Question { approval, .. }: &Question) -> String {
    format!("{}.{}", approval.id, approval.generation)
}

fn not_pending() -> grid_model::Problem {
    Code::BadUsage.error("no such approval waits; it may have been answered or withdrawn")
}

/// The protocol's words, and those of the agents' own protocols.
fn decision(word: &str) -> Result<Decision> {
    match word {
        "allow_once" | "allow" | "accept" => Ok(Decision::Allow),
        "deny" | "decline" | "cancel" => Ok(Decision::Deny),
        "allow_always" | "acceptForSession" => bail!(
            Code::Unsupported
                .error("an answer is for one call")
                .hint("a rule in approvals.allow is for all")
        ),
        _ => bail!(Code::BadUsage.error("the decision is allow_once or deny")),
    }
}

fn answer(
    station: &Station,
    question: &Question,
    decision: Decision,
    reason: Option<&str>,
) -> Result<()> {
    match question.answer(station, decision, reason.map(String::from))?.problem() {
        Some(problem) if problem.code == Code::NotPending => bail!(not_pending()),
        problem => Ok(problem.map_or(Ok(()), Err)?),
    }
}

impl<'a> Service<'a> {
    /// Oldest first. A session that cannot be read hides no other's.
    fn questions(&self) -> Result<Vec<(&'a Station, Question)>> {
        let mut all = Vec::new();
        for station in self.roots.stations() {
            all.extend(
                questions(station, |_, _| ())?.into_iter().map(|question| (station, question)),
            );
        }
        all.sort_by_key(|(_, question)| question.approval.asked_at);
        Ok(all)
    }

    pub(crate) fn approvals(
        &self,
        harness: Option<Harness>,
        session: Option<&str>,
    ) -> Result<Value> {
        let describe = |(_, question): (_, Question)| {
            let Question { approval, attempt, .. } = &question;
            let (agent, conversation) = (Harness::of(attempt.agent()), attempt.conversation());
            let is_meant = |id| question.is_meant_by(id) || conversation.as_deref() == Some(id);
            (harness.is_none_or(|harness| agent == Some(harness)) && session.is_none_or(is_meant)).then(|| json!({
                "id": id_of(&question), "harness": agent, "kind": "live", "status": "pending",
                "subject": approval.call.subject, "tool": approval.call.tool, "input": approval.call.input,
                "session_id": conversation, "runtime_id": conversation, "bead": question.bead_id,
                "requested_at_ms": approval.asked_at.as_millisecond(),
                "age_ms": time::since(approval.asked_at, Timestamp::now()).as_millis() as u64,
                "options": [
                    { "id": "allow_once", "label": "Allow", "kind": "allow_once" },
                    { "id": "deny", "label": "Deny", "kind": "reject_once" },
                ],
            }))
        };
        Ok(self.questions()?.into_iter().filter_map(describe).collect())
    }

    pub(crate) fn resolve(&self, id: &str, words: [Option<String>; 2]) -> Result<Value> {
        let ([Some(word), None] | [None, Some(word)]) = words else {
            bail!(Code::BadUsage.error("give either a decision or an option_id"));
        };
        let decision = decision(&word)?;
        let found = self.questions()?.into_iter().find(|(_, question)| id_of(question) == id);
        let (station, question) = found.ok_or_else(not_pending)?;
        answer(station, &question, decision, None)?;
        let word = if decision == Decision::Allow { "allow_once" } else { "deny" };
        Ok(json!({ "id": id, "decision": word, "option_id": word, "resolved": true }))
    }

    /// `request` is an approval's id, or the agent's own id for its request.
    pub(crate) fn respond(&self, name: &str, request: &Value, response: &Value) -> Result<Value> {
        let connection = self.attempt(name).and_then(|_| self.connection(name))?;
        let word = [&response["decision"], &response["behavior"], response]
            .into_iter()
            .find_map(Value::as_str);
        // Running the original would not be what was approved.
        let edited = response.get("updatedInput");
        let call = connection.requests.iter().find(|(id, _)| id == request).map(|(_, call)| call);
        let is_meant = |question: &Question| {
            question.attempt.id() == connection.attempt.id()
                && (*request == id_of(question) || call == Some(&question.approval.call.call))
        };
        let (decision, began) = (decision(word.unwrap_or(""))?, Instant::now());
        let (station, question) = loop {
            match self.questions()?.into_iter().find(|(_, one)| is_meant(one)) {
                Some(found) => break found,
                None if call.is_some() && began.elapsed() < LISTING => thread::sleep(LISTING / 500),
                None => bail!(not_pending()),
            }
        };
        if edited.is_some_and(|input| *input != question.approval.call.input) {
            bail!(Code::Unsupported.error("an answer cannot change the call"));
        }
        answer(station, &question, decision, response["message"].as_str()).map(|()| json!({}))
    }
}
