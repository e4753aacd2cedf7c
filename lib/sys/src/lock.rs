//! File locks. The kernel releases a lock when its holder dies, so a held lock proves a live holder.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::store;

/// A lock, held until it is dropped. Lock files are never deleted: two holders could
/// otherwise lock two files of one name.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Waits for the lock, however long it takes.
    pub fn take(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock().with_context(|| cannot_lock(path))?;
        Ok(Self(file))
    }

    /// Takes the lock unless someone holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        loop {
            if is_acquired(file.try_lock(), path)? {
                return Ok(Some(Self(file)));
            }
            // `is_held` shares the lock for an instant, and must not be mistaken for a holder. If the
            // lock can be shared, there is no holder, so try again.
            if !is_acquired(file.try_lock_shared(), path)? {
                return Ok(None);
            }
            file.unlock().with_context(|| cannot_lock(path))?;
            thread::yield_now();
        }
    }

    /// Waits for the lock, but no longer than `timeout`.
    pub fn take_within(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let lock = Self::try_take(path)?;
        if lock.is_some() || timeout.is_zero() {
            return Ok(lock);
        }
        // A wait in the kernel has no timeout, so a thread does the waiting. If the lock comes too
        // late, the send fails and the thread drops it.
        let (sender, receiver) = mpsc::sync_channel(0);
        let path = path.to_owned();
        thread::spawn(move || sender.send(Self::take(&path)));
        match receiver.recv_timeout(timeout) {
            Ok(lock) => Ok(Some(lock?)),
            Err(_) => Ok(None),
        }
    }

    /// Whether someone holds the lock at this moment. Writes nothing.
    pub fn is_held(path: &Path) -> Result<bool> {
        let Some(file) = store::found(File::open(path), path)? else { return Ok(false) };
        let probe = Self(file);
        Ok(!is_acquired(probe.0.try_lock_shared(), path)?)
    }

    /// Takes the lock in shared mode. This excludes nobody, and only shows in [`Self::is_shared`].
    pub fn share(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock_shared().with_context(|| cannot_lock(path))?;
        Ok(Self(file))
    }

    /// Whether anyone shares the lock at this moment.
    pub fn is_shared(path: &Path) -> Result<bool> {
        // NFS gives an exclusive lock only on a file that is open for writing.
        let opened = OpenOptions::new().read(true).write(true).open(path);
        let Some(file) = store::found(opened, path)? else { return Ok(false) };
        Ok(!is_acquired(Self(file).0.try_lock(), path)?)
    }

    /// Returns once nobody holds the lock.
    pub fn await_release(path: &Path) -> Result<()> {
        let Some(file) = store::found(File::open(path), path)? else { return Ok(()) };
        Self(file).0.lock_shared().with_context(|| cannot_lock(path))
    }

    /// Writes a short note in the lock file. The note outlives the holder.
    pub fn note(&self, note: &str) -> io::Result<()> {
        self.0.write_all_at(note.as_bytes(), 0)?;
        self.0.set_len(note.len() as u64)
    }

    /// Waits until the note is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    /// The last holder's [`note`](Self::note).
    pub fn read_note(path: &Path) -> Result<String> {
        Ok(store::found(std::fs::read_to_string(path), path)?.unwrap_or_default())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Opens a lock file, making it and its folder if they are missing.
fn open(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    match options.open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            store::make_dir(path.parent().unwrap_or(path))?;
            options.open(path)
        }
        opened => opened,
    }
    .with_context(|| cannot_lock(path))
}

/// Whether a try at a lock succeeded. That someone else holds the lock is no error.
fn is_acquired(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| cannot_lock(path)),
    }
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {}", path.display())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_lock_has_one_holder() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("locks/a");
        let held = Lock::take(&path).unwrap();
        assert!(Lock::is_held(&path).unwrap());
        assert!(Lock::take_within(&path, Duration::from_millis(5)).unwrap().is_none());
        drop(held);
        assert!(Lock::take_within(&path, Duration::from_secs(60)).unwrap().is_some());
    }

    #[test]
    fn looking_never_makes_a_taker_fail() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a");
        let done = AtomicBool::new(false);
        let failures = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    Lock::is_held(&path).unwrap();
                }
            });
            let failures = (0..2000).filter(|_| Lock::try_take(&path).unwrap().is_none()).count();
            done.store(true, Ordering::Relaxed);
            failures
        });
        assert_eq!(failures, 0);
    }
}
