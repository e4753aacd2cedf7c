//! Time that stands still while the machine sleeps.

use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::os;

/// One moment by both clocks. Any process of the same boot can compare it with its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    /// How long the machine had been awake.
    pub awake: Duration,
    pub boot: String,
}

impl Moment {
    pub fn now() -> std::io::Result<Self> {
        let awake = clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default();
        Ok(Self { at: Timestamp::now(), awake, boot: os::boot_id()? })
    }
}
