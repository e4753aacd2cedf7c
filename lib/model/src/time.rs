//! Arithmetic on times. Nothing here reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// The time from `then` to `now` by the calendar, or zero if `then` is in the future.
pub fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

/// A length of time as people say it, in its two largest units.
pub fn roughly(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}

/// The wait after the given number of failures: `first`, and then twice as long each time, up
/// to an hour. A `first` that is longer than an hour is kept.
pub fn doubling(first: Duration, failures: u32) -> Duration {
    const LONGEST: Duration = Duration::from_secs(3600);
    let doublings = failures.saturating_sub(1).min(20);
    first.saturating_mul(1 << doublings).min(LONGEST.max(first))
}

/// When a wait ends that was set at `set_at` to last until `until`. If the clock has since stepped
/// back to before it was set, nobody knows how much of it has passed, and it is over.
pub fn end_of_wait(set_at: Timestamp, until: Timestamp, now: Timestamp) -> Timestamp {
    if now < set_at { now } else { until }
}

/// A time as every tool shows it to people, in the machine's zone.
pub fn shown(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%b %-d %T").to_string()
}
