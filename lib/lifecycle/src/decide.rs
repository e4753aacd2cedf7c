//! From what the steps have stored, and how the latest attempt ended, to the bead's state.

use grid_model::report::{Exit, Land, LandOutcome};
use grid_model::settings::Settings;
use grid_model::{Code, Owner};
use jiff::Timestamp;

use crate::crashes::{after_failed_attempt, recent_crashes};
use crate::facts::{AttemptFacts, Facts};
use crate::failure::Failure;
use crate::findings::Finding;
use crate::record::{BeadRecord, Claim};
use crate::review::{begin_round, follow_pull_request, propose};
use crate::round::{Answered, RoundCause};
use crate::situation::Situation;
use crate::spending::spending;
use crate::state::{BeadState, Decisions, HoldCause};

/// The claim's decisions as they should be now. Deciding again changes nothing.
pub fn decide(
    record: &BeadRecord,
    claim: &Claim,
    facts: &Facts,
    settings: &Settings,
    now: Timestamp,
) -> Decisions {
    let situation = Situation { record, facts, settings, now };
    let mut decisions = claim.decisions.clone();
    let latest = facts.latest().filter(|attempt| attempt.epoch == decisions.epoch);
    let Some(attempt) = latest else { return decisions };

    if let Some(exit) = attempt.exit() {
        follow_attempt(&mut decisions, attempt, exit, situation);
        follow_pull_request(&mut decisions, situation);
        follow_setback(&mut decisions, situation);
        if decisions.state.is_restart()
            && let Some(held) = obstacle_to_restart(&decisions, attempt, situation)
        {
            decisions.state = held;
        }
    }
    if let Some(reason) = &facts.session_closed
        && !matches!(decisions.state, BeadState::InReview | BeadState::Merged)
    {
        let reason = format!("its session was closed: {reason}");
        decisions.state = BeadState::held(HoldCause::SessionClosed, reason);
    }
    let quarantine = Some(HoldCause::Quarantine);
    if decisions.state.hold_cause() == quarantine && claim.state().hold_cause() != quarantine {
        decisions.quarantines += 1;
    }
    decisions
}

/// Takes in how the attempt ended, and what came of landing its work.
fn follow_attempt(
    decisions: &mut Decisions,
    attempt: &AttemptFacts,
    exit: &Exit,
    situation: Situation,
) {
    let rules = &situation.settings.recovery;
    let land = situation.record.land.clone().unwrap_or_default();
    let is_under_way = decisions.state == BeadState::UnderWay;
    // A person may mend the work and land it in any state.
    if land.outcome == LandOutcome::Landed && (is_under_way || land.head != decisions.proposed_head)
    {
        if !is_under_way && !situation.record.stack.is_blank() {
            // The forge may go on reporting the commit that a restack has replaced.
            decisions.answered.extend(decisions.proposed_head.clone().map(Answered::Head));
        }
        after_landing(decisions, land.head, situation.now);
    } else if !is_under_way {
        follow_quarantine(decisions, attempt, situation);
    } else if !attempt.has_succeeded() {
        let crashes =
            recent_crashes(&situation.facts.attempts, decisions.crashes_reset_at_epoch, rules);
        decisions.state = after_failed_attempt(attempt, exit, crashes.len() as u32, rules);
    } else if land.outcome == LandOutcome::NoChange {
        after_no_change(decisions, land, situation.now);
    } else if let Some(failure) = situation.lasting_landing_failure() {
        after_failed_landing(decisions, &land, failure, situation);
    }
}

/// Starts a round for what a restack could not do.
fn follow_setback(decisions: &mut Decisions, situation: Situation) {
    let Some(setback) = &situation.record.stack.setback else { return };
    let finding = Finding::setback(setback, &situation.facts.verify_log_tail);
    if decisions.state == BeadState::InReview && !finding.is_answered_by(&decisions.answered) {
        begin_round(decisions, vec![finding], Some(setback.head.clone()), situation);
    }
}

/// Ends a quarantine whose time is over, if the settings allow that and nobody has stopped the bead.
fn follow_quarantine(decisions: &mut Decisions, attempt: &AttemptFacts, situation: Situation) {
    let BeadState::Held { until: Some(until), .. } = decisions.state else { return };
    if attempt.is_stopped {
        decisions.state = BeadState::stopped();
    } else if situation.settings.recovery.auto_release && until <= situation.now {
        let reason = "its quarantine is over".into();
        decisions.state = BeadState::Restart { at: situation.now, reason };
        decisions.crashes_reset_at_epoch = decisions.epoch;
    }
}

fn after_landing(decisions: &mut Decisions, head: Option<String>, now: Timestamp) {
    let is_under_way = decisions.state == BeadState::UnderWay;
    match &mut decisions.round {
        Some(round) if is_under_way && (head == round.head || head == decisions.proposed_head) => {
            round.after_epoch = decisions.epoch;
            let reason =
                format!("the agent changed nothing in its round ({})", round.cause_names());
            decisions.state = BeadState::held(HoldCause::NoChange, reason);
        }
        _ => {
            decisions.state_before_rejection = None;
            decisions.round = None;
            decisions.state = BeadState::InReview;
        }
    }
    propose(decisions, head, now);
}

fn after_no_change(decisions: &mut Decisions, land: Land, now: Timestamp) {
    if decisions.proposed_head.is_none() {
        decisions.state = BeadState::held(HoldCause::NoChange, "the agent changed nothing");
        return;
    }
    // The round's causes went away with the change. That must not send the bead back to review.
    decisions.round = None;
    if land.pushed {
        propose(decisions, land.head, now);
    }
    let reason = "its branch has no change left that the base lacks";
    decisions.state = BeadState::held(HoldCause::NoChange, reason);
}

/// The agent's own failure starts a round. Any other waits for a person.
fn after_failed_landing(
    decisions: &mut Decisions,
    land: &Land,
    failure: &Failure,
    situation: Situation,
) {
    if failure.code() == Some(Code::PullRequestEnded) && situation.record.pr.is_some() {
        // What became of the pull request decides.
        return;
    }
    if failure.code() == Some(Code::NoWorktree) && land.head.is_none() {
        // The branch has only the part of the work that the agent had committed.
        let reason = "its worktree was deleted before its work had landed".into();
        decisions.state = BeadState::Restart { at: failure.at, reason };
        return;
    }
    if failure.error.owner() != Owner::Agent {
        decisions.state = held_for(failure);
        return;
    }
    let head = land.head.as_deref().unwrap_or("");
    let message = &failure.error.message;
    let finding = match failure.code() {
        Some(Code::RemoteDiverged) => Finding::diverged(head, &situation.record.branch()),
        Some(Code::Withheld) => Finding::withheld(&land.withheld, message),
        _ => Finding::verify(head, message, &situation.facts.verify_log_tail),
    };
    let is_answered = finding.is_answered_by(&decisions.answered);
    if is_answered && finding.cause == RoundCause::Withheld {
        // The agent has left it so on purpose. It may be a false alarm, which a person can tell.
        decisions.state = held_for(failure);
    } else if is_answered {
        let reason = format!("the agent changed nothing, and still {message}");
        decisions.state = BeadState::held(HoldCause::NoChange, reason);
    } else {
        let reviewed_head = decisions.proposed_head.clone();
        begin_round(decisions, vec![finding], reviewed_head, situation);
    }
}

/// The hold for a bead whose agent is about to be started again, and must not be.
fn obstacle_to_restart(
    decisions: &Decisions,
    attempt: &AttemptFacts,
    situation: Situation,
) -> Option<BeadState> {
    if attempt.is_stopped {
        return Some(BeadState::stopped());
    }
    let Situation { record, facts, settings, .. } = situation;
    let spent = spending(&facts.attempts, decisions.budget_reset_at_epoch, settings);
    if spent.reaches_budget(settings) {
        let reason = format!("it has used {spent}, which reaches its budget");
        return Some(BeadState::held(HoldCause::Budget, reason));
    }
    record.start_failure().filter(|failure| !failure.may_pass()).map(held_for)
}

fn held_for(failure: &Failure) -> BeadState {
    let error = &failure.error;
    let is_budget = failure.code() == Some(Code::BudgetReached);
    let cause = if is_budget { HoldCause::Budget } else { HoldCause::Failed };
    match &error.hint {
        Some(hint) => BeadState::held(cause, format!("{}; {hint}", error.message)),
        None => BeadState::held(cause, &error.message),
    }
}
