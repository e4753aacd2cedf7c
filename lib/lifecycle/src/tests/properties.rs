use grid_model::Code;
use grid_model::report::{Land, LandOutcome, Reap};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::world::Ending::*;
use super::world::Happening::{self, *};
use super::world::{World, error, session};
use crate::*;

fn happening() -> impl Strategy<Value = Happening> {
    let head = || select(&["h1", "h2", "h3"][..]);
    let code = || select(Code::ALL);
    let steps = [Step::Start, Step::Wait, Step::Reap, Step::Session, Step::Script];
    let endings = [Success, Success, Success, Crash, RateLimit, BeadCap, LostSupervisor, Reboot];
    let landing_codes = [Code::VerifyFailed, Code::RemoteDiverged, Code::PullRequestEnded];
    let state = select(&["open", "open", "open", "closed", "merged"][..]);
    let check = select(&["failed", "pending", "passed"][..]);
    prop_oneof![
        4 => Just(Starts),
        6 => select(endings.to_vec()).prop_map(Ends),
        6 => Just(Session),
        4 => head().prop_map(Lands),
        4 => (state, head(), check).prop_map(|(state, head, check)| Reports(state, head, check)),
        2 => (head(), select(landing_codes.to_vec())).prop_map(|(head, code)| LandingFails(head, code)),
        1 => (head(), code()).prop_map(|(head, code)| LandingFails(head, code)),
        2 => (select(steps.to_vec()), code()).prop_map(|(step, code)| Fails(step, code)),
        5 => select(vec![IsAwaited, IsReaped, LandsNoChange, IsRetried, IsRetried, HoursPass(1)]),
        1 => select(vec![IsStopped, IsStopped, IsStopped, SessionIsClosed]),
    ]
}

/// A world after up to forty happenings, in any order.
fn world() -> impl Strategy<Value = (Vec<Happening>, u32)> {
    (prop::collection::vec(happening(), 0..40), 0..4u32)
}

fn with_rounds(rounds: u32) -> World {
    let mut world = World::claimed();
    world.settings.budget.rounds = rounds;
    world
}

/// Does what `next` says, with steps that work. Says whether there was anything to do.
fn do_next(world: &mut World) -> bool {
    let next = world.next();
    world.now = next.at.unwrap_or(world.now);
    match next.action {
        Action::AddWorktree => world.facts.has_worktree = true,
        Action::Start { .. } => world.play(Starts),
        Action::AwaitAgent { .. } => world.play(Ends(Success)),
        Action::CollectExit => world.play(IsAwaited),
        Action::Land => world.play(Lands("mended")),
        Action::Reap => world.play(IsReaped),
        // These end the claim.
        Action::Decide(BeadState::Merged) | Action::Release => return false,
        Action::Publish if world.facts.attempts.is_empty() => return false,
        Action::Decide(_) | Action::Publish => world.play(Session),
        Action::ReadPullRequest | Action::UpdatePullRequest | Action::AwaitPerson(_) => {
            return false;
        }
        Action::AwaitOthers if world.is_agent_running() => world.play(Ends(Success)),
        other => panic!("a claimed bead that nobody else has came to {other:?}"),
    }
    true
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_order_of_events_keeps_the_invariants((happenings, rounds) in world()) {
        let mut world = with_rounds(rounds);
        for happening in happenings {
            let before = world.claim().decisions.clone();
            world.play(happening);
            let after = &world.claim().decisions;
            prop_assert_eq!(after.epoch as usize, world.facts.attempts.len());
            prop_assert!(after.crashes_reset_at_epoch <= after.epoch);
            prop_assert!(after.budget_reset_at_epoch <= after.crashes_reset_at_epoch);
            prop_assert!(after.rounds_reset_at <= after.rounds && before.rounds <= after.rounds);
            prop_assert!(before.quarantines <= after.quarantines);
            prop_assert!(before.answered.is_subset(&after.answered));
            if matches!(after.state, BeadState::InReview | BeadState::Merged) {
                prop_assert!(after.proposed_head.is_some());
            }
            let latest = world.facts.latest();
            match world.next().action {
                Action::Land => {
                    prop_assert!(latest.is_some_and(AttemptFacts::has_succeeded));
                    prop_assert!(world.facts.session_closed.is_none());
                }
                Action::Start { .. } => {
                    prop_assert!(latest.is_none_or(|it| !it.is_alive() && !it.is_stopped));
                    prop_assert!(world.facts.session_closed.is_none());
                }
                _ => {}
            }
        }
    }

    #[test]
    fn deciding_twice_is_deciding_once((happenings, rounds) in world()) {
        let world = with_rounds(rounds).after(&happenings).after(&[Session]);
        prop_assert_eq!(&world.decide(), &world.claim().decisions);
    }

    #[test]
    fn every_state_has_an_action_a_time_or_a_person_to_wait_for((happenings, rounds) in world()) {
        let mut world = with_rounds(rounds).after(&happenings);
        let steps = (0..30).take_while(|_| do_next(&mut world)).count();
        prop_assert!(steps < 30, "it goes round in circles: {:?}", world.next());
        if matches!(world.next().action, Action::ReadPullRequest | Action::AwaitPerson(_)) {
            let state = world.claim().state();
            prop_assert!(*state == BeadState::InReview || state.hold_cause().is_some(), "{:?}", state);
            prop_assert_eq!(state.needs_gate(), world.claim().gate.is_some());
        }
    }

    #[test]
    fn an_event_about_an_earlier_attempt_is_dropped((happenings, rounds) in world()) {
        let earlier = with_rounds(rounds).after(&happenings).after(&[Ends(Crash)]);
        let mut world = earlier.clone().after(&[Starts]);
        prop_assume!(world.is_agent_running());
        let expected = world.record.clone();
        let attempt = || earlier.record.stamp();
        let land = Land { outcome: LandOutcome::Landed, ..Land::default() };
        let error = error(Code::VerifyFailed);
        world.store(BeadEvent::AttemptAwaited(attempt()));
        world.store(BeadEvent::Landed { attempt: attempt(), land, pr: None });
        world.store(BeadEvent::Reaped { attempt: attempt(), reap: Reap::default() });
        let rules = RetryRules::of(&world.settings);
        world.store(BeadEvent::StepFailed { attempt: attempt(), step: Step::Land, error, at: world.now, rules });
        world.store(BeadEvent::Decided { session: session(), decisions: earlier.decide() });
        prop_assert_eq!(world.record, expected);
    }

    #[test]
    fn a_record_reads_back_as_it_was_written((happenings, rounds) in world()) {
        let record = with_rounds(rounds).after(&happenings).record;
        let json = serde_json::to_string(&record).unwrap();
        prop_assert_eq!(serde_json::from_str::<BeadRecord>(&json).unwrap(), record);
    }
}
