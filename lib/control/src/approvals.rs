//! The questions of all sessions, as one list.

use anyhow::Result;
use grid_mailbox::{Approval, Decision, Operation};
use grid_model::{BeadId, Code};
use grid_runtime::{Attempt, Reply, Roster};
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
        let mut gather = || {
            let Some(attempt) = Attempt::latest(station, &session)? else { return anyhow::Ok(()) };
            all.extend(
                attempt.approvals()?.into_iter().map(|approval| Question::of(&attempt, approval)),
            );
            Ok(())
        };
        gather().unwrap_or_else(|error| complain(&session, error));
    }
    all.sort_by_key(|question| question.approval.asked_at);
    Ok(all)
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

    /// Whether this id is its own, its bead's or its session's.
    pub fn is_meant_by(&self, id: &str) -> bool {
        [&*self.approval.id, self.bead_id.as_str(), self.session_id.as_str()].contains(&id)
    }

    /// Takes effect only if this very asking is still open.
    pub fn answer(
        &self,
        station: &Station,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<Reply> {
        if decision == Decision::Allow
            && Attempt::own(station)?.is_some_and(|own| {
                own.mode() != grid_runtime::Mode::Guest || own.id() == self.attempt.id()
            })
        {
            anyhow::bail!(
                Code::OutOfScope
                    .error("an agent cannot approve for a person")
                    .hint("run this in a terminal of your own")
            );
        }
        let Approval { id, generation, .. } = &self.approval;
        self.attempt
            .request(
                None,
                Operation::Answer {
                    approval: id.clone(),
                    generation: *generation,
                    decision,
                    reason,
                },
            )?
            .result()
    }
}
