//! What differs between systems. `linux` and `posix` offer the same functions.
//!
//! The cargo feature `posix` picks the plain version on Linux too.

use std::path::PathBuf;

mod isolate;
mod notifier;

#[cfg_attr(all(target_os = "linux", not(feature = "posix")), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "posix"), path = "posix.rs")]
mod system;

pub(crate) use isolate::give_terminal;
pub use isolate::{Lifetime, isolate, report_discarded_input};
pub use notifier::{Notice, Notifier};
pub use system::{Watch, activities, files_open_in, on_parents_end};
pub(crate) use system::{
    adopt_orphans, boot_id, carriers, descendants, entry, scratch_file, send, table,
};

/// The flag with which opening a pipe does not wait for a writer.
pub const NO_WAIT: i32 = nix::fcntl::OFlag::O_NONBLOCK.bits();

/// A row of the process table. Zombies have none: they can do nothing more.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    pub(crate) session: u32,
    /// When it started, in a form that is only compared.
    pub(crate) start: String,
    pub(crate) state: State,
}

/// What a process is doing at this instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a processor, or waiting for one or for the disk.
    Busy,
    Asleep,
    /// Suspended by a signal or a debugger.
    Stopped,
}

impl State {
    /// From the letter that `ps` shows.
    fn of(letters: &str) -> Self {
        match letters.chars().next() {
            Some('R' | 'D' | 'U') => Self::Busy,
            Some('T' | 't') => Self::Stopped,
            _ => Self::Asleep,
        }
    }
}

/// What some process is doing, for deciding to keep away from it. Never a reason to signal it.
pub struct Activity {
    pub pid: u32,
    pub argv: Vec<String>,
    /// Its working directory, where the system tells.
    pub dir: Option<PathBuf>,
}

/// The bytes that this user can still write at a path, which need not exist yet.
pub fn free_bytes(path: &std::path::Path) -> Option<u64> {
    let about = path.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok())?;
    // A file system that keeps no count says that it has no blocks at all.
    (about.f_blocks > 0).then(|| about.f_bavail.saturating_mul(about.f_frsize))
}
