//! Spare checkouts, which `add` takes instead of writing every file.
//!
//! A spare is a folder in the pool, with the files in `tree`, their `index`, and a
//! [`CheckoutRecord`]. git does not know of a spare, so it shows in no list of worktrees. A spare
//! enters and leaves the pool by a rename.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use grid_model::{Versioned, text};
use grid_station::{Place, Substation};
use grid_sys::{Lock, random_hex, store};
use serde::{Deserialize, Serialize};

use crate::call::Git;
use crate::files::{self, Descend, FileTime};
use crate::index::{IndexFlags, move_index};
use crate::marker::CheckoutRecord;
use crate::repo::Repo;
use crate::tree::Tree;

const RECORD_FILE: &str = "spare.json";

/// The beginnings of the git settings that decide which bytes and modes a checkout gets.
const CHECKOUT_SETTINGS: [&str; 9] = [
    "core.autocrlf",
    "core.eol",
    "core.symlinks",
    "core.filemode",
    "core.attributesfile",
    "core.sharedrepository",
    "attr.",
    "filter.",
    "lfs.",
];

/// With one of these on, a worktree's files or index depend on more than its commit.
const SETTINGS_THAT_FORBID_SPARES: [&str; 3] =
    ["core.sparsecheckout", "core.splitindex", "core.ignorestat"];

/// How many spares the pool should hold.
#[derive(Default, Serialize, Deserialize)]
struct PoolSize {
    count: usize,
}

impl Versioned for PoolSize {
    const VERSION: u64 = 1;
}

/// A spare that has left the pool for a bead.
pub(super) struct TakenSpare {
    folder: PathBuf,
    /// Whether the spare is, file for file, a checkout of the commit that is wanted.
    pub(super) is_exact: bool,
}

impl TakenSpare {
    /// Moves the spare's files and index into a worktree that has none yet.
    pub(super) fn move_into(&self, place: &Place, git_dir: &Path) -> Result<()> {
        let tree = self.folder.join("tree");
        fs::set_permissions(&tree, fs::metadata(&place.path)?.permissions())?;
        store::rename(&place.path.join(".git"), &tree.join(".git"))?;
        store::rename(&tree, &place.path)?;
        move_index(&self.folder.join("index"), &git_dir.join("index"))?;
        files::delete(&self.folder)
    }
}

/// The folder of spares. The substations of one repository share it.
pub(crate) fn pool_of(substation: &Substation) -> PathBuf {
    substation.worktrees.join(".spares").join(substation.repository_key())
}

impl Repo<'_> {
    fn pool(&self) -> PathBuf {
        pool_of(&self.substation)
    }

    /// Where a spare lies while it is being made. Only the holder of the pool's lock uses this.
    fn unfinished_spare(&self) -> PathBuf {
        self.pool().join(".making")
    }

    /// Where a spare lies between leaving the pool and becoming the bead's worktree.
    pub(crate) fn spare_taken_for(&self, place: &Place) -> PathBuf {
        self.pool().join(format!(".for-{}", place.bead))
    }

    fn pool_size_file(&self) -> PathBuf {
        self.state_dir().join("spares.json")
    }

    /// Takes the lock under which spares are made, and deletes what a killed holder left.
    fn lock_pool(&self) -> Result<Lock> {
        let lock = Lock::take(&self.state_dir().join("spares.lock"))?;
        files::delete(&self.unfinished_spare())?;
        Ok(lock)
    }

    fn allows_spares(&self) -> bool {
        !SETTINGS_THAT_FORBID_SPARES.iter().any(|key| self.config.is_on(key))
    }

    /// Whether the pool holds fewer spares than were asked for.
    pub(crate) fn lacks_spares(&self) -> Result<bool> {
        let wanted: PoolSize = store::read(&self.pool_size_file())?.unwrap_or_default();
        Ok(wanted.count > 0 && store::names(&self.pool())?.len() < wanted.count)
    }

    /// A digest of all that shapes a checkout, apart from its commit.
    pub(super) fn checkout_settings_digest(&self) -> Result<String> {
        let settings: Vec<Vec<_>> =
            CHECKOUT_SETTINGS.iter().map(|prefix| self.config.under(prefix).collect()).collect();
        let attributes_file = self.common_dir().join("info/attributes");
        let attributes = store::found(fs::read(&attributes_file), &attributes_file)?;
        let skip_smudge = self.station.env.get("GIT_LFS_SKIP_SMUDGE");
        Ok(text::digest(format!("{settings:?}{attributes:?}{skip_smudge:?}").as_bytes())?)
    }

    /// Whether the files that a spare shares with `commit` are as a checkout of `commit` would
    /// write them.
    fn spare_fits(&self, spare: &Path, commit: &str) -> Result<bool> {
        let Some(record) = record_of(spare) else { return Ok(false) };
        if record.settings_digest != self.checkout_settings_digest()?
            || !spare.join("tree").is_dir()
        {
            return Ok(false);
        }
        if record.commit == commit {
            return Ok(true);
        }
        // git does not write a file again when only its attributes have changed.
        self.git()
            .subcommand("diff-tree -r --quiet")
            .args([&record.commit, commit, "--", ":(glob)**/.gitattributes"])
            .succeeds()
    }

    /// Takes a spare out of the pool for this bead, if there is one that fits `commit`.
    pub(super) fn take_spare(&self, place: &Place, commit: &str) -> Result<Option<TakenSpare>> {
        if !self.allows_spares() {
            return Ok(None);
        }
        let folder = self.spare_taken_for(place);
        for name in store::names(&self.pool())? {
            let spare = self.pool().join(name);
            if record_of(&spare).is_none() && fs::rename(&spare, &folder).is_ok() {
                // A power cut has torn its record, so it would never fit.
                files::delete(&folder)?;
                continue;
            }
            // The rename fails if another tool has taken the spare first.
            if !self.spare_fits(&spare, commit)? || fs::rename(&spare, &folder).is_err() {
                continue;
            }
            let record: CheckoutRecord = store::read(&folder.join(RECORD_FILE))?
                .context("a spare has lost its description")?;
            if !record.is_of_mount_at(&folder)? {
                distrust_files(&folder)?;
            }
            if !is_untouched(&folder, record.written_at) {
                delete_changed_files(&folder.join("tree"), record.written_at)?;
                return Ok(Some(TakenSpare { folder, is_exact: false }));
            }
            return Ok(Some(TakenSpare { folder, is_exact: record.commit == commit }));
        }
        Ok(None)
    }

    /// Makes the pool hold `count` spares at the base's tip, and returns how many it holds.
    pub fn warm(&self, count: usize) -> Result<usize> {
        let count = if self.allows_spares() { count } else { 0 };
        let _lock = self.lock_pool()?;
        store::write(&self.pool_size_file(), &PoolSize { count })?;
        let pool = self.pool();
        let unfinished = self.unfinished_spare();
        let mut existing = store::names(&pool)?;
        for surplus in existing.split_off(count.min(existing.len())) {
            if fs::rename(pool.join(surplus), &unfinished).is_ok() {
                files::delete(&unfinished)?;
            }
        }
        if count > 0 {
            let base_tip = self.base_tip(&self.fetch(Duration::ZERO)?)?;
            self.prepare_root()?;
            for _ in 0..count {
                let spare = existing.pop().map(|name| pool.join(name));
                self.refresh_spare(spare.as_deref(), &base_tip)?;
            }
        }
        Ok(store::names(&pool)?.len())
    }

    /// Brings one of the pool's spares to `commit`, or makes a new one. The caller holds the pool's
    /// lock.
    fn refresh_spare(&self, spare: Option<&Path>, commit: &str) -> Result<()> {
        let unfinished = self.unfinished_spare();
        if let Some(spare) = spare {
            if self.spare_is_current(spare, commit) {
                return Ok(());
            }
            // If `add` has taken the spare meanwhile, a new one is made from nothing.
            let _ = fs::rename(spare, &unfinished);
        }
        let finished = self.finish_spare(commit);
        if finished.is_err() {
            let _ = files::delete(&unfinished);
        }
        finished
    }

    fn spare_is_current(&self, spare: &Path, commit: &str) -> bool {
        let Some(record) = record_of(spare) else { return false };
        record.commit == commit
            && record.is_of_mount_at(spare).unwrap_or(false)
            && self.checkout_settings_digest().is_ok_and(|now| now == record.settings_digest)
    }

    /// Brings the unfinished spare to `commit`, and puts it in the pool. The caller holds the
    /// pool's lock.
    fn finish_spare(&self, commit: &str) -> Result<()> {
        let spare = self.unfinished_spare();
        let index = spare.join("index");
        if !self.spare_fits(&spare, commit)? {
            files::delete(&spare)?;
        }
        if let Some(record) = record_of(&spare)
            && !record.is_of_mount_at(&spare)?
        {
            distrust_files(&spare)?;
        }
        fs::create_dir_all(spare.join("tree"))?;
        self.write_files(self.spare_git(&spare), commit)?;
        self.spare_git(&spare).subcommand("clean -ffdxq").run()?;
        // Until the index is from a later second than a file, git reads that file at every status.
        sleep_past_second_of(&index)?;
        self.spare_git(&spare).subcommand("update-index -q --refresh --force-write-index").run()?;
        let record = self.checkout_record(commit, &spare, &index)?;
        store::write_cache(&spare.join(RECORD_FILE), &record)?;
        store::rename(&spare, &self.pool().join(random_hex()?))
    }

    /// A git command that treats a spare as the repository's checkout.
    fn spare_git(&self, spare: &Path) -> Git {
        let tree = spare.join("tree");
        self.git_at(&tree)
            .env("GIT_DIR", self.common_dir())
            .env("GIT_WORK_TREE", &tree)
            .env("GIT_INDEX_FILE", spare.join("index"))
            .with_config("core.fsmonitor=false")
            .without_hooks()
    }

    /// Makes a spare of a reaped worktree in the trash, if it was offered as one and the pool lacks
    /// one.
    pub(crate) fn recycle(&self, trashed: &Path) -> Result<()> {
        let Some(record) = record_of(trashed) else { return Ok(()) };
        let _lock = self.lock_pool()?;
        if !self.lacks_spares()? || !self.allows_spares() {
            return Ok(());
        }
        let spare = self.unfinished_spare();
        store::rename(trashed, &spare)?;
        let finished = self.finish_recycled_spare(record.written_at);
        let deleted = files::delete(&spare);
        finished.and(deleted)
    }

    fn finish_recycled_spare(&self, written_at: FileTime) -> Result<()> {
        let spare = self.unfinished_spare();
        delete_changed_files(&spare.join("tree"), written_at)?;
        let index = spare.join("index");
        // The next bead must not inherit flags that hide its changes.
        if IndexFlags::read(self.spare_git(&spare), &index, self.config.hash_bytes())?.hides_files()
        {
            return Ok(());
        }
        self.finish_spare(&self.base_tip(&self.base()?)?)
    }
}

impl Tree<'_> {
    /// Adds the index and the record to `folder`, whose `tree` this worktree has just been moved
    /// to, so that [`Repo::recycle`] can make a spare of it.
    pub(crate) fn offer_as_spare(&self, folder: &Path) -> Result<()> {
        let Some(record) = &self.marker.checkout else { return Ok(()) };
        move_index(&self.git_dir.join("index"), &folder.join("index"))?;
        store::write_cache(&folder.join(RECORD_FILE), record)
    }
}

fn record_of(spare: &Path) -> Option<CheckoutRecord> {
    store::read_cache(&spare.join(RECORD_FILE))
}

/// Has git write all of a spare's files again, which it does for each that no index vouches for.
/// A spare is not synced, so after a power cut any of them may be torn.
fn distrust_files(spare: &Path) -> Result<()> {
    store::remove(&spare.join("index"))
}

/// Sleeps until the second in which `file` was written is over.
fn sleep_past_second_of(file: &Path) -> Result<()> {
    // The filesystem's clock lags a little behind the system's.
    const MARGIN: Duration = Duration::from_millis(20);
    let written = fs::metadata(file)?.modified()?;
    let into_second =
        Duration::from_nanos(written.duration_since(UNIX_EPOCH)?.subsec_nanos().into());
    let wait = Duration::from_secs(1) - into_second + MARGIN;
    std::thread::sleep(wait.saturating_sub(written.elapsed().unwrap_or_default()));
    Ok(())
}

/// Whether a spare is exactly as git wrote it.
///
/// Nothing can be written, added, removed or given another mode without a later time of change, on
/// itself or on its folder. Comparing those times is quicker than `git status`, and stricter.
fn is_untouched(spare: &Path, written_at: FileTime) -> bool {
    let index = spare.join("index").metadata();
    let mut is_untouched = index.is_ok_and(|index| FileTime::changed(&index) == written_at);
    let walked = files::walk(&spare.join("tree"), |_, metadata| {
        if FileTime::changed(metadata) >= written_at {
            is_untouched = false;
        }
        Ok(if is_untouched { Descend::Enter } else { Descend::Skip })
    });
    walked.is_ok() && is_untouched
}

/// Deletes every file that has changed in any way since git wrote it, and every folder that is
/// empty then. The other folders get the mode of a new one.
fn delete_changed_files(top: &Path, written_at: FileTime) -> Result<()> {
    let folder_mode = mode_of_new_folder(&top.with_extension("mode"))?;
    files::delete(&top.join(".git"))?;
    let mut folders = Vec::new();
    files::walk(top, |path, metadata| {
        if metadata.is_dir() {
            if metadata.permissions().mode() != folder_mode {
                fs::set_permissions(path, Permissions::from_mode(folder_mode))?;
            }
            folders.push(path.to_owned());
        } else if FileTime::changed(metadata) >= written_at {
            fs::remove_file(path)?;
        }
        Ok(Descend::Enter)
    })?;
    // The first folder is `top`, which stays. Removing a folder fails unless it is empty.
    for folder in folders.iter().skip(1).rev() {
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

/// The mode depends on the umask and on the parent folder, so it is found by making a folder.
fn mode_of_new_folder(path: &Path) -> Result<u32> {
    fs::create_dir(path)?;
    let mode = fs::metadata(path)?.permissions().mode();
    fs::remove_dir(path)?;
    Ok(mode)
}
