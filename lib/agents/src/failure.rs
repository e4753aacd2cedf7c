//! The class of an error that an agent told of, by its HTTP status and its wording.

use grid_model::report::FailureClass::{self, Auth, Budget, Crash, RateLimited};
use grid_model::text;

const REASON_BYTES: usize = 1000;

const NO_CREDIT: &[&str] =
    &["credit balance", "insufficient_quota", "quota exceeded", "current quota", "out of credits"];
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
const LIMITED: &[&str] = &[
    "usage limit",
    "hit your limit",
    "rate limit",
    "rate_limit",
    "too many requests",
    "overloaded",
    "at capacity",
];

/// A failure that an agent reported in its output.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub class: FailureClass,
    pub reason: String,
}

/// The class and the reason. Without a `status`, one that the message names is used.
pub(crate) fn classify(status: Option<u16>, message: &str) -> Failure {
    let reason = text::head(message.trim(), REASON_BYTES);
    let said = reason.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let class = match status.or_else(|| status_in(&said)) {
        // Providers send this as a 400 or a 429, but waiting does not help.
        _ if mentions(NO_CREDIT) => Budget,
        Some(401 | 403) => Auth,
        Some(402) => Budget,
        Some(429 | 529) => RateLimited,
        _ if mentions(LIMITED) => RateLimited,
        _ if mentions(NO_LOGIN) => Auth,
        _ => Crash,
    };
    Failure { class, reason: reason.into() }
}

/// The failure that the stderr of an agent tells of, if it is more than a crash.
///
/// It is for a run whose report is `cut_short` and has not begun: Pi, given no key, says so only
/// there.
pub fn failure_at_start(stderr: &str) -> Option<Failure> {
    stderr.lines().map(|line| classify(None, line)).find(|failure| failure.class != Crash)
}

/// A status at the start of the message, or after the word "status". Other numbers are not one.
fn status_in(message: &str) -> Option<u16> {
    let after_word = message.split("status").skip(1);
    std::iter::once(message).chain(after_word).find_map(|rest| {
        let word = rest.trim_start_matches([':', ' ']).split([' ', ':', ',']).next()?;
        word.parse().ok().filter(|status| (400..600).contains(status))
    })
}
