//! What the state of its pull request means for a bead: a round, a gate or the close.

use grid_model::pr::{Pr, PrState, Report};
use grid_model::{Code, text};
use jiff::{SignedDuration, Timestamp};

use crate::findings::{Finding, findings, refresh};
use crate::requests::Requests;
use crate::round::{Answered, RoundCause};
use crate::situation::Situation;
use crate::state::{BeadState, Decisions, HoldCause};

/// For how long after a push a forge may still report the commit before.
const FORGE_LAG: SignedDuration = SignedDuration::from_mins(5);

/// Notes the commit that a landing has left on the remote's branch.
pub(crate) fn propose(decisions: &mut Decisions, head: Option<String>, now: Timestamp) {
    if head.is_none() || head == decisions.proposed_head {
        return;
    }
    if decisions.proposed_head.is_some() {
        decisions.forge_lags_until = now.checked_add(FORGE_LAG).ok();
    }
    decisions.proposed_head = head;
}

pub(crate) fn follow_pull_request(decisions: &mut Decisions, situation: Situation) {
    let Some(pr) = &situation.record.pr else { return };
    // Work that is under way goes on, until its landing finds that the pull request has ended.
    let has_landing_found_the_end = situation
        .lasting_landing_failure()
        .is_some_and(|failure| failure.code() == Some(Code::PullRequestEnded));
    if decisions.proposed_head.is_none()
        || decisions.state == BeadState::UnderWay && !has_landing_found_the_end
    {
        return;
    }
    match pr.state {
        PrState::Merged => decisions.state = BeadState::Merged,
        PrState::Closed => follow_rejection(decisions, pr),
        PrState::Open => {
            let before_rejection = decisions.state_before_rejection.take();
            if decisions.state.hold_cause() == Some(HoldCause::Rejected) {
                decisions.state = before_rejection.unwrap_or(BeadState::InReview);
            }
            if let Some(report) = &pr.report
                && situation.facts.session_closed.is_none()
            {
                follow_report(decisions, report, situation);
            }
        }
    }
}

/// A closed pull request holds its bead once. After a retry the agent works towards a new one.
fn follow_rejection(decisions: &mut Decisions, pr: &Pr) {
    let is_stopped = decisions.state.hold_cause() == Some(HoldCause::Stopped);
    let is_news = !decisions.is_rejected() || decisions.state == BeadState::UnderWay;
    if is_news && !is_stopped {
        let rejected = BeadState::held(HoldCause::Rejected, pr.ending());
        decisions.state_before_rejection = Some(std::mem::replace(&mut decisions.state, rejected));
    }
}

/// Follows the checks, reviews and conflicts of an open pull request.
fn follow_report(decisions: &mut Decisions, report: &Report, situation: Situation) {
    let has_forge_caught_up = decisions.proposed_head.as_ref() == Some(&report.head);
    decisions.forge_lags_until.take_if(|until| has_forge_caught_up || *until <= situation.now);
    let is_earlier_head = decisions.answered.contains(&Answered::Head(report.head.clone()));
    if decisions.forge_lags_until.is_some() && is_earlier_head {
        return;
    }

    let reviewers = &situation.settings.review.reviewers;
    let waits_for_round = decisions.state.is_restart()
        || matches!(
            decisions.state.hold_cause(),
            Some(HoldCause::NoChange | HoldCause::Rounds | HoldCause::Budget)
        );
    if let Some(round) = &mut decisions.round
        && waits_for_round
        && round.after_epoch == decisions.epoch
    {
        let asks = round.asks.clone();
        refresh(round, report, reviewers);
        // What no agent gets after all is shown as unheeded, and is quoted in a later round.
        for ask in asks.into_iter().filter(|ask| !round.asks.contains(ask)) {
            decisions.answered.remove(&Answered::Comment(ask.comment));
        }
        if round.evidence.is_empty() {
            decisions.state = BeadState::InReview;
            decisions.round = None;
        }
    }

    let hold = decisions.state.hold_cause();
    if decisions.state != BeadState::InReview && !hold.is_some_and(HoldCause::yields_to_reviewer) {
        return;
    }
    let asked = decisions.round.as_ref().map_or(0, |round| round.asks.len());
    let mut found = findings(&Requests { report, reviewers, answered: &decisions.answered, asked });
    found.retain(|finding| !finding.is_answered_by(&decisions.answered));
    if is_verdict_on_checks_open(report, situation) {
        found.retain(|finding| finding.cause != RoundCause::Check);
    }
    let needs_person = matches!(hold, Some(HoldCause::Rounds | HoldCause::Blocked));
    if found.iter().any(|finding| finding.is_by_person || !needs_person) {
        begin_round(decisions, found, Some(report.head.clone()), situation);
    }
}

/// Whether the red checks may yet pass with no agent: on a rerun, or on the base as it is now.
fn is_verdict_on_checks_open(report: &Report, Situation { record, now, .. }: Situation) -> bool {
    let mut own = report.checks.iter().filter(|it| it.is_red() && !it.is_red_on_base_too());
    record.stack.is_behind || own.all(|check| record.awaits_rerun(check, report, now))
}

/// Sends the agent back to its work, or holds the bead if it has used up its rounds.
pub(crate) fn begin_round(
    decisions: &mut Decisions,
    found: Vec<Finding>,
    reviewed_head: Option<String>,
    situation: Situation,
) {
    let reasons: Vec<&str> = found.iter().map(|finding| finding.reason.as_str()).collect();
    let reason = reasons.join("; ");
    // A person who asks for changes has looked at the work, and the count of rounds begins anew.
    let is_by_person = found.iter().any(|finding| finding.is_by_person);
    if is_by_person {
        decisions.rounds_reset_at = decisions.rounds;
    }
    let round = decisions.round.get_or_insert_default();
    round.after_epoch = decisions.epoch;
    if let Some(head) = reviewed_head {
        decisions.answered.insert(Answered::Head(head.clone()));
        round.head = Some(head);
    }
    round.is_afresh = false;
    round.latest_causes = found.iter().map(|finding| finding.cause).collect();
    for mut finding in found {
        // Requests that have yet to get their answer stay.
        if let (RoundCause::Review, Some(earlier)) =
            (finding.cause, round.evidence.get(&finding.cause))
        {
            finding.evidence = format!("{earlier}\n\n{}", finding.evidence);
        }
        round.evidence.insert(finding.cause, finding.evidence);
        round.asks.extend(finding.asks);
        decisions.answered.extend(finding.subjects);
    }

    decisions.rounds += 1;
    let number = decisions.rounds - decisions.rounds_reset_at;
    let most = situation.settings.budget.rounds;
    decisions.state = if number > most && !is_by_person {
        let reason = format!("it has used up its {}, and {reason}", text::counted(most, "round"));
        BeadState::held(HoldCause::Rounds, reason)
    } else {
        let reason = format!("round {number} of {}: {reason}", most.max(number));
        BeadState::Restart { at: situation.now, reason }
    };
}
