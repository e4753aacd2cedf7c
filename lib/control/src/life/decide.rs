//! From how a session's attempts ended to what happens next. Values in, a value out.

use grid_core::clock;
use grid_core::record::{Exit, ExitOutcome, FailureClass, JobError, LandOutcome};
use grid_core::settings::Recovery;
use jiff::Timestamp;

use super::{Claim, Course, Hold, is_transient};

/// An attempt that is over.
#[derive(Clone, Debug, Default)]
pub(super) struct End {
    pub(super) epoch: u32,
    pub(super) exit: Exit,
    /// Whether someone asked for it to stop, even after it had ended.
    pub(super) is_halted: bool,
    /// Whether the machine has started anew since it began.
    pub(super) is_of_earlier_boot: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// Oldest first. The latest attempt is among them unless it still runs.
    pub(super) ends: Vec<End>,
    pub(super) land: Option<LandOutcome>,
    /// Whether the session bead has been moved by hand, to `spawning` or to `quarantined`.
    pub(super) is_released: bool,
    pub(super) is_quarantined: bool,
    /// Why the session bead is closed, if it is.
    pub(super) closed: Option<String>,
    pub(super) now: Timestamp,
}

impl End {
    /// A shutdown stops supervisors, and a power cut loses them. Neither is the agent's doing.
    fn is_cut_by_reboot(&self) -> bool {
        let is_cut = matches!(self.exit.outcome, ExitOutcome::Cancelled | ExitOutcome::Lost);
        is_cut && self.is_of_earlier_boot && !self.is_halted
    }

    fn is_crash(&self) -> bool {
        match self.exit.outcome {
            ExitOutcome::Succeeded | ExitOutcome::Cancelled => false,
            ExitOutcome::Lost | ExitOutcome::Unknown => !self.is_cut_by_reboot() && !self.is_halted,
            ExitOutcome::Failed => {
                matches!(self.exit.class, None | Some(FailureClass::Crash | FailureClass::Timeout))
            }
        }
    }

    pub(super) fn reason(&self) -> &str {
        self.exit.reason.as_deref().unwrap_or("no reason is known")
    }
}

/// The crashes since the last clean exit or release, within the window before the latest end.
pub(super) fn crashes<'a>(claim: &Claim, facts: &'a Facts, rules: &Recovery) -> Vec<&'a End> {
    let at = |end: &End| end.exit.ended_at.unwrap_or(facts.now);
    let latest = facts.ends.last().map_or(facts.now, at);
    let counts = |end: &&End| {
        end.epoch > claim.forgiven
            && end.exit.outcome != ExitOutcome::Succeeded
            && clock::since(at(end), latest) <= rules.crash_window.0
    };
    facts.ends.iter().rev().take_while(counts).filter(|end| end.is_crash()).collect()
}

/// The claim with its next course. `claim.error` is the job's. Deciding again changes nothing.
pub(super) fn decide(claim: &Claim, facts: &Facts, rules: &Recovery) -> Claim {
    let end = facts.ends.last().filter(|end| end.epoch == claim.epoch);
    let release = |reason: &str| Claim {
        course: Course::Restart { at: facts.now, reason: reason.into() },
        forgiven: claim.epoch,
        ..claim.clone()
    };
    let course = match (&claim.course, end, &facts.closed) {
        (_, Some(_), _) if facts.land == Some(LandOutcome::Landed) => Course::Review,
        (Course::Review, ..) => Course::Review,
        (.., Some(reason)) => {
            Course::hold(Hold::SessionClosed, format!("its session was closed: {reason}"))
        }
        (_, None, _) => Course::UnderWay,
        (Course::Hold { .. }, ..) if facts.is_released => return release("a person released it"),
        (Course::Hold { until: Some(until), .. }, ..)
            if rules.auto_release && *until <= facts.now =>
        {
            return release("its quarantine is over");
        }
        (Course::Hold { .. }, ..) => claim.course.clone(),
        (Course::Restart { .. }, Some(end), _) if end.is_halted => stopped(),
        (Course::Restart { .. }, ..) if facts.is_quarantined => {
            Course::hold(Hold::Quarantine, "a person quarantined it")
        }
        (Course::Restart { .. }, ..) => {
            lasting(claim.error.as_ref()).unwrap_or(claim.course.clone())
        }
        (Course::UnderWay, Some(end), _) => after(end, claim, facts, rules),
    };
    let is_quarantined = |course: &Course| course.held_for() == Some(Hold::Quarantine);
    let is_new = is_quarantined(&course) && !is_quarantined(&claim.course);
    Claim { course, quarantines: claim.quarantines + u32::from(is_new), ..claim.clone() }
}

fn stopped() -> Course {
    Course::hold(Hold::Stopped, "it was stopped")
}

/// A hold for the error of a step, unless it may pass or only repeats how the agent ended.
fn lasting(error: Option<&JobError>) -> Option<Course> {
    let of_the_agent = ["agent_failed", "agent_lost", "agent_cancelled"];
    let error =
        error.filter(|error| !is_transient(error) && !of_the_agent.contains(&&*error.code))?;
    Some(Course::hold(Hold::Failed, &error.message))
}

fn after(end: &End, claim: &Claim, facts: &Facts, rules: &Recovery) -> Course {
    let (ended_at, reason) = (end.exit.ended_at.unwrap_or(facts.now), end.reason());
    let later = |wait| ended_at.saturating_add(wait).unwrap_or(ended_at);
    let count = crashes(claim, facts, rules).len() as u32;
    match end.exit.outcome {
        ExitOutcome::Succeeded if facts.land == Some(LandOutcome::NoChange) => {
            Course::hold(Hold::NoChange, "the agent changed nothing")
        }
        ExitOutcome::Succeeded => lasting(claim.error.as_ref()).unwrap_or(Course::UnderWay),
        _ if end.is_cut_by_reboot() => {
            Course::Restart { at: ended_at, reason: "the machine was restarted".into() }
        }
        outcome if end.is_halted || outcome == ExitOutcome::Cancelled => stopped(),
        _ if !end.is_crash() => Course::hold(Hold::Failed, format!("the agent failed: {reason}")),
        _ if count >= rules.crashes.0 => Course::Hold {
            cause: Hold::Quarantine,
            reason: format!("the agent crashed {count} times: {reason}"),
            until: Some(later(rules.quarantine.0)),
        },
        _ => Course::Restart {
            at: later(clock::doubling(rules.backoff.0, count)),
            reason: format!("crash {count} of {}: {reason}", rules.crashes.0),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Claimant;

    /// Each letter is an attempt, an hour after the last: a crash, a success, a stop, or lost to a
    /// reboot. A dot lets a day pass.
    fn story(letters: &str) -> (Claim, Facts) {
        let (mut facts, mut hour) = (Facts::default(), 0);
        for letter in letters.chars() {
            hour += if letter == '.' { 24 } else { 1 };
            let outcome = match letter {
                'c' => ExitOutcome::Failed,
                's' => ExitOutcome::Succeeded,
                'x' => ExitOutcome::Cancelled,
                'r' => ExitOutcome::Lost,
                _ => continue,
            };
            facts.now = Timestamp::from_second(hour * 3600).unwrap();
            facts.ends.push(End {
                epoch: facts.ends.len() as u32 + 1,
                exit: Exit { outcome, ended_at: Some(facts.now), ..Exit::default() },
                is_halted: letter == 'x',
                is_of_earlier_boot: letter == 'r',
            });
        }
        let claim =
            Claim::new("a-1".parse().unwrap(), "a-s1".parse().unwrap(), Claimant::Script, None);
        (Claim { epoch: facts.ends.len() as u32, ..claim }, facts)
    }

    fn next(letters: &str) -> String {
        let (claim, facts) = story(letters);
        match decide(&claim, &facts, &Recovery::default()).course {
            Course::Restart { at, .. } => {
                format!("restart in {}", clock::since(facts.now, at).as_secs())
            }
            Course::Hold { cause, .. } => format!("{cause:?}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn only_the_agents_own_recent_crashes_lead_to_quarantine() {
        for (letters, expected) in [
            ("c", "restart in 1"),
            ("cc", "restart in 2"),
            ("ccc", "Quarantine"),
            ("ccsc", "restart in 1"),
            ("cc.c", "restart in 1"),
            ("ccx", "Stopped"),
            ("cxcc", "Quarantine"),
            ("ccr", "restart in 0"),
            ("crrc", "restart in 2"),
            ("ccs", "UnderWay"),
        ] {
            assert_eq!(next(letters), expected, "{letters}");
        }
    }

    #[test]
    fn a_quarantine_ends_by_itself_only_by_leave_and_in_its_time() {
        let (claim, mut facts) = story("ccc");
        let (strict, lenient) =
            (Recovery::default(), Recovery { auto_release: true, ..Recovery::default() });
        let held = decide(&claim, &facts, &lenient);
        assert_eq!(decide(&held, &facts, &lenient), held);
        facts.now += lenient.quarantine.0;
        assert_eq!(decide(&held, &facts, &strict), held);
        let released = decide(&held, &facts, &lenient);
        assert!(matches!(
            released,
            Claim { course: Course::Restart { .. }, forgiven: 3, quarantines: 1, .. }
        ));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deciding_twice_is_deciding_once(letters in "[csxr.]{0,8}", land in 0..4usize, is_closed: bool) {
            let (claim, mut facts) = story(&letters);
            facts.land = [LandOutcome::Landed, LandOutcome::NoChange, LandOutcome::Failed].get(land).copied();
            facts.closed = is_closed.then(String::new);
            let once = decide(&claim, &facts, &Recovery::default());
            prop_assert_eq!(decide(&once, &facts, &Recovery::default()), once);
        }
    }
}
