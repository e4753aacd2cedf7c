//! Where a session stands in its bead's life, put for a person.

use grid_model::BeadId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::action::{Action, Advice, Next};
use crate::facts::{AttemptFacts, Facts};
use crate::record::{BeadRecord, Claim};
use crate::stack::Obstacle;
use crate::state::{BeadState, HoldCause};
use crate::view::current_error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Claimed,
    Working,
    /// Its agent has ended, and its job has steps to go.
    Landing,
    Restarting,
    InReview,
    Held,
    /// Its agent has ended, and nothing has been decided from that.
    Ended,
    Closed,
}

/// The job's `standing`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    pub stage: Stage,
    /// Why it is held.
    pub cause: Option<HoldCause>,
    pub gate: Option<BeadId>,
    pub reason: Option<String>,
    /// When it restarts, or a step is tried again.
    #[schemars(with = "Option<grid_model::TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// The command with which a person takes it further.
    pub next: Option<String>,
}

impl Standing {
    pub fn new(stage: Stage, reason: Option<String>) -> Self {
        Self { stage, cause: None, gate: None, reason, at: None, next: None }
    }

    pub fn of(record: &BeadRecord, facts: &Facts, next: &Next) -> Self {
        let mut standing = match (&record.claim, facts.latest()) {
            (None, _) => Self::without_claim(record, facts),
            (Some(_), None) => Self::new(Stage::Claimed, None),
            (Some(_), Some(attempt)) if attempt.is_alive() => {
                return Self::new(Stage::Working, None);
            }
            (Some(claim), Some(attempt)) => {
                let error = current_error(record, facts).map(|error| error.message.clone());
                Self::after_attempt(&record.id, claim, attempt, next, error)
            }
        };
        if let Action::AwaitPerson(advice) = next.action {
            standing.next = Some(advice.command_line(&record.id));
        }
        if record.claim.is_some() && record.stack.is_stacked() {
            standing.explain_stack(record, facts, next);
        }
        if next.retry.is_some()
            || (standing.stage == Stage::InReview
                && record.failure(crate::Step::ReadPullRequest).is_some())
        {
            standing.reason = Some(next.reason.clone());
        }
        standing.at = next.at.or(standing.at);
        standing
    }

    fn explain_stack(&mut self, record: &BeadRecord, facts: &Facts, next: &Next) {
        let is_waiting = self.stage == Stage::InReview || next.action == Action::AwaitPrerequisite;
        if !is_waiting {
            return;
        }
        self.reason.get_or_insert_with(|| next.reason.clone());
        if next.action == Action::AwaitPrerequisite {
            self.reason = Some(next.reason.clone());
            self.at = None;
        }
        // A bead that was turned down has a gate, which says what to do. One that is gone has none.
        if let Some(Obstacle::Abandoned(gone)) = facts.beneath.obstacle(record)
            && record.stack.layers.iter().any(|layer| layer.bead == gone)
        {
            self.next = Some(format!("grid-beadw update {} --remove-after {gone}", record.id));
        }
    }

    fn without_claim(record: &BeadRecord, facts: &Facts) -> Self {
        let closed = facts.session_closed.clone();
        match facts.latest() {
            Some(attempt) if attempt.is_alive() => {
                Self::new(Stage::Working, closed.map(|why| format!("its session is closed: {why}")))
            }
            _ if closed.is_some() => Self::new(Stage::Closed, closed),
            Some(attempt) if !attempt.has_succeeded() && !record.is_landing_done() => {
                Self::new(Stage::Ended, attempt.exit().and_then(|exit| exit.reason.clone()))
            }
            _ => {
                let error = current_error(record, facts);
                Self::new(Stage::Ended, error.map(|error| error.message.clone()))
            }
        }
    }

    fn after_attempt(
        bead: &BeadId,
        claim: &Claim,
        attempt: &AttemptFacts,
        next: &Next,
        error: Option<String>,
    ) -> Self {
        let is_under_way = *claim.state() == BeadState::UnderWay;
        // What a person has just done shows at once, although no step has stored the decision yet.
        if next.action == Action::Decide(BeadState::stopped()) {
            let advice = Some(Advice::Retry.command_line(bead));
            return Self { next: advice, ..Self::new(Stage::Ended, Some(next.reason.clone())) };
        }
        if next.action == Action::Decide(BeadState::InReview) && !is_under_way {
            return Self::new(Stage::InReview, None);
        }
        match claim.state() {
            BeadState::UnderWay if attempt.has_succeeded() => Self::new(Stage::Landing, error),
            BeadState::UnderWay if attempt.exit().is_some() && error.is_none() => {
                // A person has landed what the agent left.
                Self::new(Stage::Landing, None)
            }
            BeadState::UnderWay => {
                Self::new(Stage::Ended, attempt.exit().and_then(|exit| exit.reason.clone()))
            }
            BeadState::InReview | BeadState::Merged => Self::new(Stage::InReview, error),
            BeadState::Restart { at, reason } => {
                Self { at: Some(*at), ..Self::new(Stage::Restarting, Some(reason.clone())) }
            }
            BeadState::Held { cause, reason, .. } => {
                let is_closed = *cause == HoldCause::SessionClosed;
                let advice = if is_closed { Advice::Release } else { Advice::Retry };
                Self {
                    cause: Some(*cause),
                    gate: claim.gate.as_ref().map(|gate| gate.id.clone()),
                    next: Some(advice.command_line(bead)),
                    ..Self::new(Stage::Held, Some(reason.clone()))
                }
            }
        }
    }
}
