//! Learning which paths have changed, in folders that come and go.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::system::{FolderId, FolderWatches};

/// What has changed in the watched folders.
pub enum Notice {
    Paths(Vec<PathBuf>),
    /// The system lost some changes, so anything may have changed.
    Overflow,
}

/// Watches folders for one waiting thread, which other threads can also wake.
pub struct Notifier {
    /// `None` where the system cannot watch folders, or has no instance to spare.
    watches: Option<FolderWatches>,
    /// The paths of each watched folder. Through links, one folder can have several.
    paths: Mutex<HashMap<FolderId, BTreeSet<PathBuf>>>,
    wake_writer: UnixStream,
    wake_reader: UnixStream,
}

impl Notifier {
    pub fn new() -> io::Result<Self> {
        let (wake_writer, wake_reader) = UnixStream::pair()?;
        wake_writer.set_nonblocking(true)?;
        wake_reader.set_nonblocking(true)?;
        Ok(Self {
            watches: FolderWatches::new(),
            paths: Mutex::default(),
            wake_writer,
            wake_reader,
        })
    }

    fn paths(&self) -> MutexGuard<'_, HashMap<FolderId, BTreeSet<PathBuf>>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Watches a folder or, until it exists, the nearest one above it, and returns the one that is
    /// watched. `None` means that the system has no watch to spare, and the caller has to poll.
    pub fn watch(&self, dir: &Path) -> Option<PathBuf> {
        let watches = self.watches.as_ref()?;
        let mut paths = self.paths();
        let missing = dir.ancestors().take_while(|dir| !dir.is_dir()).count();
        let candidates: Vec<_> = dir.ancestors().take(missing + 1).collect();
        let mut watched = None;
        // Going from the top down, a folder that is made meanwhile is either found or reported.
        for candidate in candidates.into_iter().rev() {
            match watches.add(candidate) {
                Ok(id) => {
                    paths.entry(id).or_default().insert(candidate.into());
                    watched = Some(candidate.into());
                }
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(_) => return None,
            }
        }
        watched
    }

    /// Stops watching the folders that are not wanted.
    pub fn retain(&self, is_wanted: impl Fn(&Path) -> bool) {
        let Some(watches) = &self.watches else { return };
        self.paths().retain(|id, paths| {
            paths.retain(|path| is_wanted(path));
            if paths.is_empty() {
                watches.remove(*id);
            }
            !paths.is_empty()
        });
    }

    /// Ends the present [`wait`](Self::wait), or else the next.
    pub fn wake(&self) {
        let _ = (&self.wake_writer).write(&[0]);
    }

    /// Waits for a change or a [`wake`](Self::wake).
    pub fn wait(&self, at_most: Duration) {
        let mut sources = vec![PollFd::new(self.wake_reader.as_fd(), PollFlags::POLLIN)];
        if let Some(watches) = &self.watches {
            sources.push(PollFd::new(watches.fd(), PollFlags::POLLIN));
        }
        // The timeout is rounded up, or the last part of a millisecond would be spent spinning.
        let at_most = at_most.saturating_add(Duration::from_micros(999));
        let _ = poll(&mut sources, PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX));
        let _ = (&self.wake_reader).read(&mut [0; 1024]);
    }

    /// What has changed since the last call.
    pub fn take(&self) -> Notice {
        let Some(watches) = &self.watches else { return Notice::Paths(Vec::new()) };
        let Some(changes) = watches.read() else { return Notice::Overflow };
        let paths = self.paths();
        let mut changed = BTreeSet::new();
        for change in changes {
            let Some(dirs) = paths.get(&change.folder) else { continue };
            for dir in dirs {
                changed.insert(match &change.name {
                    Some(name) => dir.join(name),
                    None => dir.clone(),
                });
            }
        }
        Notice::Paths(changed.into_iter().collect())
    }
}
