//! What the keeper and the sandbox's first process say to each other.

use std::ffi::OsString;
use std::time::Duration;

use grid_sys::relay::FileText;
use serde::{Deserialize, Serialize};

/// The keeper's first message. The answer carries a listening socket for each port that could be
/// opened, and then names those ports.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) argv: Vec<OsString>,
    pub(crate) files: Vec<FileText>,
    pub(crate) ports: Vec<u16>,
    pub(crate) grace: Duration,
}

/// The keeper's later messages.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Write(FileText),
    Signal(i32),
}

/// The first process's later messages.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Started,
    /// The command's status, as `wait` gave it.
    Ended(i32),
}
