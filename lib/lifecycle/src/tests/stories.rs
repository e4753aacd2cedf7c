use grid_model::report::Usage;
use grid_model::{Code, time};

use super::world::Ending::*;
use super::world::Happening::{self, *};
use super::world::World;
use crate::*;

const FINISHED: &[Happening] = &[Starts, Ends(Success), IsAwaited];
const IN_REVIEW: &[Happening] = &[Starts, Ends(Success), IsAwaited, Lands("h1"), IsReaped, Session];
const RED: &[Happening] = &[Reports("open", "h1", "failed"), Session];

/// The next action in a few words, with the seconds until it is due.
fn summary(world: &World) -> String {
    let next = world.next();
    let action = match &next.action {
        Action::Decide(BeadState::Held { cause, .. }) => format!("Decide({cause:?})"),
        Action::Decide(BeadState::Restart { .. }) => "Decide(Restart)".into(),
        Action::Start { after_epoch } => format!("Start({after_epoch})"),
        other => format!("{other:?}"),
    };
    match next.at {
        Some(at) => format!("{action} in {}s", time::since(world.now, at).as_secs()),
        None => action,
    }
}

#[track_caller]
fn assert_leads_to(table: &[(&[&[Happening]], &str)]) {
    for (story, expected) in table {
        assert_eq!(summary(&World::claimed().after(&story.concat())), *expected, "{story:?}");
    }
}

#[test]
fn a_bead_goes_from_its_claim_to_its_merge() {
    let merged: &[Happening] = &[Reports("merged", "h1", "passed")];
    assert_leads_to(&[
        (&[], "AddWorktree"),
        (&[&[Starts]], "AwaitAgent { is_published: false }"),
        (&[&[Starts, Session]], "AwaitAgent { is_published: true }"),
        (&[&[Starts, Ends(Success)]], "CollectExit"),
        (&[FINISHED], "Land"),
        (&[FINISHED, &[Lands("h1")]], "Reap"),
        (&[FINISHED, &[Lands("h1"), IsReaped]], "Decide(InReview)"),
        (&[IN_REVIEW], "ReadPullRequest"),
        (&[IN_REVIEW, &[Reports("open", "h1", "pending")]], "ReadPullRequest"),
        (&[IN_REVIEW, merged], "Reap"),
        (&[IN_REVIEW, merged, &[IsReaped]], "Decide(Merged)"),
    ]);
}

#[test]
fn a_failed_check_gets_one_round_for_each_commit() {
    let idle: &[Happening] = &[Lands("h1"), IsReaped];
    assert_leads_to(&[
        (&[IN_REVIEW, &RED[..1]], "Decide(Restart)"),
        (&[IN_REVIEW, RED], "Start(1)"),
        (&[IN_REVIEW, RED, FINISHED, &[Lands("h2"), IsReaped]], "Decide(InReview)"),
        (&[IN_REVIEW, RED, FINISHED, idle], "Decide(NoChange)"),
        // What is left is to tell the reviewer of the gate.
        (&[IN_REVIEW, RED, FINISHED, idle, &[Session], &RED[..1]], "UpdatePullRequest"),
        (
            &[IN_REVIEW, RED, FINISHED, idle, &[Session, Reports("open", "h1", "passed")]],
            "Decide(InReview)",
        ),
        (&[IN_REVIEW, RED, &[Reports("open", "h1", "passed")]], "Decide(InReview)"),
    ]);
}

#[test]
fn whose_failure_it_is_decides_what_follows() {
    let fails = |code| [LandingFails("h1", code)];
    assert_leads_to(&[
        (&[FINISHED, &fails(Code::VerifyFailed)], "Decide(Restart)"),
        (&[FINISHED, &fails(Code::CommitFailed)], "Decide(Failed)"),
        (&[FINISHED, &fails(Code::PushFailed)], "Publish"),
        (&[FINISHED, &fails(Code::PushFailed), &[Session]], "Land in 1s"),
        (&[FINISHED, &fails(Code::PushFailed), &[Fails(Step::Session, Code::Io)]], "Land in 1s"),
        (&[FINISHED, &[Fails(Step::Land, Code::Busy)]], "Land"),
        (&[FINISHED, &[Fails(Step::Script, Code::BadInput)]], "Decide(Failed)"),
        (&[FINISHED, &fails(Code::CommitFailed), &[Session, IsRetried]], "Land"),
        (&[FINISHED, &[Lands("h1"), Fails(Step::Reap, Code::Io), Session, Session]], "Reap in 1s"),
        (
            &[FINISHED, &[Lands("h1"), Fails(Step::Reap, Code::GateBlocked), Session]],
            "ReadPullRequest",
        ),
    ]);
}

#[test]
fn a_claim_without_an_agent_is_given_back_unless_it_only_waits() {
    let no_slot = Fails(Step::AddWorktree, Code::NoSlot);
    assert_leads_to(&[
        (&[&[Fails(Step::AddWorktree, Code::SetupFailed)]], "Publish"),
        (&[&[no_slot]], "AddWorktree in 1s"),
        (&[&[HoursPass(1)]], "Release"),
        (&[&[HoursPass(1), no_slot]], "AddWorktree in 1s"),
    ]);
}

#[test]
fn what_a_person_does_by_hand_counts() {
    let stopped: &[Happening] = &[Starts, IsStopped, Ends(LostSupervisor)];
    let rejected: &[Happening] = &[Reports("closed", "h1", "passed"), Session];
    assert_leads_to(&[
        (&[stopped], "Decide(Stopped)"),
        (&[stopped, &[Session]], "AwaitPerson(Retry)"),
        (&[stopped, &[Session, Lands("h1")]], "Decide(InReview)"),
        (&[stopped, &[IsRetried, Session]], "Start(1)"),
        (&[FINISHED, &[SessionIsClosed, Session]], "AwaitPerson(Release)"),
        (&[IN_REVIEW, &rejected[..1]], "Decide(Rejected)"),
        (&[IN_REVIEW, rejected, &[Reports("open", "h1", "passed")]], "Decide(InReview)"),
        (&[IN_REVIEW, rejected, &[IsRetried, Session]], "Start(1)"),
    ]);
}

#[test]
fn only_recent_crashes_lead_to_quarantine() {
    let ends = |ending| [Starts, Ends(ending), IsAwaited, Session];
    let crash = &ends(Crash);
    assert_leads_to(&[
        (&[crash], "Start(1) in 1s"),
        (&[crash, &ends(LostSupervisor)], "Start(2) in 2s"),
        (&[crash, crash, &crash[..3]], "Decide(Quarantine)"),
        (&[crash, crash, FINISHED, crash], "Start(4) in 1s"),
        (&[crash, crash, &[HoursPass(25)], crash], "Start(3) in 1s"),
        (&[crash, crash, &ends(Reboot)], "Start(3)"),
        (&[crash, crash, &ends(RateLimit), &ends(RateLimit)], "Start(4)"),
        (&[crash, &ends(Reboot), &ends(RateLimit), crash], "Start(4) in 2s"),
        (&[&ends(BeadCap)[..3]], "Decide(Budget)"),
    ]);
}

#[test]
fn a_quarantine_ends_by_itself_only_by_leave_and_in_its_time() {
    let mut world =
        World::claimed().after(&[[Starts, Ends(Crash), IsAwaited, Session]; 3].concat());
    assert_eq!(summary(&world.clone().after(&[HoursPass(1)])), "AwaitPerson(Retry)");
    world.settings.recovery.auto_release = true;
    assert_eq!(summary(&world), "Decide(Restart) in 300s");
    assert_eq!(summary(&world.clone().after(&[IsStopped])), "Decide(Stopped)");
    let released = world.after(&[HoursPass(1)]).decide();
    assert!(released.state.is_restart());
    assert_eq!([released.crashes_reset_at_epoch, released.budget_reset_at_epoch], [3, 0]);
    assert_eq!(released.quarantines, 1);
}

#[test]
fn a_forge_that_still_reports_the_last_head_starts_no_round_for_a_while() {
    let second_landing = [IN_REVIEW, RED, FINISHED, &[Lands("h2"), IsReaped, Session]].concat();
    let mut world = World::claimed().after(&second_landing).after(&RED[..1]);
    world.record.pr.as_mut().unwrap().report.as_mut().unwrap().conflicts = vec!["f".into()];
    assert_eq!(summary(&world), "ReadPullRequest");
    assert_eq!(summary(&world.after(&[HoursPass(1)])), "Decide(Restart)", "it was rolled back");
}

#[test]
fn children_and_unstated_costs_count_towards_the_one_budget() {
    let mut world = World::claimed().after(&[Starts, Ends(Crash), IsAwaited]);
    let stated = Usage { cost_usd: Some(4.0), ..Usage::default() };
    let unstated = Usage { input_tokens: 300_000, ..Usage::default() };
    world.facts.attempts[0].usages = vec![stated, unstated];
    assert_eq!(summary(&world), "Decide(Restart)");
    world.facts.attempts[0].usages.push(stated);
    assert_eq!(spending(&world.facts.attempts, 0, &world.settings).charged().cost_usd, Some(11.0));
    assert_eq!(summary(&world), "Decide(Budget)");
    assert_eq!(summary(&world.after(&[IsRetried, Session])), "Start(1)");
}

#[test]
fn a_claim_that_the_ledger_may_not_have_gets_no_agent() {
    let mut world = World::claimed();
    world.record.claim.as_mut().unwrap().is_confirmed = false;
    assert_eq!(summary(&world), "Release in 600s");
}
