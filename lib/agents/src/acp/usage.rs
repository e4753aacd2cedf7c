//! Adding up what an ACP agent uses, in whichever way it reports that.

use agent_client_protocol_schema::v1::UsageUpdate;
use grid_model::report::Usage;
use serde::Deserialize;
use serde_json::Value;

use super::profile::Counting;
use crate::output::{cost_since, tokens_since};

/// Tokens as the protocol has them, and as goose and Qwen Code do in fields of their own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    total_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    #[serde(alias = "cacheReadTokens")]
    cached_read_tokens: Option<u64>,
}

/// The input has the cached tokens in it for some agents and not for others, but the total always does.
fn usage_in(value: &Value) -> Option<Usage> {
    let tokens = Tokens::deserialize(value).ok()?;
    let total = tokens.total_tokens.max(tokens.input_tokens.saturating_add(tokens.output_tokens));
    let cached_tokens = tokens.cached_read_tokens.unwrap_or(0);
    Some(Usage {
        input_tokens: (total - tokens.output_tokens).saturating_sub(cached_tokens),
        cached_tokens,
        output_tokens: tokens.output_tokens,
        cost_usd: None,
    })
}

pub(super) struct Tally {
    counting: Counting,
    /// What the conversation had used before this run.
    pub(super) earlier: Usage,
    counted: Usage,
    /// What the present turn has used at least, until its end says more.
    estimate: Usage,
    /// The size of the latest request with its answer.
    context: u64,
    has_counted_requests: bool,
    cost_usd: Option<f64>,
}

impl Tally {
    pub(super) fn new(counting: Counting, earlier: Usage) -> Self {
        Self {
            counting,
            earlier,
            counted: Usage::default(),
            estimate: Usage::default(),
            context: 0,
            has_counted_requests: false,
            cost_usd: None,
        }
    }

    pub(super) fn total(&self) -> Usage {
        Usage { cost_usd: self.cost_usd, ..self.counted + self.estimate }
    }

    pub(super) fn add_request(&mut self, tokens: &Value) {
        if let Some(usage) = usage_in(tokens) {
            self.counted = self.counted + usage;
            self.has_counted_requests = true;
        }
    }

    /// `used` is how full the context is. What that has grown by cannot have come from a cache, nor can
    /// any of a context that has not grown, since that is another one.
    pub(super) fn add_update(&mut self, update: &UsageUpdate) {
        if let Some(cost) = update.cost.as_ref().filter(|cost| cost.currency == "USD") {
            self.cost_usd = Some(cost_since(cost.amount, self.earlier));
        }
        if self.counting == Counting::TurnAndSizes {
            let cached_tokens = if update.used > self.context { self.context } else { 0 };
            let input_tokens = update.used - cached_tokens;
            self.estimate =
                self.estimate + Usage { input_tokens, cached_tokens, ..Usage::default() };
            self.context = update.used;
        }
    }

    pub(super) fn end_turn(&mut self, tokens: &Value) {
        let estimate = std::mem::take(&mut self.estimate);
        self.counted = match usage_in(tokens).filter(|usage| usage.tokens() > 0) {
            _ if self.has_counted_requests => self.counted,
            Some(total) if self.counting == Counting::ConversationAtTurnsEnd => {
                tokens_since(total, self.earlier)
            }
            Some(turn) => self.counted + turn,
            None => self.counted + estimate,
        };
    }
}
