//! Excerpts of failed checks' logs. A finished run's log does not change, so each is fetched once.

use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem, Versioned, log_excerpt, text, time};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::rate_limit;

const SUMMARY_BYTES: usize = 2 << 10;
/// How long to wait before asking again for a log that could not be fetched. The log may be late,
/// but it may also be out of the token's reach for good.
const RETRY_AFTER: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct CachedLog {
    asked_at: Timestamp,
    /// The excerpt, unless fetching it failed.
    tail: Option<String>,
}

impl Versioned for CachedLog {
    const VERSION: u64 = 1;
}

/// A check's `detail`: the start of the check's own summary, and then the excerpt of its output.
pub(crate) fn detail(summary: &str, excerpt: &str) -> String {
    let mut parts = vec![text::head(summary, SUMMARY_BYTES), excerpt];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// The excerpt of a log, from the cache or else from `fetch`. `run_key` must name one run of one check,
/// among all repositories and forges.
pub(crate) fn excerpt(
    station: &Station,
    run_key: &str,
    fetch: impl FnOnce() -> Result<Vec<u8>>,
) -> Option<String> {
    let digest = text::digest(run_key.as_bytes()).ok()?;
    let path = station.home.join(format!("cache/checks/{digest}.json"));
    let now = Timestamp::now();
    if let Some(cached) = store::read_cache::<CachedLog>(&path)
        && (cached.tail.is_some() || time::since(cached.asked_at, now) < RETRY_AFTER)
    {
        return cached.tail;
    }
    let tail = match rate_limit::call(station, fetch) {
        Ok(log) => Some(log_excerpt::of(log.as_slice())),
        // A rate limit says nothing about the log, so nothing is cached.
        Err(error) if Problem::of(&error).code == Code::ForgeRateLimited => return None,
        Err(_) => None,
    };
    let cached = CachedLog { asked_at: now, tail };
    let _ = store::write_cache(&path, &cached);
    cached.tail
}
