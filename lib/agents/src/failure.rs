//! Classifying an error that an agent reported, by its HTTP status and its wording.

use grid_model::report::FailureClass;
use grid_model::text;

const MAX_REASON_BYTES: usize = 1000;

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
const RATE_LIMITED: &[&str] = &[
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

/// Classifies an error. Without a `status`, a status that the message names is used.
pub(crate) fn classify(status: Option<u16>, message: &str) -> Failure {
    let reason = text::head(message.trim(), MAX_REASON_BYTES);
    let lowercase = reason.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    let status = status.or_else(|| status_in(&lowercase));
    let class = if mentions(NO_CREDIT) {
        // Providers send this as a 400 or a 429, but waiting does not help.
        FailureClass::Budget
    } else if let Some(class) = status.and_then(class_of_status) {
        class
    } else if mentions(RATE_LIMITED) {
        FailureClass::RateLimited
    } else if mentions(NO_LOGIN) {
        FailureClass::Auth
    } else {
        FailureClass::Crash
    };
    Failure { class, reason: reason.into() }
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
        _ => None,
    }
}

/// Finds a status at the start of the message, or after the word "status". Other numbers are ignored.
fn status_in(message: &str) -> Option<u16> {
    let after_keyword = message.split("status").skip(1);
    std::iter::once(message).chain(after_keyword).find_map(|rest| {
        let word = rest.trim_start_matches([':', ' ']).split([' ', ':', ',']).next()?;
        word.parse().ok().filter(|status| (400..600).contains(status))
    })
}
