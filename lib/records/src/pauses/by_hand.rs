//! The pause that a person begins and ends.

use anyhow::Result;
use grid_lifecycle::PauseCause;
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;

use super::pause::Pause;

pub(crate) const BY_HAND_FILE: &str = "paused.json";

pub(super) fn current(station: &Station) -> Result<Option<Pause>> {
    store::read(&station.home.join(BY_HAND_FILE))
}

/// Says whether the station was running until now.
pub fn pause(station: &Station) -> Result<bool> {
    let reason = "a person ran `grid pause`".into();
    let pause = Pause {
        cause: PauseCause::ByHand,
        agent: None,
        reason,
        since: Timestamp::now(),
        until: None,
    };
    store::create(&station.home.join(BY_HAND_FILE), &pause)
}

/// Says whether the station was paused.
pub fn resume(station: &Station) -> Result<bool> {
    let path = station.home.join(BY_HAND_FILE);
    let was_paused = store::exists(&path)?;
    if was_paused {
        store::remove(&path)?;
        store::sync(&station.home)?;
    }
    Ok(was_paused)
}
