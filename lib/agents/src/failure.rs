//! Classifying an error that an agent reported, by its HTTP status and its wording.

use grid_model::report::FailureClass;
use grid_model::text;
use jiff::{Timestamp, ZonedDateTime};

use crate::reset_time;

const MAX_REASON_BYTES: usize = 1000;

const NO_CREDIT: &[&str] = &[
    "credit balance",
    "insufficient_quota",
    "quota exceeded",
    "current quota",
    "out of credits",
    "add more credits",
    "spend cap",
    "spending limit",
    "upgrade to plus",
];
/// The messages of these limits also speak of quotas, or offer an upgrade.
const PASSING_LIMITS: &[&str] = &["resource_exhausted", "hit your usage limit"];
const NO_LOGIN: &[&str] = &[
    "/login",
    "not logged in",
    "log in again",
    "sign in again",
    "api key",
    "api_key",
    "authentication",
    "unauthorized",
    "missing environment variable",
];
const RATE_LIMITED: &[&str] = &[
    "usage limit",
    "hit your limit",
    "rate limit",
    "rate_limit",
    "too many requests",
    "overloaded",
    "at capacity",
];
const UNREACHABLE: &[&str] = &[
    "connection refused",
    "econnrefused",
    "econnreset",
    "enotfound",
    "eai_again",
    "etimedout",
    "connection error",
    "connection failed",
    "unable to connect",
    "error sending request",
    "stream disconnected",
    "fetch failed",
    "network error",
    "waiting for network",
    "request timed out",
    "service unavailable",
    "internal server error",
    // Codex says this of every 500.
    "high demand",
];

/// A failure that an agent reported in its output.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub class: FailureClass,
    pub reason: String,
    /// When a limit ends, if the provider has said.
    pub resets_at: Option<Timestamp>,
}

impl Failure {
    pub fn new(class: FailureClass, reason: impl Into<String>) -> Self {
        Self { class, reason: reason.into(), resets_at: None }
    }
}

/// Classifies an error. Without a `status`, a status that the message names is used.
pub(crate) fn classify(status: Option<u16>, message: &str) -> Failure {
    let reason = text::head(message.trim(), MAX_REASON_BYTES);
    let lowercase = reason.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    let status = status.or_else(|| status_in(&lowercase));
    let class = if mentions(PASSING_LIMITS) {
        FailureClass::RateLimited
    } else if mentions(NO_CREDIT) {
        // Providers send this as a 400 or a 429, but waiting does not help.
        FailureClass::Budget
    } else if let Some(class) = status.and_then(class_of_status) {
        class
    } else if mentions(RATE_LIMITED) {
        FailureClass::RateLimited
    } else if mentions(NO_LOGIN) {
        FailureClass::Auth
    } else if mentions(UNREACHABLE) {
        FailureClass::Outage
    } else {
        FailureClass::Crash
    };
    let is_limit = matches!(class, FailureClass::RateLimited | FailureClass::Budget);
    let resets_at =
        if is_limit { reset_time::stated_in(&lowercase, &ZonedDateTime::now()) } else { None };
    Failure { class, reason: reason.into(), resets_at }
}

/// Finds a failure in an agent's stderr that is more specific than a crash.
///
/// Use this for a run that was cut short before it began. Pi reports a missing key only on stderr.
pub fn failure_at_start(stderr: &str) -> Option<Failure> {
    stderr
        .lines()
        .map(|line| classify(None, line))
        .find(|failure| failure.class != FailureClass::Crash)
}

fn class_of_status(status: u16) -> Option<FailureClass> {
    match status {
        401 | 403 => Some(FailureClass::Auth),
        402 => Some(FailureClass::Budget),
        429 | 529 => Some(FailureClass::RateLimited),
        500..600 => Some(FailureClass::Outage),
        _ => None,
    }
}

/// Finds a status at the start of the message, or after a word that names one. Other numbers are ignored.
fn status_in(message: &str) -> Option<u16> {
    let after_keywords =
        ["status", "\"code", "api error"].into_iter().flat_map(|word| message.split(word).skip(1));
    std::iter::once(message).chain(after_keywords).find_map(|rest| {
        // Google's JSON comes within another's string, with its quotes escaped.
        let rest = rest.trim_start_matches([':', ' ', '"', '\\', '(']);
        let word = rest.split([' ', ':', ',', ')', '}']).next()?;
        word.parse().ok().filter(|status| (400..600).contains(status))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_and_outages_are_no_crashes() {
        use FailureClass::{Budget, Crash, Outage, RateLimited};
        for (message, class) in [
            (r#"{"error":{"code":429,"message":"Try later."}}"#, RateLimited),
            (
                r#"{"error":{"message":"{\n \"error\": {\n \"code\": 429,\n \"message\": \"You exceeded your current quota\",\n \"status\": \"RESOURCE_EXHAUSTED\"}}"}}"#,
                RateLimited,
            ),
            ("You hit your spend cap set in your workspace.", Budget),
            ("To use Codex with your ChatGPT plan, upgrade to Plus: https://example.test", Budget),
            ("You've hit your usage limit. Upgrade to Pro, or try again at 3:45 PM.", RateLimited),
            ("unexpected status 503 Service Unavailable", Outage),
            ("API Error: 500 {}", Outage),
            ("API Error: Unable to connect to API (ECONNREFUSED)", Outage),
            ("Connection error.", Outage),
            ("It failed on line 503.", Crash),
        ] {
            assert_eq!(classify(None, message).class, class, "{message}");
        }
    }
}
