//! Measuring time with a clock that stands still while the machine sleeps.

use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::os;

/// A reading of both the calendar clock and the monotonic clock.
///
/// Unlike an `Instant`, a reading can be stored, and compared by any process of the same boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    /// How long the machine had been awake.
    pub awake: Duration,
    /// The id of the boot from which `awake` counts.
    pub boot: String,
}

impl Moment {
    pub fn now() -> std::io::Result<Self> {
        let awake = clock_gettime(ClockId::CLOCK_MONOTONIC)?.into();
        Ok(Self { at: Timestamp::now(), awake, boot: os::boot_id()? })
    }
}
