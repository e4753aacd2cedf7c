//! The ways in which GitHub says that one query asks for too much.

use std::fmt;

use serde_json::Value;

/// The types of error with which GitHub leaves out what it had no time or memory for.
const LIMIT_TYPES: [&str; 3] = ["RESOURCE_LIMITS_EXCEEDED", "MAX_NODE_LIMIT_EXCEEDED", "TIMEOUT"];

/// The cause of a failed query, where a smaller query may succeed.
#[derive(Debug)]
pub(super) struct QueryTooHeavy;

impl fmt::Display for QueryTooHeavy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GitHub did not finish the query")
    }
}

impl std::error::Error for QueryTooHeavy {}

/// Whether GitHub gave up on the query. `answer` is null if the body is no JSON.
pub(super) fn was_too_heavy(status: u16, answer: &Value) -> bool {
    let is_cut_off = status == 200 && answer.is_null();
    let mut errors = answer["errors"].as_array().into_iter().flatten();
    matches!(status, 502 | 504) || is_cut_off || errors.any(is_limit)
}

fn is_limit(error: &Value) -> bool {
    match error["type"].as_str() {
        Some(kind) => LIMIT_TYPES.contains(&kind),
        // A time-out inside the query has no type. Nor has a query that is not valid, but that one
        // has a code.
        None => error["extensions"]["code"].is_null(),
    }
}
