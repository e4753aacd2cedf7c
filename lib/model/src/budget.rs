//! How much an agent may spend.

use serde::{Deserialize, Serialize};

use crate::report::Usage;
use crate::settings::Settings;

/// What a token of output costs, and one of cached input, in tokens of other input.
const OUTPUT_WEIGHT: f64 = 5.0;
const CACHED_WEIGHT: f64 = 0.1;

/// What is said of an agent whose spending is known too late, or only in part.
pub const UNCAPPED_AGENT: &str = "this ACP agent does not report its usage as it works, so no cap \
    on spending can stop it; budget.rounds and agent.timeout do";

/// What a subscriber is told wherever dollars are shown to bind.
pub const NOTIONAL_DOLLARS: &str = "on a subscription these dollars are notional, and nothing is \
    billed; to lift the caps, raise budget.bead_usd and budget.day_usd";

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

    /// The budget of the whole station for any 24 hours.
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

impl Usage {
    /// What a run of Claude Code is taken to have cost, if it has stated no cost. It does that only as
    /// a turn ends.
    pub fn estimated_usd(self, usd_per_mtok: f64) -> Option<f64> {
        if self.cost_usd.is_some() || self == Self::default() {
            return None;
        }
        let tokens = self.input_tokens as f64
            + OUTPUT_WEIGHT * self.output_tokens as f64
            + CACHED_WEIGHT * self.cached_tokens as f64;
        Some(tokens * usd_per_mtok / 1e6)
    }
}
