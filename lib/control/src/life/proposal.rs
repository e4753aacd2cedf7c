//! What the state of its pull request means for a claim. Values in, a value out.

use grid_model::Code;
use grid_model::pr::{Pr, PrState, Report};
use grid_model::settings::Settings;
use jiff::{SignedDuration, Timestamp};

use super::round::findings;
use super::{Claim, Course, Hold};

/// The key under which a closed pull request has had its gate.
const REJECTED: &str = "rejected";
/// How long after a push a forge may still tell of the commit before.
const LAG: SignedDuration = SignedDuration::from_mins(5);

impl Claim {
    /// The commit that was last landed, unless it is known to have been turned down.
    pub(crate) fn proposed(&self) -> Option<&str> {
        self.landed.as_deref().filter(|_| !self.handled.contains(REJECTED))
    }

    /// Notes the commit that a landing has left on the remote's branch.
    pub(super) fn propose(&mut self, head: Option<String>, now: Timestamp) {
        if head.is_some() && head != self.landed {
            self.lag_until = self.landed.as_ref().and_then(|_| now.checked_add(LAG).ok());
            self.landed = head;
        }
    }

    /// Gives the course that the rejection had cut short.
    pub(super) fn forget_rejection(&mut self) -> Option<Course> {
        self.handled.remove(REJECTED);
        self.interrupted.take()
    }

    /// Work that is under way goes on, until its landing finds that the pull request has ended.
    pub(super) fn follow_pr(
        &mut self,
        pr: &Pr,
        may_rework: bool,
        now: Timestamp,
        settings: &Settings,
    ) {
        let has_ended =
            self.error.as_ref().is_some_and(|error| error.code == Code::PullRequestEnded.name());
        if self.course == Course::UnderWay && !has_ended || self.landed.is_none() {
            return;
        }
        let held_for = self.course.held_for();
        self.open_pr = pr.number.filter(|_| pr.state == PrState::Open);
        match pr.state {
            PrState::Merged => self.course = Course::Merged,
            PrState::Closed
                if held_for != Some(Hold::Stopped) && self.handled.insert(REJECTED.into()) =>
            {
                let rejected = Course::hold(Hold::Rejected, pr.ending());
                self.interrupted = Some(std::mem::replace(&mut self.course, rejected));
            }
            PrState::Closed => {}
            PrState::Open => {
                let interrupted = self.forget_rejection();
                if held_for == Some(Hold::Rejected) {
                    self.course = interrupted.unwrap_or(Course::Review);
                }
                self.error.take_if(|_| has_ended);
                if let Some(report) = pr.report.as_ref().filter(|_| may_rework) {
                    self.follow_report(report, now, settings);
                }
            }
        }
    }

    fn follow_report(&mut self, report: &Report, now: Timestamp, settings: &Settings) {
        let is_caught_up = self.landed.as_ref() == Some(&report.head);
        self.lag_until.take_if(|until| is_caught_up || *until <= now);
        if self.lag_until.is_some() && self.handled.contains(&format!("head {}", report.head)) {
            return;
        }
        let reviewers = &settings.review.reviewers;
        let waits_for_round = matches!(
            self.course,
            Course::Restart { .. }
                | Course::Hold { cause: Hold::NoChange | Hold::Rounds | Hold::Budget, .. }
        );
        if let Some(round) =
            self.round.as_mut().filter(|round| waits_for_round && round.after == self.epoch)
        {
            round.refresh(report, reviewers);
            if round.evidence.is_empty() {
                (self.course, self.round) = (Course::Review, None);
            }
        }
        if self.course == Course::Review || self.course.held_for() == Some(Hold::NoChange) {
            let found = findings(report, reviewers, &self.handled);
            if !found.is_empty() {
                self.begin_round(found, Some(report.head.clone()), now, settings);
            }
        }
    }
}
