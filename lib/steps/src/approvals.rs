//! The tool calls of all sessions that wait for approval, as one list.

use anyhow::{Result, bail};
use grid_mailbox::{Approval, Decision, Operation};
use grid_model::{BeadId, Code};
use grid_runtime::{Attempt, Mode, Reply, Roster};
use grid_station::Station;
use serde::Serialize;

/// An approval, and whose it is.
#[derive(Clone, Serialize)]
pub struct Question {
    #[serde(flatten)]
    pub approval: Approval,
    pub bead_id: BeadId,
    pub session_id: BeadId,
    #[serde(skip)]
    pub attempt: Attempt,
}

/// What waits for an answer, oldest first. A session that cannot be read is passed to `complain`.
pub fn questions(
    station: &Station,
    mut complain: impl FnMut(&BeadId, anyhow::Error),
) -> Result<Vec<Question>> {
    let mut all = Vec::new();
    for (session, _) in Roster(station).open()? {
        match questions_of(station, &session) {
            Ok(questions) => all.extend(questions),
            Err(error) => complain(&session, error),
        }
    }
    all.sort_by_key(|question| question.approval.asked_at);
    Ok(all)
}

fn questions_of(station: &Station, session: &BeadId) -> Result<Vec<Question>> {
    let Some(attempt) = Attempt::latest(station, session)? else { return Ok(Vec::new()) };
    Ok(attempt.approvals()?.into_iter().map(|approval| Question::of(&attempt, approval)).collect())
}

impl Question {
    pub fn of(attempt: &Attempt, approval: Approval) -> Self {
        Self {
            approval,
            bead_id: attempt.bead().clone(),
            session_id: attempt.session().clone(),
            attempt: attempt.clone(),
        }
    }

    /// Whether this is the id of the question, of its bead or of its session.
    pub fn is_meant_by(&self, id: &str) -> bool {
        [&*self.approval.id, self.bead_id.as_str(), self.session_id.as_str()].contains(&id)
    }

    /// The answer takes effect only if this very asking is still open.
    pub fn answer(
        &self,
        station: &Station,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<Reply> {
        if decision == Decision::Allow
            && let Some(caller) = Attempt::own(station)?
            && (caller.mode() != Mode::Guest || caller.id() == self.attempt.id())
        {
            bail!(
                Code::OutOfScope
                    .error("an agent cannot approve for a person")
                    .hint("run this in a terminal of your own")
            );
        }
        let approval = self.approval.id.clone();
        let generation = self.approval.generation;
        let answer = Operation::Answer { approval, generation, decision, reason };
        self.attempt.request(None, answer)?.result()
    }
}
