//! Staying away from a forge that has said to, in every process of the station.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, time};
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::{Deserialize, Serialize};
use ureq::http::HeaderMap;

const FIRST_WAIT: Duration = Duration::from_secs(60);
/// A wrong clock or unit at the other end must not stop the station for good.
const LONGEST_WAIT: Duration = Duration::from_secs(86400);

/// The error with which a forge's module says that it was told to wait.
#[derive(Debug, PartialEq)]
pub(crate) struct Limited {
    pub(crate) wait: Option<Duration>,
}

impl fmt::Display for Limited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the forge limits requests")
    }
}

impl std::error::Error for Limited {}

impl Limited {
    /// Whether a refusal is a rate limit by its status and headers alone.
    pub(crate) fn is_meant(status: u16, headers: &HeaderMap) -> bool {
        let is_spent = headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0");
        match status {
            429 => true,
            403 => is_spent || headers.contains_key("retry-after"),
            503 => headers.contains_key("retry-after"),
            _ => false,
        }
    }

    pub(crate) fn by(headers: &HeaderMap, now: Timestamp) -> Self {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
        let retry = header("retry-after").and_then(|after| match after.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => Some(time::since(now, DateTimeParser::new().parse_timestamp(after).ok()?)),
        });
        // Every reply of GitHub names the reset of the hourly quota, whichever limit was met.
        let reset = header("x-ratelimit-reset")
            .filter(|_| header("x-ratelimit-remaining").is_none_or(|left| left == "0"))
            .and_then(|second| Timestamp::from_second(second.parse().ok()?).ok());
        Self { wait: retry.max(reset.map(|reset| time::since(now, reset))) }
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    until: Timestamp,
    /// How many limits have come with no answer between them.
    strikes: u32,
}

impl grid_model::Versioned for Note {
    const VERSION: u64 = 1;
}

impl Note {
    fn after(earlier: Option<Note>, limited: &Limited, now: Timestamp) -> Result<Self> {
        let (until, strikes) = earlier.map_or((now, 0), |note| (note.until, note.strikes));
        // Calls that were under way together have met the same limit.
        let strikes = strikes.saturating_add((until <= now).into());
        let given = limited.wait.filter(|wait| !wait.is_zero());
        let wait = given.unwrap_or_else(|| time::doubling(FIRST_WAIT, strikes)).min(LONGEST_WAIT);
        Ok(Self { until: until.max(now.checked_add(wait)?), strikes })
    }

    fn problem(&self) -> Problem {
        Code::ForgeRateLimited
            .error(format!("the forge limits requests, and is not asked until {:.0}", self.until))
            .hint("run the step again after that time")
    }
}

fn path(station: &Station) -> PathBuf {
    station.home.join("forge-limit.json")
}

/// Until when calls of the forge fail without asking it, if they do now.
pub fn limited_until(station: &Station) -> Result<Option<Timestamp>> {
    let note: Option<Note> = store::read(&path(station))?;
    Ok(note.map(|note| note.until).filter(|until| *until > Timestamp::now()))
}

/// Makes a call unless the forge has said to wait, and takes note if it says so now.
pub(crate) fn heed<T>(station: &Station, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let path = path(station);
    let before: Option<Note> = store::read(&path)?;
    if let Some(note) = before.as_ref().filter(|note| note.until > Timestamp::now()) {
        bail!(note.problem());
    }
    let result = call();
    let lock = || Lock::take(&station.home.join("locks/forge-limit"));
    if let Some(limited) = result.as_ref().err().and_then(|error| error.downcast_ref()) {
        let _lock = lock()?;
        let note = Note::after(store::read(&path)?, limited, Timestamp::now())?;
        store::write(&path, &note)?;
        bail!(note.problem());
    }
    if result.is_ok() && before.is_some() {
        let _lock = lock()?;
        if limited_until(station)?.is_none() {
            store::remove(&path)?;
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_000_000_000, 0);

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn the_wait_comes_from_retry_after_or_from_a_spent_quota() {
        let wait = |pairs: &[_]| Limited::by(&headers(pairs), NOW).wait.map(|it| it.as_secs());
        let reset = ("x-ratelimit-reset", "1000000900");
        assert_eq!(wait(&[("retry-after", "30")]), Some(30));
        assert_eq!(wait(&[("retry-after", "Sun, 09 Sep 2001 01:48:40 GMT")]), Some(120));
        assert_eq!(wait(&[reset, ("x-ratelimit-remaining", "0")]), Some(900));
        assert_eq!(wait(&[reset, ("x-ratelimit-remaining", "4000")]), None);
        assert_eq!(wait(&[("retry-after", "soon")]), None);
    }

    #[test]
    fn a_plain_refusal_is_no_limit() {
        assert!(!Limited::is_meant(403, &headers(&[("x-ratelimit-remaining", "7")])));
        assert!(Limited::is_meant(403, &headers(&[("x-ratelimit-remaining", "0")])));
        assert!(!Limited::is_meant(503, &headers(&[])));
    }

    #[test]
    fn calls_that_meet_one_limit_together_count_once_and_no_wait_passes_a_day() {
        let first = Note::after(None, &Limited { wait: None }, NOW).unwrap();
        let second = Note::after(Some(first), &Limited { wait: None }, NOW).unwrap();
        assert_eq!((second.until, second.strikes), (NOW + FIRST_WAIT, 1));
        let endless = Note::after(None, &Limited { wait: Some(Duration::MAX) }, NOW).unwrap();
        assert_eq!(endless.until, NOW + LONGEST_WAIT);
    }
}
