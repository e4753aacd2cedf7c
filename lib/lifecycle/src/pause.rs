//! Why the station pauses, and the pauses that a bead's record calls for.

use grid_model::{Bead, Code, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::failure::Step;
use crate::record::BeadRecord;
use crate::remedy::Remedy;
use crate::round::{Answered, Round};
use crate::state::BeadState;

/// Why no agent may start, of one kind or of any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseCause {
    RateLimited,
    Auth,
    NoCredit,
    Outage,
    /// The agent has failed alike for several beads, before it did any work.
    FailingAlike,
    DayBudget,
    /// What agents use cannot be read or recorded.
    SpendingUnknown,
    LowDisk,
    RedBase,
    CommandNotFound,
    BranchDeclined,
    /// The work of several beads was refused in the same words.
    RefusedAlike,
    /// The forge refuses the login.
    ForgeAuth,
    /// `grid pause`.
    ByHand,
}

impl PauseCause {
    /// Whether work that has begun may go on. An agent would run well enough, but its work could
    /// not land.
    pub fn holds_only_new_beads(self) -> bool {
        matches!(
            self,
            Self::RedBase
                | Self::CommandNotFound
                | Self::BranchDeclined
                | Self::RefusedAlike
                | Self::ForgeAuth
        )
    }
}

/// What tells whether a bead may be meant to mend a red base.
#[derive(Clone, Copy, Debug, Default)]
pub struct Urgency {
    pub priority: i64,
    pub filed_at: Option<Timestamp>,
}

impl Urgency {
    pub fn of(bead: &Bead) -> Self {
        Self { priority: bead.priority(), filed_at: bead.time("created_at") }
    }

    /// Whether it has the highest priority, or was filed when the base was known to be red.
    pub fn may_mend_base(self, red_since: Timestamp) -> bool {
        // bd keeps only whole seconds.
        let is_later = |at: Timestamp| {
            at > red_since
                || (at.subsec_nanosecond() == 0 && at.as_second() == red_since.as_second())
        };
        self.priority == 0 || self.filed_at.is_some_and(is_later)
    }
}

impl BeadRecord {
    /// The trouble that this bead waits out, and that the next bead would meet too.
    pub fn pause(&self) -> Option<(PauseCause, String)> {
        let decisions = &self.claim.as_ref()?.decisions;
        let mut failures =
            [Step::ReadPullRequest, Step::Land].into_iter().filter_map(|it| self.failure(it));
        if let Some(refusal) = failures.find(|failure| failure.code() == Some(Code::ForgeAuth)) {
            return Some((PauseCause::ForgeAuth, refusal.described()));
        }
        let has_had_base_round = decisions.answered.contains(&Answered::RedBase);
        match decisions.state {
            BeadState::UnderWay => {
                let failure = self.failure(Step::Land)?;
                let Remedy::Pause(cause) = failure.remedy() else { return None };
                if cause == PauseCause::RedBase && !has_had_base_round {
                    return None;
                }
                Some((cause, failure.described()))
            }
            BeadState::InReview if has_had_base_round => {
                let report = self.pr.as_ref()?.report.as_ref()?;
                let red = report.checks.iter().filter(|check| check.is_red_on_base_too());
                let names: Vec<String> = red.map(|check| check.name.clone()).collect();
                if names.is_empty() {
                    return None;
                }
                let reason = format!("the base, {}, fails {}", report.base, text::some_of(&names));
                Some((PauseCause::RedBase, reason))
            }
            _ => None,
        }
    }

    /// Whether its agent is to be asked, or is being asked, whether it is meant to mend a red base.
    pub fn has_round_for_red_base(&self) -> bool {
        let Some(claim) = &self.claim else { return false };
        claim.state().hold_cause().is_none()
            && claim.decisions.round.as_ref().is_some_and(Round::is_for_red_base)
    }

    /// Whether the bead's own work is held up by a base that is red.
    pub fn meets_red_base(&self) -> bool {
        let mut checks = self.pr.iter().flat_map(|pr| &pr.report).flat_map(|it| &it.checks);
        let landing = self.failure(Step::Land).map(|failure| failure.remedy());
        landing == Some(Remedy::Pause(PauseCause::RedBase))
            || checks.any(|check| check.is_red_on_base_too())
    }
}
