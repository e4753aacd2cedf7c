//! Spare checkouts, which `add` takes instead of writing every file.
//!
//! A spare is a folder with `tree`, `index` and `spare.json`. git does not know of it, so it shows
//! in no list of worktrees. It appears and is taken by rename.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use grid_model::text;
use grid_station::Place;
use grid_sys::{Lock, random_hex, store};
use serde::{Deserialize, Serialize};

use crate::call::Git;
use crate::index::IndexFlags;
use crate::tree::{Origin, Tree};
use crate::{Repo, files};

/// The settings that decide which bytes and modes a checkout gets.
const SHAPING: [&str; 9] = [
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

#[derive(Default, Serialize, Deserialize)]
struct Wanted {
    count: usize,
}

impl grid_model::Versioned for Wanted {
    const VERSION: u64 = 1;
}

impl Repo<'_> {
    /// The substations of one repository share it.
    fn pool(&self) -> PathBuf {
        self.substation.worktrees.join(".spares").join(self.substation.repository_key())
    }

    fn wanted_file(&self) -> PathBuf {
        self.state().join("spares.json")
    }

    /// With these, a worktree's files or index depend on more than its commit.
    fn suits_spares(&self) -> bool {
        !["core.sparsecheckout", "core.splitindex", "core.ignorestat"]
            .iter()
            .any(|key| self.config.is_on(key))
    }

    pub(super) fn recipe(&self) -> Result<String> {
        let settings: Vec<Vec<_>> =
            SHAPING.iter().map(|prefix| self.config.under(prefix).collect()).collect();
        let attributes = self.common().join("info/attributes");
        let attributes = store::found(fs::read(&attributes), &attributes)?;
        Ok(text::digest(
            format!("{settings:?}{attributes:?}{:?}", self.station.env.get("GIT_LFS_SKIP_SMUDGE"))
                .as_bytes(),
        )?)
    }

    /// Whether the files that a spare shares with `commit` are as a checkout of it would write them.
    fn can_serve(&self, spare: &Path, commit: &str) -> Result<bool> {
        let Some(origin) = store::read_cache::<Origin>(&spare.join("spare.json")) else {
            return Ok(false);
        };
        if origin.recipe != self.recipe()? || !spare.join("tree").is_dir() {
            return Ok(false);
        }
        let compare = || {
            self.git()
                .subcommand("diff-tree -r --quiet")
                .args([&origin.commit, commit, "--", ":(glob)**/.gitattributes"])
                .output()
        };
        Ok(origin.commit == commit || compare()?.status.success())
    }

    /// Takes a spare out of the pool for this bead, if there is one that can serve.
    pub(super) fn take_spare(&self, place: &Place, commit: &str) -> Result<Option<Taken>> {
        let folder = self.taken_for(place);
        for name in store::names(&self.pool())?.iter().filter(|_| self.suits_spares()) {
            let spare = self.pool().join(name);
            if self.can_serve(&spare, commit)? && fs::rename(&spare, &folder).is_ok() {
                let origin: Origin = store::read(&folder.join("spare.json"))?
                    .context("a spare has lost its description")?;
                let is_untouched = is_untouched(&folder, origin.written_at);
                if !is_untouched {
                    scrub(&folder.join("tree"), origin.written_at)?;
                }
                return Ok(Some(Taken {
                    folder,
                    is_exact: is_untouched && origin.commit == commit,
                }));
            }
        }
        Ok(None)
    }

    /// Where a spare lies while it is being handed over.
    pub(crate) fn taken_for(&self, place: &Place) -> PathBuf {
        self.pool().join(format!(".for-{}", place.bead))
    }

    fn spare_git(&self, spare: &Path) -> Git {
        let tree = spare.join("tree");
        let git = self.git_at(&tree).env("GIT_DIR", self.common()).env("GIT_WORK_TREE", &tree);
        git.env("GIT_INDEX_FILE", spare.join("index"))
            .with_config("core.fsmonitor=false")
            .without_hooks()
    }

    /// Brings `.making` to `commit` and puts it in the pool. The caller holds the pool's lock.
    fn finish_spare(&self, commit: &str) -> Result<()> {
        let making = self.pool().join(".making");
        if !self.can_serve(&making, commit)? {
            files::delete(&making)?;
        }
        fs::create_dir_all(making.join("tree"))?;
        let git = self.spare_git(&making);
        self.write_files(git.clone(), commit)?;
        git.clone().subcommand("clean -ffdxq").run()?;
        // Until the index is a second newer than a file, git reads that file again at each look.
        let written = fs::metadata(making.join("index"))?.modified()?;
        let past = written.duration_since(std::time::UNIX_EPOCH)?.subsec_nanos();
        let until_next = Duration::from_millis(1020) - Duration::from_nanos(past.into());
        std::thread::sleep(until_next.saturating_sub(written.elapsed().unwrap_or_default()));
        git.subcommand("update-index -q --refresh --force-write-index").run()?;
        store::write_cache(
            &making.join("spare.json"),
            &self.origin(commit, &making.join("index"))?,
        )?;
        store::rename(&making, &self.pool().join(random_hex()?))
    }

    fn lock_pool(&self) -> Result<Lock> {
        let lock = Lock::take(&self.wanted_file().with_extension("lock"))?;
        files::delete(&self.pool().join(".making"))?;
        Ok(lock)
    }

    /// Makes the pool hold `count` spares at the base's tip, and gives how many it holds.
    pub fn warm(&self, count: usize) -> Result<usize> {
        let count = if self.suits_spares() { count } else { 0 };
        let _lock = self.lock_pool()?;
        store::write(&self.wanted_file(), &Wanted { count })?;
        let (pool, making) = (self.pool(), self.pool().join(".making"));
        let mut old = store::names(&pool)?;
        for name in old.split_off(count.min(old.len())) {
            if fs::rename(pool.join(name), &making).is_ok() {
                files::delete(&making)?;
            }
        }
        if count > 0 {
            let tip = self.base_tip(&self.fetch(Duration::ZERO)?)?;
            self.settle_in()?;
            for _ in 0..count {
                let spare = old.pop().map(|name| pool.join(name));
                let origin = spare
                    .as_ref()
                    .and_then(|spare| store::read_cache::<Origin>(&spare.join("spare.json")));
                if origin.is_some_and(|origin| {
                    origin.commit == tip && self.recipe().is_ok_and(|now| now == origin.recipe)
                }) {
                    continue;
                }
                // One that `add` has taken meanwhile is simply made anew.
                spare.and_then(|spare| fs::rename(spare, &making).ok());
                self.finish_spare(&tip).inspect_err(|_| drop(files::delete(&making)))?;
            }
        }
        Ok(store::names(&pool)?.len())
    }

    pub(crate) fn lacks_spares(&self) -> Result<bool> {
        let wanted: Wanted = store::read(&self.wanted_file())?.unwrap_or_default();
        Ok(wanted.count > 0 && store::names(&self.pool())?.len() < wanted.count)
    }

    /// Makes a spare of a reaped worktree in the trash, if one is wanted.
    pub(crate) fn recycle(&self, reaped: &Path) -> Result<()> {
        let Some(origin) = store::read_cache::<Origin>(&reaped.join("spare.json")) else {
            return Ok(());
        };
        let _lock = self.lock_pool()?;
        if !self.lacks_spares()? || !self.suits_spares() {
            return Ok(());
        }
        let making = self.pool().join(".making");
        store::rename(reaped, &making)?;
        let recycle = || {
            scrub(&making.join("tree"), origin.written_at)?;
            if IndexFlags::of(self.spare_git(&making), &making.join("index"), self.hash_bytes())?
                .has_flags()
            {
                return Ok(());
            }
            self.finish_spare(&self.base_tip(&self.base()?)?)
        };
        recycle().and(files::delete(&making))
    }
}

/// A spare that is on its way to a bead.
pub(super) struct Taken {
    folder: PathBuf,
    /// Whether it is, file for file, a checkout of the commit that is wanted.
    pub(super) is_exact: bool,
}

impl Taken {
    /// Moves its files into a worktree that has none yet.
    pub(super) fn hand_over(&self, place: &Place, admin: &Path) -> Result<()> {
        let tree = self.folder.join("tree");
        fs::set_permissions(&tree, fs::metadata(&place.path)?.permissions())?;
        store::rename(&place.path.join(".git"), &tree.join(".git"))?;
        store::rename(&tree, &place.path)?;
        move_index(&self.folder.join("index"), &admin.join("index"))?;
        files::delete(&self.folder)
    }
}

/// Nothing can be written, added, removed or given another mode without a later time of change, on
/// itself or on its folder. That is quicker to see than git's own look, and stricter.
fn is_untouched(spare: &Path, written_at: (i64, i64)) -> bool {
    let mut is_old =
        spare.join("index").metadata().is_ok_and(|index| files::changed_at(&index) == written_at);
    let walked = files::walk(&spare.join("tree"), |_, about| {
        is_old &= files::changed_at(about) < written_at;
        Ok(is_old)
    });
    walked.is_ok() && is_old
}

impl Tree<'_> {
    /// Puts beside a worktree that is going to the trash what it needs to become a spare.
    pub(crate) fn offer_as_spare(&self, folder: &Path) -> Result<()> {
        let Some(origin) = &self.marker.origin else { return Ok(()) };
        move_index(&self.admin.join("index"), &folder.join("index"))?;
        store::write_cache(&folder.join("spare.json"), origin)
    }
}

/// The worktrees folder and git's own may be on two filesystems. An index's time must not grow.
fn move_index(from: &Path, to: &Path) -> Result<()> {
    if fs::rename(from, to).is_err() && store::found(fs::copy(from, to), from)?.is_some() {
        fs::File::open(to)?.set_modified(fs::metadata(from)?.modified()?)?;
    }
    Ok(())
}

/// Deletes all that has changed in any way since git wrote it, and gives folders their first mode.
fn scrub(top: &Path, written_at: (i64, i64)) -> Result<()> {
    let probe = top.with_extension("mode");
    fs::create_dir(&probe)?;
    let mode = fs::metadata(&probe)?.permissions().mode();
    fs::remove_dir(&probe)?;
    files::delete(&top.join(".git"))?;
    let mut folders = Vec::new();
    files::walk(top, |path, about| {
        if about.is_dir() {
            if about.permissions().mode() != mode {
                fs::set_permissions(path, Permissions::from_mode(mode))?;
            }
            folders.push(path.to_owned());
        } else if files::changed_at(about) >= written_at {
            fs::remove_file(path)?;
        }
        Ok(true)
    })?;
    // Only the empty ones go.
    folders.iter().skip(1).rev().for_each(|folder| drop(fs::remove_dir(folder)));
    Ok(())
}
