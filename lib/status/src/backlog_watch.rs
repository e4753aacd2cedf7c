//! Keeping the backlog up to date for a screen that stays open, without ever holding that up.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use grid_records::backlog::{self, Look};
use grid_station::Station;

const INTERVAL: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);

/// Its thread ends soon after it is dropped.
pub struct BacklogWatch(Arc<Mutex<Look>>);

impl BacklogWatch {
    pub fn start(station: &Station) -> Self {
        let shared = Arc::<Mutex<Look>>::default();
        let watched = Arc::downgrade(&shared);
        let station = station.clone();
        thread::spawn(move || {
            loop {
                let look = backlog::look_within(&station, PATIENCE);
                let Some(shared) = watched.upgrade() else { return };
                *shared.lock().unwrap_or_else(PoisonError::into_inner) = look;
                drop(shared);
                thread::sleep(INTERVAL);
            }
        });
        Self(shared)
    }

    pub fn latest(&self) -> Look {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
