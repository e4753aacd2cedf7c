//! The lock that a station's one dispatcher holds.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Station;
use grid_sys::Lock;
use jiff::Timestamp;

use crate::migrate;

/// A dispatcher that is killed while it starts a tool leaves its lock with that child, until the
/// child has become the tool. The next dispatcher waits this long for that.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct DispatcherLock {
    _lock: Lock,
    /// How the dispatcher describes itself. Its claims carry this.
    pub name: String,
}

fn path(station: &Station) -> PathBuf {
    station.home.join("locks/dispatcher")
}

/// Makes this process the station's dispatcher.
pub fn take_lock(station: &Station) -> Result<DispatcherLock> {
    // The migration refuses while a dispatcher holds the lock, so it comes first.
    migrate::run_if_needed(station)?;
    let Some(lock) = Lock::take_within(&path(station), PATIENCE)? else {
        let other = Lock::read_note(&path(station))?;
        bail!(
            Code::DispatcherRunning
                .error(format!("this station already has a dispatcher: {other}"))
                .hint("--dry-run and the step tools work beside it")
        );
    };
    let name =
        format!("pid {}, since {}", std::process::id(), grid_model::time::shown(Timestamp::now()));
    lock.note(&name)?;
    Ok(DispatcherLock { _lock: lock, name })
}

/// The name of the dispatcher that is running, if one is.
pub fn running(station: &Station) -> Result<Option<String>> {
    if Lock::is_held(&path(station))? {
        Lock::read_note(&path(station)).map(Some)
    } else {
        Ok(None)
    }
}
