//! Lock files that a killed git left behind.
//!
//! A lock file does not name its owner. The file is stale once every git process that was at work
//! near it has ended, if it is still the same file by then.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_station::{Place, Repository};
use grid_sys::process::Identity;
use grid_sys::{os, store};

use crate::files::FileTime;

/// A younger lock is never stale. Editors that use a git library take locks with no git process,
/// and hold them for much less than this.
const MIN_AGE: Duration = Duration::from_secs(1);
/// How long the possible owners of a lock are given to end.
const MAX_WAIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

const REFTABLE_LOCK: &str = "reftable/tables.list.lock";
const REFTABLE_IS_LOCKED: &str = "cannot lock references";

/// Subcommands that run for hours beside an editor or a pager, and hold no lock.
const READ_ONLY_SUBCOMMANDS: [&str; 7] = [
    "cat-file",
    "check-attr",
    "check-ignore",
    "credential-cache--daemon",
    "fsmonitor--daemon",
    "log",
    "show",
];

/// The lock file that git says it could not take.
pub(crate) fn lock_named_in(stderr: &str) -> Option<&str> {
    let (_, rest) = stderr.split_once("Unable to create '")?;
    let (lock, _) = rest.split_once("': File exists")?;
    Some(lock)
}

/// The lock files of one repository. A file outside that repository is never removed.
#[derive(Clone)]
pub(crate) struct GitLocks {
    common_dir: PathBuf,
}

impl GitLocks {
    pub(crate) fn of(repository: &Repository) -> Self {
        Self { common_dir: repository.common.clone() }
    }

    /// Whether git failed by losing a race that is over now. If git names a lock and that lock is
    /// stale, this removes it.
    pub(crate) fn is_worth_retrying(&self, stderr: &str) -> Result<bool> {
        if stderr.contains(REFTABLE_IS_LOCKED) {
            return self.clear_reftable_locks();
        }
        let Some(lock) = lock_named_in(stderr) else {
            return Ok(stderr.contains("cannot lock ref 'refs/remotes/")
                || stderr.contains("incorrect old value provided"));
        };
        let Some(lock) = store::found(Path::new(lock).canonicalize(), lock.as_ref())? else {
            return Ok(true);
        };
        let is_lock_file = lock.extension().is_some_and(|extension| extension == "lock");
        if !is_lock_file || !lock.starts_with(&self.common_dir) {
            return Ok(false);
        }
        let before = FileVersion::of(&lock);
        self.remove_if_stale(&lock)?;
        Ok(FileVersion::of(&lock) != before)
    }

    /// Says whether any lock on a reftable has gone. git does not name the one that it means.
    fn clear_reftable_locks(&self) -> Result<bool> {
        let worktrees = self.common_dir.join("worktrees");
        let own_dirs = store::names(&worktrees)?.into_iter().map(|name| worktrees.join(name));
        let mut has_any_gone = false;
        for git_dir in own_dirs.chain([self.common_dir.clone()]) {
            let lock = git_dir.join(REFTABLE_LOCK);
            let before = FileVersion::of(&lock);
            self.remove_if_stale(&lock)?;
            has_any_gone |= FileVersion::of(&lock) != before;
        }
        Ok(has_any_gone)
    }

    /// Whether the lock is there and not provably stale. Changes nothing.
    pub(crate) fn is_held(&self, lock: &Path) -> Result<bool> {
        Ok(self.wait_until_stale(lock)?.is_none() && store::exists(lock)?)
    }

    pub(crate) fn remove_if_stale(&self, lock: &Path) -> Result<()> {
        if let Some(stale) = self.wait_until_stale(lock)?
            && FileVersion::of(lock) == Some(stale)
        {
            store::remove(lock)?;
        }
        Ok(())
    }

    /// Returns the version of the lock that proved stale. Returns `None` if the lock went, changed,
    /// or may still have an owner after [`MAX_WAIT`].
    fn wait_until_stale(&self, lock: &Path) -> Result<Option<FileVersion>> {
        let began = Instant::now();
        let Some(version) = FileVersion::of(lock) else { return Ok(None) };
        let mut owners = self.possible_owners(lock)?;
        while FileVersion::of(lock) == Some(version) && began.elapsed() < MAX_WAIT {
            owners.retain(|owner| owner.is_alive().unwrap_or(true));
            let age = age_of(lock).unwrap_or_default().max(began.elapsed());
            if owners.is_empty() && age >= MIN_AGE {
                return Ok(Some(version));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(None)
    }

    /// The git processes that could have taken the lock.
    fn possible_owners(&self, lock: &Path) -> Result<Vec<Identity>> {
        let worktree = self.worktree_of(lock)?;
        let mut owners = Vec::new();
        for activity in os::activities()? {
            let could_reach = |dir: &Path| self.can_lock_from(dir, worktree.as_deref());
            if may_take_locks(&activity.argv)
                && activity.dir.as_deref().is_none_or(could_reach)
                && let Some(owner) = Identity::of(activity.pid)?
            {
                owners.push(owner);
            }
        }
        Ok(owners)
    }

    /// The linked worktree whose own lock this is, if it is not one that all worktrees share.
    fn worktree_of(&self, lock: &Path) -> Result<Option<PathBuf>> {
        let Some(git_dir) = lock.ancestors().find(|dir| self.is_worktree_git_dir(dir)) else {
            return Ok(None);
        };
        let dot_git = Repository::link_in(&git_dir.join("gitdir"), "")?;
        Ok(dot_git.and_then(|dot_git| dot_git.parent()?.canonicalize().ok()))
    }

    fn is_worktree_git_dir(&self, dir: &Path) -> bool {
        dir.parent() == Some(&self.common_dir.join("worktrees"))
    }

    /// Whether a git that runs in `dir` can take a lock. A worktree's own locks are taken from
    /// within that worktree, and the shared ones from any checkout of the repository.
    fn can_lock_from(&self, dir: &Path, worktree: Option<&Path>) -> bool {
        if dir.starts_with(&self.common_dir) {
            return true;
        }
        match worktree {
            Some(worktree) => dir.starts_with(worktree),
            None => Repository::around(dir).is_ok_and(|found| found.common == self.common_dir),
        }
    }
}

fn may_take_locks(argv: &[String]) -> bool {
    let program = argv.first().and_then(|path| path.rsplit('/').next());
    let is_git = program.is_some_and(|name| name == "git" || name.starts_with("git-"));
    let only_reads = argv.get(1).is_some_and(|word| READ_ONLY_SUBCOMMANDS.contains(&word.as_str()));
    is_git && !only_reads
}

fn age_of(file: &Path) -> Option<Duration> {
    fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()
}

/// Removes the locks that an agent's git left when it was killed, once no git can be holding them.
pub fn clear_stale_locks(place: &Place) -> Result<()> {
    let locks = GitLocks::of(&place.substation.repository);
    let Some(git_dir) = Repository::git_dir_of(&place.path)? else { return Ok(()) };
    let Ok(git_dir) = git_dir.canonicalize() else { return Ok(()) };
    if !locks.is_worktree_git_dir(&git_dir) {
        return Ok(());
    }
    locks.remove_if_stale(&git_dir.join("index.lock"))?;
    locks.remove_if_stale(&git_dir.join("HEAD.lock"))?;
    locks.remove_if_stale(&git_dir.join(REFTABLE_LOCK))?;
    locks.remove_if_stale(&locks.common_dir.join(REFTABLE_LOCK))?;
    locks.remove_if_stale(&locks.common_dir.join(format!("refs/heads/{}.lock", place.branch)))
}

/// Tells a file from a later file at the same path, and from itself after a change.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    changed_at: FileTime,
}

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok()?;
        Some(Self { inode: metadata.ino(), changed_at: FileTime::changed(&metadata) })
    }
}
