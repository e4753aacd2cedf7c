//! The ways in which GitHub says that it has been asked too much.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::api::http_error;
use crate::http::Response;

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// The hourly quota is spent for this many seconds. GraphQL says so with status 200.
    Primary(u64),
    /// Too much at once, with or without the seconds to wait.
    Secondary(Option<u64>),
}

impl Limit {
    pub(super) fn response(self) -> Response {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        match self {
            Self::Primary(seconds) => {
                let message = "API rate limit already exceeded for user ID 1.";
                let errors = [json!({ "type": "RATE_LIMITED", "message": message })];
                Response::json(200, json!({ "errors": errors }))
                    .with("x-ratelimit-remaining", 0)
                    .with("x-ratelimit-reset", now + seconds + 1)
            }
            Self::Secondary(seconds) => {
                let refusal = http_error(403, "You have exceeded a secondary rate limit.")
                    .with("x-ratelimit-remaining", 4000)
                    .with("x-ratelimit-reset", now + 3000);
                seconds.into_iter().fold(refusal, |it, seconds| it.with("retry-after", seconds))
            }
        }
    }
}
