//! Spare checkouts, which `add` takes instead of writing every file.
//!
//! A spare is a folder in the [pool](super::pool), with the files in `tree`, their `index`, and a
//! [`CheckoutRecord`]. git does not know of a spare, so it shows in no list of worktrees. A spare
//! enters and leaves the pool by a rename.
//!
//! A reaped worktree can become a spare. Nothing of its bead reaches the next one: every file that
//! has changed in any way since git wrote it is deleted, and git then makes the rest what the new
//! commit has.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use grid_model::{Code, text};
use grid_station::Place;
use grid_sys::store;

use crate::call::Git;
use crate::files::{self, Descend, FileTime};
use crate::index::move_index;
use crate::marker::CheckoutRecord;
use crate::repo::Repo;
use crate::status::{EntryKind, Status};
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

/// A spare that holds only files which git has written.
pub(super) struct UsableSpare {
    folder: PathBuf,
    /// The commit for which git wrote those files.
    commit: String,
    /// Whether the spare is, file for file, a checkout of the commit that is wanted.
    pub(super) is_exact: bool,
}

impl UsableSpare {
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

impl Repo<'_> {
    /// Where a spare lies on its way between the pool and the bead's worktree. Only the holder of the
    /// bead's step lock uses this.
    pub(crate) fn spare_in_transit(&self, place: &Place) -> PathBuf {
        self.pool().join(format!(".for-{}", place.bead))
    }

    /// A digest of all that shapes a checkout, apart from its commit.
    pub(super) fn checkout_settings_digest(&self) -> Result<String> {
        let settings: Vec<Vec<_>> =
            CHECKOUT_SETTINGS.iter().map(|prefix| self.config.under(prefix).collect()).collect();
        let own_file = self.common_dir().join("info/attributes");
        // git goes on without the user's file if it cannot read that.
        let attributes = [
            store::found(fs::read(&own_file), &own_file)?,
            fs::read(self.users_attributes_file()).ok(),
        ];
        let skip_smudge = self.station.env.get("GIT_LFS_SKIP_SMUDGE");
        Ok(text::digest(format!("{settings:?}{attributes:?}{skip_smudge:?}").as_bytes())?)
    }

    /// Where git looks for the attributes that hold in all of the user's repositories.
    fn users_attributes_file(&self) -> PathBuf {
        let env = &self.station.env;
        let home = Path::new(env.get("HOME").unwrap_or_default());
        match (self.config.get("core.attributesfile"), env.get("XDG_CONFIG_HOME")) {
            (Some(file), _) => home.join(file.strip_prefix("~/").unwrap_or(file)),
            (None, Some(folder)) => Path::new(folder).join("git/attributes"),
            (None, None) => home.join(".config/git/attributes"),
        }
    }

    /// Takes a spare out of the pool for this bead, if there is one that fits `commit`.
    pub(super) fn take_spare(&self, place: &Place, commit: &str) -> Result<Option<UsableSpare>> {
        if !self.allows_spares() {
            return Ok(None);
        }
        let folder = self.spare_in_transit(place);
        for name in store::names(&self.pool())? {
            // The rename fails if another tool has taken the spare first.
            if fs::rename(self.pool().join(name), &folder).is_err() {
                continue;
            }
            match self.make_spare_usable(&folder, commit) {
                Some(spare) => return Ok(Some(spare)),
                None => self.move_to_trash(&folder)?,
            }
        }
        Ok(None)
    }

    /// Deletes from a spare all that a checkout of `commit` cannot build on. Gives nothing for a spare
    /// that does not fit or cannot be cleaned, since a new checkout will always do.
    pub(super) fn make_spare_usable(&self, folder: &Path, commit: &str) -> Option<UsableSpare> {
        let record = record_of(folder)?;
        if !folder.join("tree").is_dir() || !self.writes_files_alike(&record, commit).ok()? {
            return None;
        }
        if !record.is_of_mount_at(folder).ok()? {
            // A spare is not synced, so after a power cut any file may be torn. git writes each one
            // again that no index vouches for.
            store::remove(&folder.join("index")).ok()?;
        }
        let is_untouched = is_untouched(folder, record.written_at);
        if !is_untouched {
            delete_changed_files(&folder.join("tree"), record.written_at).ok()?;
        }
        Some(UsableSpare {
            folder: folder.into(),
            is_exact: is_untouched && record.commit == commit,
            commit: record.commit,
        })
    }

    /// Makes the files of a usable spare, which `git` has for its checkout, those of `commit`.
    pub(super) fn update_spare(&self, git: Git, spare: &UsableSpare, commit: &str) -> Result<()> {
        // A bead can change an entry of the index and leave its file alone, as `git add --renormalize`
        // does. So the index first goes back to the commit that the files are from.
        git.clone()
            .subcommand("read-tree --reset")
            .arg(&spare.commit)
            .or_fail(Code::CheckoutFailed)?;
        self.write_files(git.clone(), commit)?;
        git.subcommand("clean -ffdxq").run()
    }

    /// Whether the files that a checkout shares with `commit` are as a checkout of `commit` would
    /// write them.
    fn writes_files_alike(&self, record: &CheckoutRecord, commit: &str) -> Result<bool> {
        if record.settings_digest != self.checkout_settings_digest()? {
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
}

impl Tree<'_> {
    /// Whether the files of this worktree could serve another bead.
    pub(crate) fn can_become_spare(&self, status: &Status) -> bool {
        // The next bead must not inherit flags that hide its changes, or that keep git from writing
        // a file. Half of a split index would stay behind in the git directory.
        let flags = &status.index_flags;
        let is_index_whole = store::names(&self.git_dir)
            .is_ok_and(|names| !names.iter().any(|name| name.starts_with("sharedindex.")));
        self.marker.checkout.is_some() && !flags.hides_files() && !flags.is_sparse && is_index_whole
    }

    /// Puts `folder` into the pool, to whose `tree` this worktree has just been moved. What git does
    /// not track goes to the trash now, since it may be large or secret.
    pub(crate) fn become_spare(&self, folder: &Path, status: &Status) -> Result<()> {
        let record =
            self.marker.checkout.as_ref().context("grid did not check this worktree out")?;
        let mut untracked: Vec<&PathBuf> = status.ignored_folders.iter().collect();
        for kind in [EntryKind::Ignored, EntryKind::Untracked, EntryKind::Nested] {
            untracked.extend(status.entries_of(kind).map(|entry| &entry.path));
        }
        for path in untracked {
            self.repo.move_to_trash(&folder.join("tree").join(path))?;
        }
        replace_top_folder(&folder.join("tree"))?;
        move_index(&self.git_dir.join("index"), &folder.join("index"))?;
        write_record(folder, record)?;
        self.repo.add_to_pool(folder)
    }
}

/// Moves all that `top` holds into a new folder of that name. A container that was left running may
/// have the old folder mounted, and would go on writing into the next bead's worktree.
fn replace_top_folder(top: &Path) -> Result<()> {
    let old = top.with_extension("old");
    fs::rename(top, &old)?;
    fs::create_dir(top)?;
    for entry in fs::read_dir(&old)? {
        let entry = entry?;
        fs::rename(entry.path(), top.join(entry.file_name()))?;
    }
    Ok(fs::remove_dir(old)?)
}

pub(super) fn record_of(spare: &Path) -> Option<CheckoutRecord> {
    store::read_cache(&spare.join(RECORD_FILE))
}

pub(super) fn write_record(spare: &Path, record: &CheckoutRecord) -> Result<()> {
    store::write_cache(&spare.join(RECORD_FILE), record)
}

/// Whether a spare is exactly as git wrote it.
///
/// Nothing can be written, added, removed or given another mode without a later time of change, on
/// itself or on its folder. Comparing those times is quicker than `git status`, and stricter.
pub(super) fn is_untouched(spare: &Path, written_at: FileTime) -> bool {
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
    let device = fs::metadata(top)?.dev();
    let mut folders = Vec::new();
    files::walk(top, |path, metadata| {
        ensure!(metadata.dev() == device, "something is mounted at {}", path.display());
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
