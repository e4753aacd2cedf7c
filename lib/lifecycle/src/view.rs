//! What the session bead and the finished job are to say of a bead.

use grid_model::report::{JobError, SessionBeadState};

use crate::facts::Facts;
use crate::failure::{Failure, Step};
use crate::record::{BeadRecord, Claim, EndCause};
use crate::state::{BeadState, HoldCause, SessionView};

/// The job's `error`, as a pipeline of all the steps would have left it.
pub fn current_error<'a>(record: &'a BeadRecord, facts: &'a Facts) -> Option<&'a JobError> {
    first_error(record, facts, |_| true)
}

/// The error of the earliest step that failed in a way that `counts`.
fn first_error<'a>(
    record: &'a BeadRecord,
    facts: &'a Facts,
    counts: fn(&Failure) -> bool,
) -> Option<&'a JobError> {
    let first_of = |steps: &[Step]| {
        let mut failures = steps.iter().filter_map(|step| record.failure(*step));
        failures.find(|failure| counts(failure)).map(|failure| &failure.error)
    };
    let is_in_review = record.claim.as_ref().is_some_and(|it| *it.state() == BeadState::InReview);
    if is_in_review {
        // Whatever a person tries on work in review does not make that work fail.
        return first_of(&[Step::Reap]);
    }
    if record.claim.is_none()
        && let Some(failure) = record.failure_to_begin()
    {
        return Some(&failure.error);
    }
    let is_merged = record.claim_end.as_ref().is_some_and(|end| end.cause == EndCause::Merged);
    let mut of_agent = facts.latest().and_then(|attempt| attempt.error.as_ref());
    if is_merged || record.is_landing_done() {
        of_agent = None;
    }
    first_of(&[Step::AddWorktree, Step::Start, Step::Wait]).or(of_agent).or(first_of(&[
        Step::Land,
        Step::Critic,
        Step::Script,
        Step::Reap,
    ]))
}

/// What the session bead should say now. There is nothing to say before the first attempt.
pub fn session_view(record: &BeadRecord, claim: &Claim, facts: &Facts) -> Option<SessionView> {
    let attempt = facts.latest()?;
    if attempt.exit().is_none() {
        let state =
            if attempt.is_stopped { SessionBeadState::Draining } else { SessionBeadState::Active };
        return Some(SessionView { epoch: attempt.epoch, state, error_code: None });
    }
    let is_quarantined = claim.state().hold_cause() == Some(HoldCause::Quarantine);
    // A step that was killed, or told to wait, says nothing about the job.
    let error = first_error(record, facts, |failure| !failure.is_free());
    Some(SessionView {
        epoch: attempt.epoch,
        state: if is_quarantined {
            SessionBeadState::Quarantined
        } else {
            SessionBeadState::Asleep
        },
        error_code: error.map(|error| error.code.clone()),
    })
}

/// Whether the session bead, or the bead's gate, is not yet as it should be.
pub(crate) fn is_view_stale(record: &BeadRecord, claim: &Claim, facts: &Facts) -> bool {
    let is_gate_right = match &claim.gate {
        Some(gate) => gate.is_made && claim.state().needs_gate(),
        None => !claim.state().needs_gate(),
    };
    !is_gate_right || claim.published != session_view(record, claim, facts)
}
