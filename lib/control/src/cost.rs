//! What an attempt that never stated its cost is taken to have cost.

use grid_model::report::{Exit, Usage};
use grid_model::settings::{AgentKind, Settings};

/// What output and cached input cost, beside other input.
const OUTPUT_WEIGHT: f64 = 5.0;
const CACHED_WEIGHT: f64 = 0.1;

/// Claude Code states its cost only as a turn ends, so an attempt that is cut short has stated none.
pub(crate) fn estimate(agent: AgentKind, exit: &Exit, settings: &Settings) -> Option<f64> {
    let is_unstated = |used: &Usage| used.cost_usd.is_none() && *used != Usage::default();
    let used = exit.usage.filter(|used| agent == AgentKind::Claude && is_unstated(used))?;
    let tokens = used.input_tokens as f64
        + OUTPUT_WEIGHT * used.output_tokens as f64
        + CACHED_WEIGHT * used.cached_tokens as f64;
    Some(tokens * settings.budget.usd_per_mtok.0 / 1e6)
}
