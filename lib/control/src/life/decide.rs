//! From all that is known of a claimed bead to what happens next. Values in, a value out.

use grid_model::Allowance;
use grid_model::report::{JobError, Land, LandOutcome, Pr, Usage};
use grid_model::settings::Settings;
use grid_model::{Code, text};
use jiff::Timestamp;

use super::crashes::{End, after_failure, crashes};
use super::round::{Cause, Finding, Round};
use super::{Claim, Course, Hold, is_transient};

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// Oldest first. The latest attempt is among them unless it still runs.
    pub(super) ends: Vec<End>,
    pub(super) land: Option<Land>,
    pub(super) verify_tail: String,
    pub(super) pr: Option<Pr>,
    /// A person's wish to try again, with their note.
    pub(super) retry: Option<String>,
    /// Whether the session bead has been moved to `quarantined` by hand.
    pub(super) is_quarantined: bool,
    /// Why the session bead is closed, if it is.
    pub(super) closed: Option<String>,
    pub(super) now: Timestamp,
}

/// The claim with its next course. `claim.error` is the job's. Deciding again changes nothing.
pub(super) fn decide(claim: &Claim, facts: &Facts, settings: &Settings) -> Claim {
    let mut next = claim.clone();
    if let Some(end) = facts.ends.last().filter(|end| end.epoch == claim.epoch) {
        next.follow_attempt(end, facts, settings);
        facts
            .pr
            .iter()
            .for_each(|pr| next.follow_pr(pr, facts.closed.is_none(), facts.now, settings));
        next.check_restart(end, facts, settings);
    }
    if let Some(reason) =
        facts.closed.as_ref().filter(|_| !matches!(next.course, Course::Review | Course::Merged))
    {
        next.course =
            Course::hold(Hold::SessionClosed, format!("its session was closed: {reason}"));
    }
    let is_quarantined = |claim: &Claim| claim.course.held_for() == Some(Hold::Quarantine);
    next.quarantines += u32::from(is_quarantined(&next) && !is_quarantined(claim));
    next
}

impl Claim {
    fn follow_attempt(&mut self, end: &End, facts: &Facts, settings: &Settings) {
        let (land, rules) = (facts.land.clone().unwrap_or_default(), &settings.recovery);
        let is_under_way = self.course == Course::UnderWay;
        match (&self.course, &facts.retry) {
            _ if land.outcome == LandOutcome::Landed
                && (is_under_way || land.head != self.landed) =>
            {
                self.land(land.head, facts.now)
            }
            (Course::Hold { .. } | Course::Restart { .. }, Some(note)) => {
                self.try_again(end, note, facts.now)
            }
            (Course::Hold { until: Some(_), .. }, _) if end.is_halted => {
                self.course = Course::stopped()
            }
            (Course::Hold { until: Some(until), .. }, _)
                if rules.auto_release && *until <= facts.now =>
            {
                (self.course, self.forgiven) = (
                    Course::Restart { at: facts.now, reason: "its quarantine is over".into() },
                    self.epoch,
                );
            }
            (Course::UnderWay, _) if !end.is_success() => {
                self.course = after_failure(
                    end,
                    crashes(&facts.ends, self.forgiven, rules).len() as u32,
                    rules,
                );
            }
            (Course::UnderWay, _) if land.outcome == LandOutcome::NoChange => {
                let reason = match self.landed {
                    Some(_) => "its branch has no change left that the base lacks",
                    None => "the agent changed nothing",
                };
                if self.landed.is_some() {
                    // That its causes are gone with its change must not send it back to review.
                    self.round = None;
                    self.propose(land.head.filter(|_| land.pushed), facts.now);
                }
                self.course = Course::hold(Hold::NoChange, reason);
            }
            (Course::UnderWay, _) => {
                self.follow_landing_error(land.head.as_deref().unwrap_or(""), facts, settings)
            }
            _ => {}
        }
    }

    fn land(&mut self, head: Option<String>, now: Timestamp) {
        let is_idle = |round: &&mut Round| {
            self.course == Course::UnderWay && [&round.head, &self.landed].contains(&&head)
        };
        self.course = match self.round.as_mut().filter(is_idle) {
            Some(round) => {
                round.after = self.epoch;
                let causes = round.causes().join(", ");
                Course::hold(
                    Hold::NoChange,
                    format!("the agent changed nothing in its round ({causes})"),
                )
            }
            None => {
                self.forget_rejection();
                self.round = None;
                Course::Review
            }
        };
        self.propose(head, now);
    }

    fn follow_landing_error(&mut self, head: &str, facts: &Facts, settings: &Settings) {
        let Some(error) = self.error.clone().filter(|error| !is_transient(error)) else { return };
        let finding = match Code::from_name(&error.code) {
            Some(Code::VerifyFailed) => Finding::verify(head, &error.message, &facts.verify_tail),
            Some(Code::RemoteDiverged) => Finding::diverged(head, &format!("grid/{}", self.bead)),
            // What became of the pull request decides.
            Some(Code::PullRequestEnded) if facts.pr.is_some() => return,
            _ => {
                self.course = Course::failed(&error);
                return;
            }
        };
        if self.handled.contains(&finding.keys[0]) {
            self.course = Course::hold(
                Hold::NoChange,
                format!("the agent changed nothing, and still {}", error.message),
            );
        } else {
            self.begin_round(vec![finding], self.landed.clone(), facts.now, settings);
        }
    }

    pub(super) fn begin_round(
        &mut self,
        found: Vec<Finding>,
        head: Option<String>,
        now: Timestamp,
        settings: &Settings,
    ) {
        let reason = found.iter().map(|finding| &*finding.reason).collect::<Vec<_>>().join("; ");
        self.handled.extend(head.iter().map(|head| format!("head {head}")));
        let round = self.round.get_or_insert_default();
        (round.head, round.after) = (head.or(round.head.take()), self.epoch);
        for Finding { cause, keys, evidence, .. } in found {
            round.evidence.insert(cause, evidence);
            self.handled.extend(keys);
        }
        self.rounds += 1;
        let (number, most) = (self.rounds - self.rounds_granted, settings.budget.rounds);
        self.course = if number > most {
            Course::hold(
                Hold::Rounds,
                format!("it has used up its {}, and {reason}", text::counted(most, "round")),
            )
        } else {
            Course::Restart { at: now, reason: format!("round {number} of {most}: {reason}") }
        };
    }

    /// A person's word gives the bead its crashes, its rounds and its budget anew.
    fn try_again(&mut self, end: &End, note: &str, now: Timestamp) {
        let held_for = self.course.held_for();
        (self.forgiven, self.granted, self.error) = (self.epoch, self.epoch, None);
        self.rounds_granted = self.rounds - u32::from(held_for == Some(Hold::Rounds));
        let rejection = (held_for == Some(Hold::Rejected))
            .then_some("The change was turned down. Do it better.");
        let note = Some(note.trim()).filter(|note| !note.is_empty()).or(rejection);
        if let Some(note) = note {
            let round = self.round.get_or_insert_default();
            (round.head, round.after) = (round.head.take().or(self.landed.clone()), self.epoch);
            round.evidence.insert(Cause::Person, Finding::person(note));
        }
        // Where only the landing failed, the agent need not be paid again.
        let is_round_due = self.round.as_ref().is_some_and(|round| round.after == self.epoch);
        let has_only_to_land = !is_round_due && end.is_success() && held_for == Some(Hold::Failed);
        self.course = if has_only_to_land {
            Course::UnderWay
        } else {
            Course::Restart { at: now, reason: "a person said to try again".into() }
        };
    }

    /// Holds a bead whose agent is about to be started, and must not be.
    fn check_restart(&mut self, end: &End, facts: &Facts, settings: &Settings) {
        if !matches!(self.course, Course::Restart { .. }) || facts.retry.is_some() {
            return;
        }
        let of_the_start = |error: &&JobError| {
            ["grid-spawn", "grid-worktree"].contains(&&*error.tool)
                && !error.is_of_the_exit()
                && !is_transient(error)
        };
        let counted = || facts.ends.iter().filter(|end| end.epoch > self.granted);
        let spent =
            counted().filter_map(|end| end.exit.usage).fold(Usage::default(), |sum, one| sum + one);
        let estimate = counted().filter_map(|end| end.estimate).reduce(|sum, one| sum + one);
        let charged = spent + Usage { cost_usd: estimate, ..Usage::default() };
        self.course = if end.is_halted {
            Course::stopped()
        } else if facts.is_quarantined && self.forgiven < self.epoch {
            Course::hold(Hold::Quarantine, "a person quarantined it")
        } else if Allowance::of_bead(settings).less(charged).is_spent() {
            let more =
                estimate.map(|usd| format!(" and an estimated ${usd:.2}")).unwrap_or_default();
            Course::hold(
                Hold::Budget,
                format!("it has used {spent}{more}, which reaches its budget"),
            )
        } else if let Some(error) = self.error.as_ref().filter(of_the_start) {
            Course::failed(error)
        } else {
            return;
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::super::crashes::tests::story;
    use super::*;
    use crate::Claimant;

    fn begun(letters: &str) -> (Claim, Facts) {
        let ends = story(letters);
        let claim =
            Claim::new("a-1".parse().unwrap(), "a-s1".parse().unwrap(), Claimant::Script, None);
        let now = ends.last().and_then(|end| end.exit.ended_at).unwrap_or_default();
        (Claim { epoch: ends.len() as u32, ..claim }, Facts { ends, now, ..Facts::default() })
    }

    fn landed(head: &str) -> Option<Land> {
        Some(Land { outcome: LandOutcome::Landed, head: Some(head.into()), ..Land::default() })
    }

    fn red(state: &str, head: &str) -> Option<Pr> {
        serde_json::from_value(json!({ "state": state, "head": head, "checks": [{ "name": "ci", "state": "failed" }] })).ok()
    }

    #[test]
    fn a_quarantine_ends_by_itself_only_by_leave_and_in_its_time() {
        let ((claim, mut facts), strict, mut lenient) =
            (begun("ccc"), Settings::default(), Settings::default());
        lenient.recovery.auto_release = true;
        let held = decide(&claim, &facts, &lenient);
        assert_eq!(decide(&held, &facts, &lenient), held);
        facts.now += lenient.recovery.quarantine.0;
        assert_eq!(decide(&held, &facts, &strict), held);
        let released = decide(&held, &facts, &lenient);
        assert!(matches!(
            released,
            Claim { course: Course::Restart { .. }, forgiven: 3, granted: 0, quarantines: 1, .. }
        ));
        facts.ends[2].is_halted = true;
        assert_eq!(decide(&held, &facts, &lenient).course, Course::stopped());
    }

    #[test]
    fn a_forge_that_still_tells_of_the_last_head_starts_no_round_for_a_while() {
        let ((claim, facts), settings) = (begun("s"), Settings::default());
        let first = decide(
            &claim,
            &Facts { land: landed("h1"), pr: red("open", "h1"), ..facts },
            &settings,
        );
        let mut stale = red("open", "h1");
        stale.as_mut().unwrap().report.as_mut().unwrap().conflicts = vec!["f".into()];
        let facts = Facts { land: landed("h2"), pr: stale, ..begun("ss").1 };
        let second =
            decide(&Claim { epoch: 2, course: Course::UnderWay, ..first }, &facts, &settings);
        assert_eq!((&second.course, second.rounds), (&Course::Review, 1));
        let later = Facts { now: second.lag_until.unwrap(), ..facts };
        assert_eq!(decide(&second, &later, &settings).rounds, 2, "it was rolled back");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deciding_twice_is_deciding_once(letters in "[csxlkr.]{0,6}", picks in [0..3usize, 0..4usize, 0..5usize], is_closed: bool, rounds in 0..2u32) {
            let ((mut claim, mut facts), mut settings) = (begun(&letters), Settings::default());
            facts.land = [None, landed("h"), Some(Land { outcome: LandOutcome::NoChange, ..Land::default() })][picks[0]].clone();
            facts.pr = ["open", "closed", "merged"].get(picks[1]).and_then(|state| red(state, "h"));
            claim.error = ["verify_failed", "push_failed", "off_branch", "pull_request_ended"].get(picks[2]).map(|code| JobError { code: code.to_string(), ..JobError::default() });
            (facts.closed, settings.budget.rounds) = (is_closed.then(String::new), rounds);
            let once = decide(&claim, &facts, &settings);
            prop_assert_eq!(decide(&once, &facts, &settings), once);
        }
    }
}
