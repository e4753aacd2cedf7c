//! How much an agent may spend.

use serde::{Deserialize, Serialize};

use crate::report::Usage;
use crate::settings::Settings;

/// An amount of money and an amount of tokens. The allowance is spent when either runs out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Allowance {
    pub usd: f64,
    pub tokens: u64,
}

impl Allowance {
    /// The budget of one bead.
    pub fn of_bead(Settings { budget, .. }: &Settings) -> Self {
        Self { usd: budget.bead_usd.0, tokens: budget.bead_tokens.0.into() }
    }

    /// The budget of the whole station for one day.
    pub fn of_day(Settings { budget, .. }: &Settings) -> Self {
        Self { usd: budget.day_usd.0, tokens: budget.day_tokens.0.into() }
    }

    /// What is left after `used`.
    pub fn less(self, used: Usage) -> Self {
        Self {
            usd: self.usd - used.cost_usd.unwrap_or(0.0),
            tokens: self.tokens.saturating_sub(used.tokens()),
        }
    }

    pub fn is_spent(self) -> bool {
        self.usd <= 0.0 || self.tokens == 0
    }
}
