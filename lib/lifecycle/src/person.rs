//! What a person can decide about a bead that is held, or that waits for a restart.

use grid_model::settings::Settings;
use jiff::Timestamp;

use crate::facts::Facts;
use crate::findings::evidence_of_note;
use crate::record::BeadRecord;
use crate::requests::Requests;
use crate::round::RoundCause;
use crate::state::{BeadState, Decisions, HoldCause};

/// What a person says when they have a bead tried again.
#[derive(Clone, Copy, Default)]
pub struct RetryWish<'a> {
    pub note: &'a str,
    /// Whether the agent begins again from the base, in a new conversation.
    pub is_afresh: bool,
}

/// Gives the bead its crashes, its rounds and its budget anew, and its agent the person's note.
pub fn retry_by_hand(
    decisions: &Decisions,
    record: &BeadRecord,
    facts: &Facts,
    settings: &Settings,
    wish: RetryWish,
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

    let has_agent_succeeded = facts.latest().is_some_and(|attempt| attempt.has_succeeded());
    let mut told = Vec::new();
    if cause == Some(HoldCause::Rejected) {
        let report = &record.pr.as_ref().and_then(|pr| pr.report.clone()).unwrap_or_default();
        let reviewers = &settings.review.reviewers;
        let requests = Requests { report, reviewers, answered: &decisions.answered, asked: 0 };
        let (evidence, comments) = requests.rejection();
        told.push(evidence);
        after.answered.extend(comments);
    }
    if !wish.note.trim().is_empty() {
        told.push(evidence_of_note(wish.note.trim()));
    }
    if !told.is_empty() || wish.is_afresh {
        let round = after.round.get_or_insert_default();
        if round.head.is_none() {
            round.head.clone_from(&decisions.proposed_head);
        }
        // What a person said earlier stands until an agent has worked through it.
        if let Some(earlier) = round.evidence.get(&RoundCause::Person)
            && (round.after_epoch == decisions.epoch || !has_agent_succeeded)
        {
            told.retain(|words| !earlier.contains(words));
            told.insert(0, earlier.clone());
        }
        round.after_epoch = decisions.epoch;
        round.latest_causes = vec![RoundCause::Person];
        round.evidence.insert(RoundCause::Person, told.join("\n\n"));
        if wish.is_afresh {
            round.is_afresh = true;
            round.evidence.retain(|cause, _| !cause.is_repair());
            after.afresh_at_epoch = decisions.epoch;
        }
    }

    // Where only the landing failed, the agent need not be paid again.
    let is_round_due = after.round.as_ref().is_some_and(|round| round.after_epoch == after.epoch);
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
