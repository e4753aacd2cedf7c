//! File locks. The kernel lets go of one when its holder dies, so a held lock is evidence of life.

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
            if got(file.try_lock(), path)? {
                return Ok(Some(Self(file)));
            }
            // Those who only look share the lock for an instant, and must not pass for a holder.
            if !got(file.try_lock_shared(), path)? {
                return Ok(None);
            }
            file.unlock().with_context(|| cannot_lock(path))?;
            thread::yield_now();
        }
    }

    /// Waits for the lock, but no longer than `patience`.
    pub fn take_within(path: &Path, patience: Duration) -> Result<Option<Self>> {
        match Self::try_take(path)? {
            None if !patience.is_zero() => {}
            settled => return Ok(settled),
        }
        // A wait in the kernel has no timeout. If this one is given up, it drops what it gets.
        let (sender, receiver) = mpsc::sync_channel(0);
        let path = path.to_owned();
        thread::spawn(move || sender.send(Self::take(&path)));
        receiver.recv_timeout(patience).ok().transpose()
    }

    /// Whether someone holds the lock at this moment. Writes nothing.
    pub fn is_held(path: &Path) -> Result<bool> {
        let Some(file) = store::found(File::open(path), path)? else { return Ok(false) };
        let looker = Self(file);
        Ok(!got(looker.0.try_lock_shared(), path)?)
    }

    /// Joins those who share the lock. Such a lock has no single holder, and is only asked about.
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
        Ok(!got(Self(file).0.try_lock(), path)?)
    }

    /// Returns once nobody holds the lock.
    pub fn await_release(path: &Path) -> Result<()> {
        let Some(file) = store::found(File::open(path), path)? else { return Ok(()) };
        Self(file).0.lock_shared().with_context(|| cannot_lock(path))
    }

    /// Leaves a few words in the lock file, which outlive the holder.
    pub fn note(&self, words: &str) -> io::Result<()> {
        self.0.write_all_at(words.as_bytes(), 0)?;
        self.0.set_len(words.len() as u64)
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

fn got(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool> {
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
        let (path, done) = (dir.path().join("a"), AtomicBool::new(false));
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
