//! Mending what a power cut has left torn in the parts of a repository that all worktrees share.
//!
//! One empty ref makes every `git fetch` fail, the user's too. Only grid's own refs and
//! registrations are touched. Empty objects go whoever wrote them: each holds nothing, and would
//! keep git from ever writing that object again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::settings::UPSTREAM;
use grid_model::{BranchPrefix, Versioned};
use grid_sys::{Lock, MountId, store};
use serde::{Deserialize, Serialize};

use crate::call::Git;
use crate::files::{self, Descend};
use crate::marker::{MARKER_FILE, Marker};
use crate::registration;
use crate::repo::{Repo, branch_ref};
use crate::stale_locks::GitLocks;

const SUBMODULE_MODE: &str = "160000";

/// The mount in which the repository was last looked through.
#[derive(Serialize, Deserialize)]
struct LastMended {
    mount: MountId,
}

impl Versioned for LastMended {
    const VERSION: u64 = 1;
}

/// A registration that has grid's marker.
struct OwnWorktree {
    top: PathBuf,
    git_dir: PathBuf,
    marker: Marker,
}

impl Repo<'_> {
    /// Mends the repository once each time that its filesystem is mounted, if grid has been at work
    /// in it.
    pub(crate) fn mend_once(&self) -> Result<()> {
        let file = self.state_dir().join("mended.json");
        let mount = MountId::of(self.common_dir())?;
        let is_done = || store::read_cache::<LastMended>(&file).is_some_and(|it| it.mount == mount);
        if is_done() || !self.state_dir().exists() {
            return Ok(());
        }
        let lock = self.lock()?;
        // The tool that held the lock may have done it.
        if is_done() {
            return Ok(());
        }
        self.mend(&lock)?;
        store::write_cache(&file, &LastMended { mount })
    }

    /// Mends all that is torn, and says whether there was anything.
    pub(crate) fn mend(&self, _lock: &Lock) -> Result<bool> {
        let mut mended = registration::delete_incomplete(self.repository())?;
        mended += self.delete_unreadable_registrations()?;
        let empty_objects = self.delete_empty_objects()?;
        mended += empty_objects;
        let worktrees = self.own_worktrees()?;
        for name in self.own_loose_refs()? {
            if self.mend_ref(&name, &worktrees, empty_objects > 0)? {
                mended += 1;
            }
        }
        for OwnWorktree { top, git_dir, marker } in &worktrees {
            if is_blank(&git_dir.join("HEAD")) {
                self.mend_head(git_dir, marker)?;
                mended += 1;
            }
            if is_blank(&git_dir.join("index")) || empty_objects > 0 {
                // One worktree must not hold up the others. Its own next step tries again.
                let _ = self.mend_index(top, git_dir);
            }
            if empty_objects > 0 {
                self.forget_lost_commits(top, "HEAD")?;
            }
        }
        Ok(mended > 0)
    }

    /// Deletes grid's registrations that name no worktree, because they were cut off while they
    /// were being made or deleted.
    fn delete_unreadable_registrations(&self) -> Result<usize> {
        let folder = registration::folder(self.repository());
        let mut deleted = 0;
        for name in store::names(&folder)? {
            let git_dir = folder.join(&name);
            let link = git_dir.join("gitdir");
            // The link is on the disk before the marker is written, and is deleted first.
            let names_no_worktree = !store::exists(&link)?
                || (is_blank(&link) && !store::exists(&git_dir.join(MARKER_FILE))?);
            if names_no_worktree && self.is_own_registration(&name, &git_dir)? {
                registration::delete(&git_dir)?;
                deleted += 1;
            }
        }
        Ok(deleted)
    }

    /// Whether a registration is locked as being made, or is named after a bead and has no lock of
    /// anybody else's.
    fn is_own_registration(&self, name: &str, git_dir: &Path) -> Result<bool> {
        if registration::is_being_made(git_dir) {
            return Ok(true);
        }
        let lock = git_dir.join("locked");
        let mut substations = self.station.substation_names();
        substations.push(self.substation.name.clone());
        let is_of_bead = substations.iter().any(|one| name.starts_with(&format!("{one}-")));
        Ok(is_of_bead && (is_blank(&lock) || !store::exists(&lock)?))
    }

    /// git gives an object its name only once it is written, so an empty one is never in use.
    fn delete_empty_objects(&self) -> Result<usize> {
        let objects = self.common_dir().join("objects");
        let is_hex = |name: &String| name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut deleted = 0;
        for prefix in store::names(&objects)?.into_iter().filter(is_hex) {
            let folder = objects.join(prefix);
            for rest in store::names(&folder)?.into_iter().filter(is_hex) {
                let object = folder.join(rest);
                if object.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
                    store::remove(&object)?;
                    deleted += 1;
                }
            }
        }
        Ok(deleted)
    }

    fn own_worktrees(&self) -> Result<Vec<OwnWorktree>> {
        let folder = registration::folder(self.repository());
        let mut found = Vec::new();
        for name in store::names(&folder)? {
            let git_dir = folder.join(name);
            if let Some(marker) = store::read_cache(&git_dir.join(MARKER_FILE))
                && let Some(top) = registration::worktree_path(&git_dir)?
                && top.is_dir()
            {
                found.push(OwnWorktree { top, git_dir, marker });
            }
        }
        Ok(found)
    }

    /// The files of the refs that grid writes, and their lock files, by their names.
    fn own_loose_refs(&self) -> Result<Vec<String>> {
        let own = self.own_branches();
        let mut folders = vec!["refs/grid".to_owned(), format!("refs/remotes/{UPSTREAM}")];
        let mut names = Vec::new();
        for prefix in own.prefixes() {
            names.extend(self.files_below(&branch_ref(prefix.as_str()))?);
        }
        names.retain(|name| {
            own.contains(name.trim_start_matches("refs/heads/").trim_end_matches(".lock"))
        });
        if let Ok(remote) = self.remote() {
            let tracking = format!("refs/remotes/{remote}/");
            folders.extend(own.prefixes().iter().map(|prefix| format!("{tracking}{prefix}")));
            // Finding the base may need the network, so it is found only when it could matter.
            let mut others = self.files_below(&tracking)?;
            others.retain(|name| name.ends_with(".lock") || self.has_blank_ref(name));
            if !others.is_empty()
                && let Ok(base) = self.base_within(Duration::MAX)
            {
                others.retain(|name| name.trim_end_matches(".lock") == base.tracking_ref());
                names.extend(others);
            }
        }
        for folder in folders {
            names.extend(self.files_below(&folder)?);
        }
        // A ref cannot be mended while its lock is there.
        names.sort_by_key(|name| !name.ends_with(".lock"));
        Ok(names)
    }

    fn files_below(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        files::walk(&self.common_dir().join(folder), |path, metadata| {
            if metadata.is_file() {
                names.push(path.strip_prefix(self.common_dir())?.to_string_lossy().into_owned());
            }
            Ok(Descend::Enter)
        })?;
        Ok(names)
    }

    pub(super) fn has_blank_ref(&self, name: &str) -> bool {
        is_blank(&self.common_dir().join(name))
    }

    /// Mends one ref if it is torn, and says whether it was.
    fn mend_ref(
        &self,
        name: &str,
        worktrees: &[OwnWorktree],
        were_objects_lost: bool,
    ) -> Result<bool> {
        let file = self.common_dir().join(name);
        if name.ends_with(".lock") {
            GitLocks::of(self.repository()).remove_if_stale(&file)?;
            return Ok(false);
        }
        let is_blank = is_blank(&file);
        if !is_blank && (!were_objects_lost || self.has_all_files_of(name)?) {
            return Ok(false);
        }
        if let Some(commit) = self.last_whole_commit(name, worktrees)? {
            replace_ref(&file, &commit)?;
        } else if is_blank || self.commit_of(name)?.is_none() {
            store::remove(&file)?;
        } else {
            return Ok(false);
        }
        self.forget_lost_commits(self.root(), name)?;
        self.forget_fetch()?;
        Ok(true)
    }

    /// The latest commit that a ref has been at, of those that the cut has left whole. A branch
    /// whose log is lost too goes back to where its worktree began.
    fn last_whole_commit(&self, name: &str, worktrees: &[OwnWorktree]) -> Result<Option<String>> {
        let mut oldest_first = Vec::new();
        for OwnWorktree { marker, .. } in worktrees {
            if name == branch_of(marker) {
                oldest_first.push(marker.base_sha.clone());
                oldest_first.extend(marker.checkout.as_ref().map(|it| it.commit.clone()));
            }
        }
        let log = self.reflog(self.common_dir(), name)?;
        oldest_first.extend(log.into_iter().map(|entry| entry.commit));
        for commit in oldest_first.into_iter().rev() {
            // The log's last line may be cut short.
            let is_id = commit.len() == 2 * self.config.hash_bytes()
                && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
            if is_id && self.has_all_files_of(&commit)? {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    fn has_all_files_of(&self, commit: &str) -> Result<bool> {
        self.plain_git()
            .subcommand("rev-list --objects --no-walk --quiet --missing=allow-promisor")
            .args([commit, "--"])
            .succeeds()
    }

    /// Takes the commits that are gone out of a ref's log, where `git fsck` would report them.
    fn forget_lost_commits(&self, top: &Path, name: &str) -> Result<()> {
        // The ref may have no log, so the exit status is ignored.
        self.git_at(top)
            .without_hooks()
            .subcommand("reflog expire --stale-fix --expire=never --expire-unreachable=never")
            .arg(name)
            .output()?;
        Ok(())
    }

    /// Puts a worktree back on its bead's branch. Its index and its files stay as they are.
    fn mend_head(&self, git_dir: &Path, marker: &Marker) -> Result<()> {
        let branch = branch_of(marker);
        let has_branch = self.commit_of(&branch)?.is_some();
        let head = if has_branch { format!("ref: {branch}") } else { marker.base_sha.clone() };
        replace_ref(&git_dir.join("HEAD"), &head)
    }

    /// Makes a worktree's index anew from `HEAD`, if git cannot read it or what is staged in it.
    /// The files stay as they are.
    pub(super) fn mend_index(&self, top: &Path, git_dir: &Path) -> Result<()> {
        let git = self.strict_git(top).without_hooks();
        let index = git_dir.join("index");
        if !is_blank(&index) && self.has_all_staged_files(git.clone())? {
            return Ok(());
        }
        let draft = git_dir.join("index.mended");
        store::remove(&draft)?;
        // Unlike `read-tree`, this knows which files a sparse checkout leaves out.
        git.env("GIT_INDEX_FILE", &draft).subcommand("reset -q HEAD -- .").run()?;
        store::rename(&draft, &index)?;
        store::sync(git_dir)
    }

    fn has_all_staged_files(&self, git: Git) -> Result<bool> {
        let diff =
            git.clone().subcommand("diff-index --cached --diff-filter=AMT HEAD --").output()?;
        if !diff.status.success() {
            // A branch that has no commit yet is no fault of the index.
            return git.subcommand("ls-files --stage").succeeds();
        }
        let mut ids = BTreeSet::new();
        // A row starts with the old and the new mode, and the old and the new id.
        for row in diff.text().lines() {
            if let [_, mode, _, id, ..] = row.split(' ').collect::<Vec<_>>()[..]
                && mode != SUBMODULE_MODE
            {
                ids.insert(OsString::from(id));
            }
        }
        let wanted = ids.len();
        Ok(self.object_ids(ids)?.len() == wanted)
    }
}

/// The full name of the branch of a marker's bead.
fn branch_of(marker: &Marker) -> String {
    match &marker.branch {
        Some(branch) => branch_ref(branch),
        None => branch_ref(&format!("{}{}", BranchPrefix::default(), marker.bead)),
    }
}

/// git refuses to move a ref that it cannot read, and deleting the ref first could lose it.
fn replace_ref(file: &Path, value: &str) -> Result<()> {
    let permissions = fs::metadata(file)?.permissions();
    store::write_bytes(file, format!("{value}\n").as_bytes())?;
    Ok(fs::set_permissions(file, permissions)?)
}

/// Whether a file is there and has lost its content: it is empty, or starts with zeros. None of
/// git's refs, links and indexes does.
pub(super) fn is_blank(file: &Path) -> bool {
    let mut first = [0];
    let read = fs::File::open(file).and_then(|mut open| open.read(&mut first));
    read.is_ok() && first == [0]
}
