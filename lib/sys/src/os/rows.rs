//! What each system reports of its processes and folders, in one form for all systems.

use std::ffi::OsString;
use std::path::PathBuf;

/// A row of the process table. Zombies have none, since they can do nothing more.
#[derive(Clone, Debug)]
pub(crate) struct ProcessRow {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    pub(crate) session: u32,
    /// When the process started, in a form that is only good for comparing.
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
    /// Reads the letters that `ps` and `/proc` show.
    pub(super) fn from_letters(letters: &str) -> Self {
        match letters.chars().next() {
            Some('R' | 'D' | 'U') => Self::Busy,
            Some('T' | 't') => Self::Stopped,
            _ => Self::Asleep,
        }
    }
}

/// The command line of any process. It can be a reason to leave a folder alone, but never proves
/// that the process is ours to signal.
pub struct Activity {
    pub pid: u32,
    pub argv: Vec<String>,
    /// The working directory, where the system reports it.
    pub dir: Option<PathBuf>,
}

/// A change in a watched folder.
pub(super) struct FolderChange<Id> {
    pub(super) folder: Id,
    /// The entry that changed, or `None` if the folder itself did.
    pub(super) name: Option<OsString>,
}
