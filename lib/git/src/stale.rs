//! Lock files that a killed git left behind.
//!
//! Such a file does not name its owner. It is stale once every git process that was at work near it
//! has ended and it is still the same file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_station::{Place, Repository};
use grid_sys::process::Identity;
use grid_sys::{os, store};

/// Editors that use a git library hold locks too, for much less than this.
const YOUNG: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

/// Commands that run for hours beside an editor or a pager, and hold no lock.
const READERS: [&str; 7] = [
    "cat-file",
    "check-attr",
    "check-ignore",
    "credential-cache--daemon",
    "fsmonitor--daemon",
    "log",
    "show",
];

/// The lock file that git could not take, by its own words.
pub(crate) fn lock_named_in(stderr: &str) -> Option<&str> {
    Some(stderr.split_once("Unable to create '")?.1.split_once("': File exists")?.0)
}

/// The repository whose locks may be mended.
#[derive(Clone)]
pub(crate) struct Scope(pub(crate) PathBuf);

impl Scope {
    /// Whether git lost a race that is over now. Removes the lock that it names, if that is stale.
    pub(crate) fn is_worth_retrying(&self, stderr: &str) -> Result<bool> {
        let Some(lock) = lock_named_in(stderr) else {
            return Ok(stderr.contains("cannot lock ref 'refs/remotes/")
                || stderr.contains("incorrect old value provided"));
        };
        let Some(lock) = store::found(Path::new(lock).canonicalize(), lock.as_ref())? else {
            return Ok(true);
        };
        if !lock.starts_with(&self.0) || lock.extension().is_none_or(|end| end != "lock") {
            return Ok(false);
        }
        let seen = stamp(&lock);
        self.remove_if_stale(&lock)?;
        Ok(stamp(&lock) != seen)
    }

    fn remove_if_stale(&self, lock: &Path) -> Result<()> {
        if self.await_stale(lock)?.is_some_and(|stale| stamp(lock) == Some(stale)) {
            store::remove(lock)?;
        }
        Ok(())
    }

    /// Whether the lock is there and not provably stale. Changes nothing.
    pub(crate) fn is_held(&self, lock: &Path) -> Result<bool> {
        Ok(self.await_stale(lock)?.is_none() && store::exists(lock)?)
    }

    /// Gives the lock's stamp if it proves stale.
    fn await_stale(&self, lock: &Path) -> Result<Option<Stamp>> {
        let (began, Some(seen)) = (Instant::now(), stamp(lock)) else { return Ok(None) };
        let mut owners = self.possible_owners(lock)?;
        while stamp(lock) == Some(seen) && began.elapsed() < PATIENCE {
            owners.retain(|owner| owner.is_alive().unwrap_or(true));
            let age = fs::metadata(lock)
                .and_then(|file| file.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if owners.is_empty() && age.unwrap_or_default().max(began.elapsed()) >= YOUNG {
                return Ok(Some(seen));
            }
            std::thread::sleep(PAUSE);
        }
        Ok(None)
    }

    fn possible_owners(&self, lock: &Path) -> Result<Vec<Identity>> {
        // A worktree's own locks are taken from within it.
        let admins = self.0.join("worktrees");
        let admin = lock.ancestors().find(|dir| dir.parent() == Some(&admins));
        let top = admin
            .map(|admin| Repository::link_in(&admin.join("gitdir"), ""))
            .transpose()?
            .flatten();
        let top = top.and_then(|dot_git| dot_git.parent()?.canonicalize().ok());
        let is_near = |dir: &Path| match &top {
            Some(top) => dir.starts_with(top) || dir.starts_with(&self.0),
            None => {
                dir.starts_with(&self.0)
                    || Repository::around(dir).is_ok_and(|found| found.common == self.0)
            }
        };
        let mut owners = Vec::new();
        for activity in os::activities()? {
            let program = activity.argv.first().and_then(|path| path.rsplit('/').next());
            let is_git = program.is_some_and(|name| name == "git" || name.starts_with("git-"));
            let only_reads = activity.argv.get(1).is_some_and(|verb| READERS.contains(&&**verb));
            if is_git && !only_reads && activity.dir.as_deref().is_none_or(is_near) {
                owners.extend(Identity::of(activity.pid)?);
            }
        }
        Ok(owners)
    }
}

/// Removes the locks that an agent's git left when it was killed, once no git can be holding them.
pub fn clear_stale_locks(place: &Place) -> Result<()> {
    let scope = Scope(place.substation.repository.common.clone());
    let admin = Repository::git_dir_of(&place.path)?.and_then(|admin| admin.canonicalize().ok());
    let Some(admin) = admin.filter(|admin| admin.parent() == Some(&scope.0.join("worktrees")))
    else {
        return Ok(());
    };
    let branch = scope.0.join(format!("refs/heads/{}.lock", place.branch));
    [admin.join("index.lock"), admin.join("HEAD.lock"), branch]
        .iter()
        .try_for_each(|lock| scope.remove_if_stale(lock))
}

type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    fs::symlink_metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}
