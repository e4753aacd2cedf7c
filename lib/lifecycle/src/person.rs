//! What a person can decide about a bead that is held, or that waits for a restart.

use jiff::Timestamp;

use crate::facts::Facts;
use crate::findings::evidence_of_note;
use crate::record::BeadRecord;
use crate::round::RoundCause;
use crate::state::{BeadState, Decisions, HoldCause};

const NOTE_FOR_REJECTION: &str = "The change was turned down. Do it better.";

/// Gives the bead its crashes, its rounds and its budget anew, and its agent the person's note.
pub fn retry_by_hand(
    decisions: &Decisions,
    record: &BeadRecord,
    facts: &Facts,
    note: &str,
    now: Timestamp,
) -> Decisions {
    let mut after = decisions.clone();
    if !decisions.state.takes_a_persons_decision() {
        return after;
    }
    let cause = decisions.state.hold_cause();
    after.crashes_reset_at_epoch = decisions.epoch;
    after.budget_reset_at_epoch = decisions.epoch;
    // The round that was one too many is the first of the new ones.
    after.rounds_reset_at = decisions.rounds - u32::from(cause == Some(HoldCause::Rounds));

    let mut note = note.trim();
    if note.is_empty() && cause == Some(HoldCause::Rejected) {
        note = NOTE_FOR_REJECTION;
    }
    if !note.is_empty() {
        let round = after.round.get_or_insert_default();
        if round.head.is_none() {
            round.head.clone_from(&decisions.proposed_head);
        }
        round.after_epoch = decisions.epoch;
        round.evidence.insert(RoundCause::Person, evidence_of_note(note));
    }

    // Where only the landing failed, the agent need not be paid again.
    let is_round_due = after.round.as_ref().is_some_and(|round| round.after_epoch == after.epoch);
    let has_agent_succeeded = facts.latest().is_some_and(|attempt| attempt.has_succeeded());
    let has_landing_failed = has_agent_succeeded && !record.is_landing_done();
    after.state = if cause == Some(HoldCause::Failed) && has_landing_failed && !is_round_due {
        BeadState::UnderWay
    } else {
        BeadState::Restart { at: now, reason: "a person said to try again".into() }
    };
    after
}

/// Keeps an agent that is about to be started again from starting.
pub fn quarantine_by_hand(decisions: &Decisions) -> Decisions {
    let mut after = decisions.clone();
    if decisions.state.is_restart() {
        after.state = BeadState::held(HoldCause::Quarantine, "a person quarantined it");
        after.quarantines += 1;
    }
    after
}
