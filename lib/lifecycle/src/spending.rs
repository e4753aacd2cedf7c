//! The one sum of what a bead's attempts and their children have spent.

use std::fmt;

use grid_model::Allowance;
use grid_model::report::Usage;
use grid_model::settings::{AgentKind, Settings};

use crate::facts::AttemptFacts;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    /// What the agents reported.
    pub stated: Usage,
    /// What those that ended without stating a cost are taken to have cost.
    pub estimated_usd: Option<f64>,
}

/// Sums the attempts that came after the one with the number `after_epoch`.
pub fn spending(attempts: &[AttemptFacts], after_epoch: u32, settings: &Settings) -> Spending {
    let mut sum = Spending::default();
    for attempt in attempts.iter().filter(|attempt| attempt.epoch > after_epoch) {
        sum.stated = sum.stated + attempt.critics_usage;
        for usage in &attempt.usages {
            sum.stated = sum.stated + *usage;
            // An agent that still runs may yet state its cost.
            if !attempt.is_alive()
                && attempt.agent == AgentKind::Claude
                && let Some(usd) = usage.estimated_usd(settings.budget.usd_per_mtok.0)
            {
                sum.estimated_usd = Some(sum.estimated_usd.unwrap_or(0.0) + usd);
            }
        }
    }
    sum
}

impl Spending {
    /// What counts against the budget.
    pub fn charged(self) -> Usage {
        self.stated + Usage { cost_usd: self.estimated_usd, ..Usage::default() }
    }

    pub fn reaches_budget(self, settings: &Settings) -> bool {
        Allowance::of_bead(settings).less(self.charged()).is_spent()
    }
}

impl fmt::Display for Spending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.estimated_usd {
            Some(usd) => write!(f, "{} and an estimated ${usd:.2}", self.stated),
            None => self.stated.fmt(f),
        }
    }
}
