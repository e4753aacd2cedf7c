//! The one function that says what is next for a bead.
//!
//! A dispatcher that starts takes each claim from where it stands:
//!
//! | It finds | It does |
//! |---|---|
//! | A dispatcher's claim with no attempt | Releases it, and claims the bead anew if it is still ready |
//! | A live supervisor | Adopts it, once that holds the attempt's lock, has the recorded pid and start time, and carries the token |
//! | An agent with no supervisor | Gives it `spawn.orphan_grace`, ends it, and restarts it |
//! | An attempt that has ended | Lands and reaps what is left to do, or restarts it |
//!
//! A script's job is left alone while any tool of its process group is at work, and so is a live
//! session that is long-lived or interactive. After that the dispatcher carries it on like its own.
//! Sessions with no claim are never landed or restarted, and a command that was given by hand is
//! never restarted. A copy of a station signals none of the original's processes.

use grid_model::report::LandOutcome;
use grid_model::settings::Settings;
use grid_model::{Code, time};
use jiff::Timestamp;

use crate::action::{Action, Advice, Next, Retry};
use crate::decide::decide;
use crate::facts::{AttemptFacts, AttemptProgress, Facts};
use crate::failure::{Failure, Step};
use crate::record::{BeadRecord, Claim, Claimant};
use crate::situation::Situation;
use crate::state::{BeadState, HoldCause};
use crate::talk::Owed;
use crate::view::is_view_stale;

/// The step that is to run for a bead, and from when; or else what the bead waits for.
pub fn next(record: &BeadRecord, facts: &Facts, settings: &Settings, now: Timestamp) -> Next {
    let situation = Situation { record, facts, settings, now };
    let mut next = match (&record.claim, facts.latest()) {
        (None, _) => return without_claim(record, facts),
        (Some(claim), None) => before_first_attempt(claim, situation),
        (Some(claim), Some(attempt)) => after_first_attempt(claim, attempt, situation),
    };
    if let Some(step) = next.action.step()
        && let Some(failure) = record.failure(step)
    {
        delay_for(failure, &mut next, situation);
    }
    next.at.take_if(|at| *at <= now);
    next
}

/// The same for a bead that the ledger has ready. `record` is absent for one that is not active.
pub fn next_when_ready(record: Option<&BeadRecord>, settings: &Settings, now: Timestamp) -> Next {
    let Some(failure) = record.and_then(BeadRecord::failure_to_begin) else {
        return Next::now(Action::Claim, "it is ready");
    };
    let is_hopeless = !failure.may_pass() || failure.is_hopeless();
    let at = if is_hopeless {
        // Claimed again at once, the bead would only fail again.
        let wait = settings.dispatch.lease.0.max(settings.dispatch.interval.0);
        time::end_of_wait(failure.at, failure.at.saturating_add(wait).unwrap_or(failure.at), now)
    } else {
        failure.due_at(now)
    };
    Next {
        action: Action::Claim,
        at: Some(at).filter(|at| *at > now),
        reason: failure.error.message.clone(),
        retry: Some(Retry { tries: failure.tries, is_hopeless }),
    }
}

/// Puts off an action whose step has failed.
fn delay_for(failure: &Failure, next: &mut Next, situation: Situation) {
    if next.action == Action::ReadPullRequest {
        // Whoever polls has a rhythm of their own.
        next.reason = format!("its pull request cannot be read: {}", failure.error.message);
        return;
    }
    let mut at = Some(failure.due_at(situation.now));
    next.reason.clone_from(&failure.error.message);
    match failure.code() {
        Some(Code::ForgeRateLimited) => at = at.max(situation.facts.forge_limited_until),
        Some(Code::SlurmUnavailable) => next.reason.insert_str(0, "waiting for Slurm: "),
        _ => {}
    }
    next.at = next.at.max(at);
    let is_hopeless = failure.is_hopeless();
    next.retry = Some(Retry { tries: failure.tries, is_hopeless });
}

/// A session without a claim is its starter's alone. Nothing lands or restarts it.
fn without_claim(record: &BeadRecord, facts: &Facts) -> Next {
    let latest = facts.latest();
    if latest.is_some_and(AttemptFacts::is_alive) {
        return Next::now(Action::AwaitOthers, "its agent is running, without a claim");
    }
    if let Some(reason) = &facts.session_closed {
        return Next::now(Action::Nothing, reason);
    }
    let Some(attempt) = latest else { return Next::now(Action::Nothing, "it is not claimed") };
    if record.is_landing_done() {
        Next::now(Action::AwaitPerson(Advice::Reap), "its landing is done, and it has no claim")
    } else if attempt.has_succeeded() {
        Next::now(Action::AwaitPerson(Advice::Land), "its agent has finished, and it has no claim")
    } else {
        Next::now(Action::AwaitPerson(Advice::ReadLogs), attempt.failure_reason())
    }
}

fn before_first_attempt(claim: &Claim, situation: Situation) -> Next {
    let Situation { record, facts, now, .. } = situation;
    if facts.is_script_running {
        return Next::now(Action::AwaitOthers, "the script that claimed it is running");
    }
    let release = Next::now(Action::Release, "no agent was started for its claim");
    let release_at = match &claim.by {
        Claimant::Dispatcher { name } if facts.dispatcher.as_ref() == Some(name) => None,
        Claimant::Dispatcher { .. } => Some(now),
        Claimant::Script { .. } if facts.is_worktree_busy => None,
        Claimant::Script { .. } => Some(end_of_lease(claim, situation)),
    };
    if release_at.is_some_and(|at| at <= now) || facts.session_closed.is_some() {
        return Next { at: release_at, ..release };
    }
    if let Some(obstacle) = facts.beneath.obstacle(record) {
        return Next::now(Action::Release, obstacle.to_string());
    }
    if !claim.is_confirmed {
        if record.failure(Step::Claim).is_some() || release_at.is_some() {
            return Next { at: release_at, ..release };
        }
        return Next::now(Action::AwaitOthers, "it is being claimed");
    }
    // The claim is kept for a step that was killed, or that waits for a slot or for the cluster.
    let keeps_claim = |failure: &Failure| failure.is_free() && failure.code() != Some(Code::Paused);
    if let Some(failure) = record.start_failure().or(record.failure(Step::Script))
        && !keeps_claim(failure)
    {
        return Next::now(Action::Publish, "it failed before an agent started, and is given back");
    }
    if facts.has_worktree {
        Next::now(Action::Start { after_epoch: 0 }, "it is claimed, and has its worktree")
    } else {
        Next::now(Action::AddWorktree, "it is claimed")
    }
}

/// A script that keeps asking for a job slot still wants its claim, so each try renews the lease.
fn end_of_lease(claim: &Claim, situation: Situation) -> Timestamp {
    let mut renewed_at = claim.claimed_at;
    if let Some(failure) = situation.record.start_failure()
        && failure.is_free()
    {
        renewed_at = failure.at;
    }
    let end = renewed_at.saturating_add(situation.settings.dispatch.lease.0);
    time::end_of_wait(renewed_at, end.unwrap_or(Timestamp::MAX), situation.now)
}

fn after_first_attempt(claim: &Claim, attempt: &AttemptFacts, situation: Situation) -> Next {
    let Situation { record, facts, settings, now } = situation;
    if facts.is_script_running {
        return Next::now(Action::AwaitOthers, "the script that started its agent is running");
    }
    if attempt.is_alive() {
        return while_agent_runs(claim, attempt, situation);
    }
    if let Some(next) = finish_attempt(claim, attempt, situation) {
        return next;
    }

    let decisions = decide(record, claim, facts, settings, now);
    // Once the bead is closed, nothing comes back for its worktree.
    let was_reap_killed = record.failure(Step::Reap).is_some_and(Failure::is_free);
    if decisions.state == BeadState::Merged && (is_reap_untried(record) || was_reap_killed) {
        return Next::now(Action::Reap, "its change was merged");
    }
    if decisions != claim.decisions || decisions.state == BeadState::Merged {
        let reason = reason_for(&decisions.state);
        return Next::now(Action::Decide(decisions.state), reason);
    }

    let step_to_retry = if *claim.state() == BeadState::UnderWay {
        Some(landing_action(situation))
    } else if record.is_landing_done()
        && !claim.state().is_restart()
        && record.failure(Step::Reap).is_some_and(Failure::may_pass)
    {
        Some(Action::Reap)
    } else {
        None
    };
    let is_publishing_due = match record.failure(Step::Session) {
        // A ledger that is down keeps an agent from starting, but not its work from landing.
        Some(_) => step_to_retry.is_none(),
        None => is_view_stale(record, claim, facts),
    };
    if is_publishing_due {
        return Next::now(Action::Publish, "its session bead is behind");
    }
    match step_to_retry {
        Some(action) => Next::now(action, "the agent has finished"),
        None => at_rest(claim, attempt, situation),
    }
}

fn while_agent_runs(claim: &Claim, attempt: &AttemptFacts, situation: Situation) -> Next {
    if !attempt.is_one_turn || *claim.state() != BeadState::UnderWay {
        return Next::now(Action::AwaitOthers, "a person has its agent in hand");
    }
    if attempt.progress == AttemptProgress::Orphaned {
        return Next::now(Action::CollectExit, "its agent has outlived its supervisor");
    }
    let is_published = !is_view_stale(situation.record, claim, situation.facts);
    Next::now(Action::AwaitAgent { is_published }, "its agent is running")
}

/// The first try at each step that follows an attempt: waiting for it, landing and reaping.
fn finish_attempt(claim: &Claim, attempt: &AttemptFacts, situation: Situation) -> Option<Next> {
    let Situation { record, facts, .. } = situation;
    let collect = Next::now(Action::CollectExit, "its agent has ended");
    if attempt.exit().is_none() {
        return Some(collect);
    }
    if *claim.state() != BeadState::UnderWay || facts.session_closed.is_some() {
        return None;
    }
    if record.is_landing_done() {
        return is_reap_untried(record).then(|| Next::now(Action::Reap, "its landing is done"));
    }
    // Whoever stops an agent has waited for it.
    if claim.awaited_epoch < attempt.epoch && !attempt.is_stopped {
        return Some(collect);
    }
    let is_landing_untried = record.failure(Step::Land).or(record.failure(Step::Critic)).is_none()
        && situation.lasting_landing_failure().is_none();
    let has_heard_all = claim.told.is_empty() || attempt.is_by_hand;
    if attempt.has_succeeded() && is_landing_untried && has_heard_all {
        return Some(Next::now(landing_action(situation), "the agent has finished"));
    }
    None
}

/// A critic comes between verify and the push.
fn landing_action(Situation { record, settings, .. }: Situation) -> Action {
    if !settings.critic.is_on() || record.is_judged() {
        Action::Land
    } else if record.land_outcome() == Some(LandOutcome::Ready) {
        Action::Criticize
    } else {
        Action::Verify
    }
}

fn is_reap_untried(record: &BeadRecord) -> bool {
    record.reap.is_none() && record.failure(Step::Reap).is_none()
}

/// What follows once all is decided and published.
fn at_rest(claim: &Claim, attempt: &AttemptFacts, situation: Situation) -> Next {
    let decisions = &claim.decisions;
    let reason = reason_for(&decisions.state);
    if decisions.state.hold_cause().is_some()
        && let Some(update) = owed_update(situation)
    {
        return update;
    }
    match &decisions.state {
        BeadState::Restart { at, .. } => {
            // The station's agent must not take the place of a command that someone gave.
            let is_asked_for = decisions.round.is_some() || decisions.is_retried();
            if attempt.is_by_hand && !is_asked_for {
                return Next::now(Action::AwaitPerson(Advice::Retry), reason);
            }
            if let Some(obstacle) = situation.facts.beneath.obstacle(situation.record) {
                return Next::now(Action::AwaitPrerequisite, obstacle.to_string());
            }
            let start = Next::now(Action::Start { after_epoch: decisions.epoch }, reason);
            // Only a crash is followed by a wait. Any other time lies ahead only if the clock stepped back.
            let is_after_crash = !attempt.has_succeeded() && !decisions.is_retried();
            let at = time::end_of_wait(attempt.ended_at(), *at, situation.now);
            Next { at: is_after_crash.then_some(at), ..start }
        }
        BeadState::Held { until: Some(until), .. } if situation.settings.recovery.auto_release => {
            let restart = BeadState::Restart { at: *until, reason: reason.clone() };
            Next { at: Some(*until), ..Next::now(Action::Decide(restart), reason) }
        }
        BeadState::Held { cause: HoldCause::SessionClosed, .. } => {
            Next::now(Action::AwaitPerson(Advice::Release), reason)
        }
        // A merge, a reopening or a check that passes can still end the hold.
        BeadState::Held { .. } if decisions.proposed_head.is_some() => {
            Next::now(Action::ReadPullRequest, reason)
        }
        BeadState::Held { .. } => Next::now(Action::AwaitPerson(Advice::Retry), reason),
        BeadState::InReview => in_review(situation),
        BeadState::Merged | BeadState::UnderWay => Next::now(Action::ReadPullRequest, reason),
    }
}

fn owed_update(Situation { record, facts, settings, .. }: Situation) -> Option<Next> {
    let owed = Owed::of(record, facts, settings)?;
    Some(Next::now(Action::UpdatePullRequest, owed.reason()))
}

fn in_review(situation: Situation) -> Next {
    let Situation { record, facts, .. } = situation;
    if let Some(cause) = facts.beneath.due_restack(record) {
        return Next::now(Action::Restack, cause.to_string());
    }
    if !record.checks_to_rerun().is_empty() {
        return Next::now(Action::UpdatePullRequest, "a check has failed, and is to be run again");
    }
    if let Some(mut update) = owed_update(situation) {
        if let Some(place) = place_in_stack(situation) {
            update.reason = format!("{place}; {}", update.reason);
        }
        return update;
    }
    if let Some((_, reason)) = record.pause() {
        return Next::now(Action::ReadPullRequest, reason);
    }
    let reason = place_in_stack(situation).unwrap_or_else(|| reason_for(&BeadState::InReview));
    Next::now(Action::ReadPullRequest, reason)
}

/// What keeps a stacked bead from being merged.
fn place_in_stack(Situation { record, facts, .. }: Situation) -> Option<String> {
    if let Some(obstacle) = facts.beneath.obstacle(record) {
        return Some(obstacle.to_string());
    }
    let mut unmerged = facts.beneath.unmerged(record);
    let top = &unmerged.pop()?.id;
    Some(match unmerged.len() {
        0 => format!("it is stacked on {top}, and is merged after that"),
        more => format!("it is stacked on {top} and {more} more, and is merged after those"),
    })
}

fn reason_for(state: &BeadState) -> String {
    match state {
        BeadState::UnderWay => "its work has yet to land".into(),
        BeadState::InReview => "it is in review".into(),
        BeadState::Merged => "its change was merged".into(),
        BeadState::Restart { reason, .. } | BeadState::Held { reason, .. } => reason.clone(),
    }
}
