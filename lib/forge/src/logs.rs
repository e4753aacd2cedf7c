//! The ends of failed checks' logs. A finished run's log does not change, so each is fetched once.

use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem, text, time};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::limit;

const TAIL_BYTES: usize = 8 << 10;
const SUMMARY_BYTES: usize = 4 << 10;
/// A log may be late, but it may also be out of the token's reach for good.
const RETRY_AFTER: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Kept {
    asked_at: Timestamp,
    tail: Option<String>,
}

impl grid_model::Versioned for Kept {
    const VERSION: u64 = 1;
}

/// A check's `detail`: the start of what it says of itself, and then the end of its output.
pub(crate) fn detail(summary: &str, output: &str) -> String {
    let parts = [text::head(summary, SUMMARY_BYTES), text::tail(output, TAIL_BYTES)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The end of the log of `run`, which names one run of one check among all forges.
pub(crate) fn tail(
    station: &Station,
    run: &str,
    fetch: impl FnOnce() -> Result<Vec<u8>>,
) -> Option<String> {
    let name = text::digest(run.as_bytes()).ok()?;
    let (path, now) = (station.home.join(format!("cache/checks/{name}.json")), Timestamp::now());
    if let Some(Kept { asked_at, tail }) = store::read_cache(&path)
        && (tail.is_some() || time::since(asked_at, now) < RETRY_AFTER)
    {
        return tail;
    }
    let tail = match limit::heed(station, fetch) {
        Ok(log) => Some(text::tail(String::from_utf8_lossy(&log).trim_end(), TAIL_BYTES).into()),
        Err(error) if Problem::of(&error).code == Code::ForgeRateLimited => return None,
        Err(_) => None,
    };
    let kept = Kept { asked_at: now, tail };
    let _ = store::write_cache(&path, &kept);
    kept.tail
}
