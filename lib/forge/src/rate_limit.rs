//! Not calling a forge while it limits requests. All processes of a station share one pause.
//!
//! The time comes from `Retry-After`, or from `x-ratelimit-reset` when the quota is spent, and is
//! at most a day away. With no time given, the wait doubles from one minute up to an hour, and
//! starts again after a call that succeeds. `gh pr` shows no headers, so a limit that is met while
//! landing on GitHub has no time.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, Versioned, time};
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::{Deserialize, Serialize};
use ureq::http::HeaderMap;

/// The pause when the forge names none. It doubles with each limit in a row.
const FIRST_WAIT: Duration = Duration::from_secs(60);
/// A wrong clock or unit at the other end must not stop the station for good.
const LONGEST_WAIT: Duration = Duration::from_secs(86400);

/// The error with which a forge's module says that it has met a rate limit.
#[derive(Debug, PartialEq)]
pub(crate) struct RateLimited {
    /// How long the forge said to wait, if it did.
    pub(crate) wait: Option<Duration>,
}

impl fmt::Display for RateLimited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the forge limits requests")
    }
}

impl std::error::Error for RateLimited {}

impl RateLimited {
    pub(crate) fn from_headers(headers: &HeaderMap, now: Timestamp) -> Self {
        Self { wait: retry_after(headers, now).max(time_until_reset(headers, now)) }
    }
}

/// Whether an HTTP response is a rate limit, by its status and headers alone.
pub(crate) fn is_rate_limit(status: u16, headers: &HeaderMap) -> bool {
    let is_quota_spent = headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0");
    match status {
        429 => true,
        403 => is_quota_spent || headers.contains_key("retry-after"),
        503 => headers.contains_key("retry-after"),
        _ => false,
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = header(headers, "retry-after")?;
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(time::since(now, date))
}

fn time_until_reset(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    // Every reply of GitHub names the reset of the hourly quota, whichever limit was met.
    if header(headers, "x-ratelimit-remaining").is_some_and(|left| left != "0") {
        return None;
    }
    let second = header(headers, "x-ratelimit-reset")?.parse().ok()?;
    Some(time::since(now, Timestamp::from_second(second).ok()?))
}

/// The stored pause. It stays after it has ended, until a call succeeds.
#[derive(Serialize, Deserialize)]
struct Pause {
    until: Timestamp,
    /// How many limits have been met with no successful call between them.
    #[serde(rename = "strikes")]
    limits_in_a_row: u32,
}

impl Versioned for Pause {
    const VERSION: u64 = 1;
}

impl Pause {
    /// The pause that follows a limit, given the pause that is stored.
    fn after(stored: Option<Pause>, limit: &RateLimited, now: Timestamp) -> Result<Self> {
        let mut pause = stored.unwrap_or(Pause { until: now, limits_in_a_row: 0 });
        // During a pause, a limit comes from a call that was already under way, and is the same
        // limit.
        if pause.until <= now {
            pause.limits_in_a_row = pause.limits_in_a_row.saturating_add(1);
        }
        let wait = match limit.wait {
            Some(wait) if !wait.is_zero() => wait,
            _ => time::doubling(FIRST_WAIT, pause.limits_in_a_row),
        };
        pause.until = pause.until.max(now.checked_add(wait.min(LONGEST_WAIT))?);
        Ok(pause)
    }

    fn is_in_force(&self) -> bool {
        self.until > Timestamp::now()
    }

    fn problem(&self) -> Problem {
        Code::ForgeRateLimited
            .error(format!(
                "the forge limits requests, and is not asked until {}",
                time::shown(self.until)
            ))
            .hint("run the step again after that time")
    }
}

fn pause_file(station: &Station) -> PathBuf {
    station.home.join("forge-limit.json")
}

fn lock_pause(station: &Station) -> Result<Lock> {
    Lock::take(&station.home.join("locks/forge-limit"))
}

/// The end of the current pause, if there is one. Until then, every call fails without reaching the
/// forge.
pub fn limited_until(station: &Station) -> Result<Option<Timestamp>> {
    let pause: Option<Pause> = store::read(&pause_file(station))?;
    Ok(pause.filter(Pause::is_in_force).map(|pause| pause.until))
}

/// Makes a request unless the station is pausing, and starts a pause if the request meets a limit.
pub(crate) fn call<T>(station: &Station, request: impl FnOnce() -> Result<T>) -> Result<T> {
    let file = pause_file(station);
    let earlier: Option<Pause> = store::read(&file)?;
    if let Some(pause) = &earlier
        && pause.is_in_force()
    {
        bail!(pause.problem());
    }
    match request() {
        Ok(answer) => {
            if earlier.is_some() {
                forget_ended_pause(station)?;
            }
            Ok(answer)
        }
        Err(error) => {
            let Some(limit) = error.downcast_ref::<RateLimited>() else { return Err(error) };
            let _lock = lock_pause(station)?;
            let pause = Pause::after(store::read(&file)?, limit, Timestamp::now())?;
            store::write(&file, &pause)?;
            bail!(pause.problem())
        }
    }
}

fn forget_ended_pause(station: &Station) -> Result<()> {
    let _lock = lock_pause(station)?;
    // Another process may have started a new pause meanwhile.
    if limited_until(station)?.is_none() {
        store::remove(&pause_file(station))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_000_000_000, 0);

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn seconds_to_wait(pairs: &[(&str, &str)]) -> Option<u64> {
        RateLimited::from_headers(&headers(pairs), NOW).wait.map(|wait| wait.as_secs())
    }

    #[test]
    fn the_wait_comes_from_retry_after_or_from_a_spent_quota() {
        let reset = ("x-ratelimit-reset", "1000000900");
        assert_eq!(seconds_to_wait(&[("retry-after", "30")]), Some(30));
        assert_eq!(seconds_to_wait(&[("retry-after", "Sun, 09 Sep 2001 01:48:40 GMT")]), Some(120));
        assert_eq!(seconds_to_wait(&[reset, ("x-ratelimit-remaining", "0")]), Some(900));
        assert_eq!(seconds_to_wait(&[reset, ("x-ratelimit-remaining", "4000")]), None);
        assert_eq!(seconds_to_wait(&[("retry-after", "soon")]), None);
    }

    #[test]
    fn a_plain_refusal_is_no_limit() {
        assert!(!is_rate_limit(403, &headers(&[("x-ratelimit-remaining", "7")])));
        assert!(is_rate_limit(403, &headers(&[("x-ratelimit-remaining", "0")])));
        assert!(!is_rate_limit(503, &headers(&[])));
    }

    #[test]
    fn calls_that_meet_one_limit_together_count_once_and_no_wait_passes_a_day() {
        let first = Pause::after(None, &RateLimited { wait: None }, NOW).unwrap();
        let second = Pause::after(Some(first), &RateLimited { wait: None }, NOW).unwrap();
        assert_eq!(second.until, NOW + FIRST_WAIT);
        assert_eq!(second.limits_in_a_row, 1);
        let endless = Pause::after(None, &RateLimited { wait: Some(Duration::MAX) }, NOW).unwrap();
        assert_eq!(endless.until, NOW + LONGEST_WAIT);
    }
}
