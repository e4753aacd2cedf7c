//! The pauses whose cause only another try can show to be gone. Each try that fails doubles the wait.

use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::PauseCause;
use grid_model::report::word;
use grid_model::settings::AgentKind;
use grid_model::{Versioned, text, time};
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::pause::Pause;

/// No provider's limit lasts longer, so a later time has been misread.
const LONGEST_LIMIT: SignedDuration = SignedDuration::from_hours(32 * 24);

/// It is kept after its time, until a try has worked.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredPause {
    pause: Pause,
    /// How many tries in a row have failed.
    failures: u32,
    /// When the latest of those did.
    pub(super) failed_at: Timestamp,
}

impl Versioned for StoredPause {
    const VERSION: u64 = 1;
}

/// A try that has failed.
pub(super) struct FailedTry<'a> {
    pub(super) cause: PauseCause,
    pub(super) agent: Option<AgentKind>,
    pub(super) reason: &'a str,
    pub(super) at: Timestamp,
    /// When the cause is said to end.
    pub(super) resets_at: Option<Timestamp>,
}

/// The lock under which pauses, and what leads to them, are changed.
pub(super) fn lock(station: &Station) -> Result<Lock> {
    Lock::take(&station.home.join("locks/pauses"))
}

/// The file of an agent's pause or, with none, of the pause for landings.
pub(super) fn path(station: &Station, agent: Option<AgentKind>) -> PathBuf {
    station.home.join(format!("pauses/{}.json", agent.map_or("landing".into(), word)))
}

pub(super) fn stored(station: &Station, agent: Option<AgentKind>) -> Option<StoredPause> {
    store::read_cache(&path(station, agent))
}

/// Begins a pause, or makes it longer.
pub(super) fn extend(station: &Station, failed: FailedTry) -> Result<Pause> {
    let FailedTry { cause, agent, at, .. } = failed;
    let same = stored(station, agent).filter(|stored| stored.pause.cause == cause);
    let since = same.as_ref().map_or(at, |same| same.pause.since);
    let failures = same.map_or(1, |same| same.failures + 1);
    let doubled = at.saturating_add(time::doubling(station.settings.budget.pause.0, failures)).ok();
    let stated = failed.resets_at.filter(|end| *end > at && end.duration_since(at) < LONGEST_LIMIT);
    let reason = text::one_line(failed.reason);
    let pause = Pause { cause, agent, reason, since, until: stated.or(doubled) };
    let longer = StoredPause { pause, failures, failed_at: at };
    store::write(&path(station, agent), &longer)?;
    Ok(longer.pause)
}

fn all(station: &Station) -> Result<Vec<StoredPause>> {
    let dir = station.home.join("pauses");
    Ok(store::names(&dir)?.iter().filter_map(|name| store::read_cache(&dir.join(name))).collect())
}

/// Lets what is paused be tried again now, and says which pauses those were.
pub fn lift(station: &Station) -> Result<Vec<Pause>> {
    let now = Some(Timestamp::now());
    let mut lifted = Vec::new();
    for mut stored in all(station)? {
        if stored.pause.until > now {
            stored.pause.until = now;
            store::write(&path(station, stored.pause.agent), &stored)?;
            lifted.push(stored.pause);
        }
    }
    Ok(lifted)
}

/// Those that hold at that time.
pub(super) fn current(station: &Station, now: Timestamp) -> Result<Vec<Pause>> {
    let mut pauses = all(station)?;
    pauses.retain(|stored| {
        stored
            .pause
            .until
            .is_some_and(|until| time::end_of_wait(stored.failed_at, until, now) > now)
    });
    Ok(pauses.into_iter().map(|stored| stored.pause).collect())
}
