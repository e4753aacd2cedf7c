//! From what the steps have stored, and how the latest attempt ended, to the bead's state.

use grid_model::report::{Exit, Land, LandOutcome};
use grid_model::settings::Settings;
use grid_model::{Code, text};
use jiff::Timestamp;

use crate::crashes::{after_failed_attempt, recent_crashes};
use crate::facts::{AttemptFacts, Facts};
use crate::failure::{Failure, Step};
use crate::findings::{Finding, quoted};
use crate::pause::{PauseCause, Urgency};
use crate::record::{BeadRecord, Claim};
use crate::remedy::Remedy;
use crate::review::{begin_round, follow_pull_request, propose};
use crate::round::{Answered, Round, RoundCause};
use crate::situation::Situation;
use crate::spending::spending;
use crate::state::{BeadState, Decisions, HoldCause};

/// How much of the agent's closing message a gate's reason quotes.
const QUOTED_BYTES: usize = 2000;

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
        follow_news(&mut decisions, claim, attempt, situation);
        spare_round_for_red_base(&mut decisions, situation);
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
        after_landing(decisions, land.head, exit, situation);
    } else if !is_under_way {
        follow_quarantine(decisions, attempt, situation);
    } else if !attempt.has_succeeded() {
        let crashes =
            recent_crashes(&situation.facts.attempts, decisions.crashes_reset_at_epoch, rules);
        decisions.state = after_failed_attempt(attempt, exit, crashes.len() as u32, rules);
    } else if land.outcome == LandOutcome::NoChange {
        after_no_change(decisions, land, exit, situation.now);
    } else if let Some(failure) = situation.lasting_landing_failure() {
        after_failed_landing(decisions, &land, failure, exit, situation);
    } else if let Some(failure) = situation.record.failure(Step::Land)
        && failure.remedy() == Remedy::Pause(PauseCause::RedBase)
        && !decisions.answered.contains(&Answered::RedBase)
    {
        let finding =
            Finding::red_base("The verify command", &quoted(&situation.facts.log_excerpt));
        begin_round(decisions, vec![finding], decisions.proposed_head.clone(), situation);
    }
}

/// Starts a round for what the agent has yet to hear, before its work lands or while that is in review.
fn follow_news(
    decisions: &mut Decisions,
    claim: &Claim,
    attempt: &AttemptFacts,
    situation: Situation,
) {
    let Some(finding) = claim.finding_of_news() else { return };
    let is_due = match &decisions.state {
        BeadState::UnderWay => attempt.has_succeeded() && !attempt.is_by_hand,
        BeadState::InReview => true,
        BeadState::Held { cause, .. } => finding.is_by_person && cause.yields_to_reviewer(),
        BeadState::Restart { .. } | BeadState::Merged => false,
    };
    if is_due {
        begin_round(decisions, vec![finding], decisions.proposed_head.clone(), situation);
    }
}

/// One bead has the round for a red base, and the others only wait.
fn spare_round_for_red_base(decisions: &mut Decisions, Situation { record, facts, .. }: Situation) {
    let Some(red_since) = facts.base_red_since else { return };
    let is_due = decisions.state.is_restart()
        && !decisions.is_retried()
        && decisions
            .round
            .as_ref()
            .is_some_and(|round| round.is_for_red_base() && round.after_epoch == decisions.epoch);
    if is_due && !Urgency::of(&record.bead).may_mend_base(red_since) {
        decisions.round = None;
        decisions.rounds -= 1;
        decisions.state =
            if record.is_landing_done() { BeadState::InReview } else { BeadState::UnderWay };
    }
}

/// A reason, with what the agent said at its end.
fn with_agents_words(reason: &str, exit: &Exit) -> String {
    let mut reason = reason.to_owned();
    if !exit.denied_tools.is_empty() {
        reason += &format!(", after it was denied {}", text::some_of(&exit.denied_tools));
    }
    match &exit.summary {
        Some(summary) => format!("{reason}. It said: {}", text::head(summary, QUOTED_BYTES)),
        None => reason,
    }
}

/// Starts a round for what a restack could not do.
fn follow_setback(decisions: &mut Decisions, situation: Situation) {
    let Some(setback) = &situation.record.stack.setback else { return };
    let finding = Finding::setback(setback, &situation.facts.log_excerpt);
    if decisions.state == BeadState::InReview && !finding.is_answered_by(&decisions.answered) {
        begin_round(decisions, vec![finding], Some(setback.head.clone()), situation);
    }
}

/// Ends a quarantine whose time is over, if the settings allow that and nobody has stopped the bead.
fn follow_quarantine(decisions: &mut Decisions, attempt: &AttemptFacts, situation: Situation) {
    let BeadState::Held { until: Some(until), .. } = decisions.state else { return };
    if attempt.is_stopped {
        decisions.state = BeadState::stopped();
    } else if attempt.has_failed_alike {
        let reason = "its agent has failed in the same way for another bead".into();
        decisions.state = BeadState::Restart { at: attempt.ended_at(), reason };
    } else if situation.settings.recovery.auto_release && until <= situation.now {
        let reason = "its quarantine is over".into();
        decisions.state = BeadState::Restart { at: situation.now, reason };
        decisions.crashes_reset_at_epoch = decisions.epoch;
    }
}

fn after_landing(
    decisions: &mut Decisions,
    head: Option<String>,
    exit: &Exit,
    situation: Situation,
) {
    let is_under_way = decisions.state == BeadState::UnderWay;
    // A reviewer reads the answer, and can say more. No gate would add to that.
    let has_answered = exit.summary.as_ref().is_some_and(|words| !words.trim().is_empty())
        && !situation.record.talk.is_mute;
    let is_only_talk = |round: &Round| {
        let causes = round.causes();
        causes.iter().all(|cause| matches!(cause, RoundCause::Review | RoundCause::Critic))
            && !round.asks.is_empty()
    };
    match &mut decisions.round {
        Some(round)
            if is_under_way
                && !round.is_for_red_base()
                && !(has_answered && is_only_talk(round))
                && (head == round.head || head == decisions.proposed_head) =>
        {
            round.after_epoch = decisions.epoch;
            let reason =
                format!("the agent changed nothing in its round ({})", round.cause_names());
            decisions.state =
                BeadState::held(HoldCause::NoChange, with_agents_words(&reason, exit));
        }
        _ => {
            decisions.state_before_rejection = None;
            decisions.round = None;
            decisions.state = BeadState::InReview;
        }
    }
    propose(decisions, head, situation.now);
}

fn after_no_change(decisions: &mut Decisions, land: Land, exit: &Exit, now: Timestamp) {
    if decisions.proposed_head.is_none() {
        let reason = with_agents_words("the agent changed nothing", exit);
        decisions.state = BeadState::held(HoldCause::NoChange, reason);
        return;
    }
    // The round's causes went away with the change. That must not send the bead back to review.
    decisions.round = None;
    if land.pushed {
        propose(decisions, land.head, now);
    }
    let reason = with_agents_words("its branch has no change left that the base lacks", exit);
    decisions.state = BeadState::held(HoldCause::NoChange, reason);
}

/// The agent's own failure starts a round. Any other waits for a person.
fn after_failed_landing(
    decisions: &mut Decisions,
    land: &Land,
    failure: &Failure,
    exit: &Exit,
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
    let Remedy::Round(cause) = failure.remedy() else {
        decisions.state = held_for(failure);
        return;
    };
    // Work that could not be committed is known by its files.
    let head = land.refused_tree.as_deref().or(land.head.as_deref()).unwrap_or("");
    let message = &failure.error.message;
    let finding = match (cause, &situation.record.criticism.latest) {
        (RoundCause::Diverged, _) => Finding::diverged(head, &situation.record.branch()),
        (RoundCause::Withheld, _) => Finding::withheld(&land.withheld, message),
        (RoundCause::Critic, Some(judgement)) => Finding::critique(&judgement.critique, message),
        _ => Finding::landing(cause, head, &failure.error, &situation.facts.log_excerpt),
    };
    let is_answered = finding.is_answered_by(&decisions.answered);
    if is_answered && matches!(cause, RoundCause::Withheld | RoundCause::Worktree) {
        // The agent has left it so on purpose. It may be a false alarm, which a person can tell.
        decisions.state = held_for(failure);
    } else if is_answered {
        let reason = format!("the agent changed nothing, and still {message}");
        decisions.state = BeadState::held(HoldCause::NoChange, with_agents_words(&reason, exit));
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
    let cause = match failure.remedy() {
        Remedy::Gate(cause) => cause,
        _ => HoldCause::Failed,
    };
    BeadState::held(cause, failure.described())
}
