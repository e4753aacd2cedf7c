//! The ways in which GitHub gives up on a query that asks for too much.

use serde_json::{Value, json};

use super::api::http_error;
use crate::http::Response;

const WENT_WRONG: &str = "Something went wrong while executing your query. \
    This may be the result of a timeout, or it could be a GitHub bug.";

#[derive(Clone, Copy, Debug)]
pub enum Overload {
    /// Status 502, with a page from the proxy.
    BadGateway,
    /// Status 504.
    GatewayTimeout,
    /// Status 200, with an error and no data.
    NoData,
    /// Status 200, with `null` and an error for the last pull request.
    PartialData,
}

impl Overload {
    /// `data` is what the whole answer would have been.
    pub(super) fn response(self, mut data: Value) -> Response {
        match self {
            Self::BadGateway => Response::new(502, "text/html", "<h1>502 Bad Gateway</h1>".into()),
            Self::GatewayTimeout => http_error(504, "We couldn't respond to your request in time."),
            Self::NoData => {
                Response::json(200, json!({ "data": null, "errors": [{ "message": WENT_WRONG }] }))
            }
            Self::PartialData => {
                let pulls = data["repository"].as_object_mut().unwrap();
                let (alias, pull) = pulls.iter_mut().next_back().unwrap();
                pull.take();
                let error = json!({
                    "type": "RESOURCE_LIMITS_EXCEEDED",
                    "path": ["repository", alias],
                    "message": "Resource limits for this query exceeded.",
                });
                Response::json(200, json!({ "data": data, "errors": [error] }))
            }
        }
    }
}
