//! What every source of notifications is given when it is polled.

use std::time::Instant;

use anyhow::Result;
use grid_sys::os::{Notice, Notifier};

use crate::reply::Notification;

/// Sends a notification to the client.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Notification) -> Result<()>;

/// One pass over all subscriptions.
pub(crate) struct Poll<'a> {
    pub(crate) notifier: &'a Notifier,
    /// The files that have changed since the previous pass.
    pub(crate) notice: Notice,
    pub(crate) now: Instant,
    /// Whether the sampling interval has passed. A source then checks its files without a notice.
    pub(crate) is_tick: bool,
}
