//! What a bead's record keeps of its critic, and when findings start a round.

use grid_model::critique::{CriticVerdict, Critique};
use grid_model::report::Usage;
use grid_model::settings::Settings;
use serde::{Deserialize, Serialize};

use crate::facts::Facts;
use crate::record::BeadRecord;
use crate::spending::spending;

/// After this many rounds, what the critic still finds goes into the pull request's body.
const MOST_ROUNDS: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Criticism {
    pub latest: Option<Judgement>,
    /// How often the critic has been run.
    pub runs: u32,
    rounds: u32,
    /// What each run used, beside the attempt whose work it judged.
    pub usages: Vec<(u32, Usage)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub critique: Critique,
    /// A digest of the change, which a move to another base leaves the same.
    pub change: String,
    /// The attempt after which it was given, or last taken as it was.
    pub epoch: u32,
    pub starts_round: bool,
}

impl Criticism {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The verdict on this very change, if there has been one.
    pub fn verdict_on(&self, change: &str) -> Option<&Judgement> {
        let has_verdict = |it: &&Judgement| it.critique.verdict != CriticVerdict::CouldNotJudge;
        self.latest.as_ref().filter(|latest| latest.change == change).filter(has_verdict)
    }

    /// `is_new` is false for an earlier verdict that is taken as it was.
    pub(crate) fn note(&mut self, judgement: Judgement, is_new: bool) {
        if is_new {
            self.runs += 1;
            self.rounds += u32::from(judgement.starts_round);
            self.usages.extend(judgement.critique.usage.map(|usage| (judgement.epoch, usage)));
        }
        self.latest = Some(judgement);
    }
}

impl BeadRecord {
    /// Whether the latest attempt's work has been before the critic.
    pub(crate) fn is_judged(&self) -> bool {
        self.criticism.latest.as_ref().is_some_and(|latest| latest.epoch == self.epoch)
    }

    /// A critic never leads to a gate. Where the bead could have no round, its findings are published.
    pub fn may_have_round_for(
        &self,
        critique: &Critique,
        facts: &Facts,
        settings: &Settings,
    ) -> bool {
        if critique.verdict != CriticVerdict::ChangesRequested
            || self.criticism.rounds >= MOST_ROUNDS
        {
            return false;
        }
        let Some(claim) = &self.claim else { return true };
        let decisions = &claim.decisions;
        let mut spent = spending(&facts.attempts, decisions.budget_reset_at_epoch, settings);
        spent.stated = spent.stated + critique.usage.unwrap_or_default();
        decisions.rounds - decisions.rounds_reset_at < settings.budget.rounds
            && !spent.reaches_budget(settings)
    }
}
