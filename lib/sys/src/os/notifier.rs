//! Hearing which paths have changed, in folders that come and go, while other threads can ring.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::system::{FolderId, Folders};

pub enum Notice {
    Paths(Vec<PathBuf>),
    /// Too much happened to keep count, so anything may have changed.
    Overflow,
}

pub struct Notifier {
    folders: Option<Folders>,
    /// One folder can have several names.
    names: Mutex<HashMap<FolderId, BTreeSet<PathBuf>>>,
    bell: (UnixStream, UnixStream),
}

impl Notifier {
    pub fn new() -> io::Result<Self> {
        let bell = UnixStream::pair()?;
        bell.0.set_nonblocking(true).and(bell.1.set_nonblocking(true))?;
        Ok(Self { folders: Folders::new(), names: Mutex::default(), bell })
    }

    fn names(&self) -> MutexGuard<'_, HashMap<FolderId, BTreeSet<PathBuf>>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Watches a folder or, until it exists, the nearest one above it, and gives the one that it
    /// watches. Where the system has no watch to spare, the caller has to look by itself.
    pub fn watch(&self, dir: &Path) -> Option<PathBuf> {
        let (folders, mut names) = (self.folders.as_ref()?, self.names());
        let mut watched = None;
        // From the top down, so that a folder that is made meanwhile is either seen or heard of.
        let missing = dir.ancestors().take_while(|dir| !dir.is_dir()).count();
        for dir in Vec::from_iter(dir.ancestors().take(missing + 1)).into_iter().rev() {
            match folders.add(dir) {
                Ok(id) => names.entry(id).or_default().insert(dir.into()),
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(_) => return None,
            };
            watched = Some(dir.into());
        }
        watched
    }

    /// Stops watching all other folders.
    pub fn retain(&self, is_wanted: impl Fn(&Path) -> bool) {
        self.names().retain(|id, names| {
            names.retain(|name| is_wanted(name));
            self.folders.iter().filter(|_| names.is_empty()).for_each(|all| all.remove(*id));
            !names.is_empty()
        });
    }

    /// Ends the present [`wait`](Self::wait), or else the next.
    pub fn wake(&self) {
        let _ = (&self.bell.0).write(&[0]);
    }

    pub fn wait(&self, at_most: Duration) {
        let sources = self.folders.iter().map(Folders::fd).chain([self.bell.1.as_fd()]);
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // Rounded up, or the last part of a millisecond would be spent spinning.
        let at_most = at_most.saturating_add(Duration::from_micros(999));
        let _ = poll(&mut sources, PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX));
        let _ = (&self.bell.1).read(&mut [0; 1024]);
    }

    /// What has changed since the last call.
    pub fn take(&self) -> Notice {
        let Some(changes) = self.folders.as_ref().map_or(Some(Vec::new()), Folders::read) else {
            return Notice::Overflow;
        };
        let (names, mut paths) = (self.names(), BTreeSet::new());
        for (folder, name) in changes {
            let dirs = names.get(&folder).into_iter().flatten();
            paths.extend(dirs.map(|dir| name.as_ref().map_or(dir.clone(), |name| dir.join(name))));
        }
        Notice::Paths(paths.into_iter().collect())
    }
}
