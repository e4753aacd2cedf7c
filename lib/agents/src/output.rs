//! Reading an agent's stdout into a report on its run.

use grid_model::report::Usage;
use grid_model::text;
use grid_sys::Env;

use crate::failure::Failure;

/// A closing message has to fit into a pull request.
const MAX_SUMMARY_BYTES: usize = 32 * 1024;
const MAX_ID_BYTES: usize = 128;

/// Follows the stdout of one attempt.
pub trait OutputReader: Send {
    /// Takes in the next line of output.
    fn line(&mut self, line: &str);

    /// Updates the usage from the transcript, for an agent whose output gives it only at the end.
    fn read_transcript_usage(&mut self, _env: &Env) {}

    /// Takes in what the agent wrote down of its usage as it ended.
    fn read_final_usage(&mut self, _env: &Env) {}

    /// Whether the agent may be using tokens of which its output gives no sign.
    fn spends_silently(&self) -> bool {
        false
    }

    /// Whether the agent has given its result. Its process may still be running.
    fn is_finished(&self) -> bool;

    /// What the output has said so far.
    fn report(&self) -> RunReport;
}

/// What an agent's output says about its run. The exit status is judged separately.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunReport {
    pub failure: Option<Failure>,
    /// Whether the failure is a limit on this run, rather than on the account.
    pub is_capped: bool,
    /// Whether an agent that always ends with a result gave none.
    pub cut_short: bool,
    /// Whether the model answered at all. A resume that crashes before any answer is started afresh.
    pub has_begun: bool,
    /// The tools of which a call was denied.
    pub denied_tools: Vec<String>,
    /// The agent's closing message.
    pub summary: Option<String>,
    /// The agent's own id for the conversation.
    pub session: Option<String>,
    /// The transcript's id for the latest message, if the transcript can lag behind the output.
    pub last_row: Option<String>,
    /// What this run used, without the runs that it resumed.
    pub usage: Option<Usage>,
}

/// Accepts a conversation's id, unless it could be mistaken for an option or a path.
pub(crate) fn safe_conversation_id(id: &str) -> Option<String> {
    let is_safe = id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    is_safe.then(|| id.into())
}

/// Shortens a closing message to a summary. A blank message gives none.
pub(crate) fn summary(message: &str) -> Option<String> {
    let summary = text::head(message.trim(), MAX_SUMMARY_BYTES);
    if summary.is_empty() { None } else { Some(summary.into()) }
}

/// The tokens that a running total has gained. A total below `earlier` has restarted from zero.
pub(crate) fn tokens_since(total: Usage, earlier: Usage) -> Usage {
    let has_restarted = total.input_tokens < earlier.input_tokens
        || total.cached_tokens < earlier.cached_tokens
        || total.output_tokens < earlier.output_tokens;
    if has_restarted {
        return total;
    }
    Usage {
        input_tokens: total.input_tokens - earlier.input_tokens,
        cached_tokens: total.cached_tokens - earlier.cached_tokens,
        output_tokens: total.output_tokens - earlier.output_tokens,
        cost_usd: None,
    }
}

/// The cost that a running total has gained. A total below `earlier` has restarted from zero.
pub(crate) fn cost_since(total: f64, earlier: Usage) -> f64 {
    let total = round_cost(total);
    let earlier = round_cost(earlier.cost_usd.unwrap_or(0.0));
    if total < earlier { total } else { round_cost(total - earlier) }
}

/// Rounds to nine decimals, which removes the error that sums of floats collect. A cost below zero
/// would give a budget back, and an infinite one could not be stored.
pub(crate) fn round_cost(usd: f64) -> f64 {
    (usd.clamp(0.0, 1e9) * 1e9).round() / 1e9
}
