//! Bringing home the work in a private git directory that no process uses any more.
//!
//! The directory is deleted last, and each step can be done twice, so a kill loses nothing.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};
use grid_sys::{random_hex, store};
use jiff::Timestamp;

use super::copy::{RepositoryStart, Start};
use super::index::import_index;
use super::objects::{import_large_files, import_objects};
use super::operation::bring_operation_home;
use super::refs::{Kept, Refs};
use super::{CAME_HOME, GitDirs, RUNS, RealGit, SHARED, disarm_repositories};
use crate::call::Git;
use crate::files::{self, Descend, FileTime};
use crate::index::IndexFlags;
use crate::power::sync_folders_of;
use crate::reap::git_dirs_in;
use crate::reflog::{ReflogEntry, read_reflog};
use crate::repo::branch_ref;

/// How the reflog names a move to a commit that may have been made anywhere.
const MOVED: &str = "reset: home from the sandbox";

impl RealGit {
    /// The caller holds the turn.
    pub(super) fn bring_home(&self) -> Result<()> {
        let private = self.folder().join(SHARED);
        if !private.exists() {
            return Ok(());
        }
        keep_only_plain_files(&private)?;
        let start: Option<Start> = store::read_cache(&self.start_folder().join("start.json"));
        let brought = match start {
            Some(start) => self.bring_each_home(&private, &start),
            None => Err(Code::GitFailed.error("a power cut has torn it").into()),
        };
        disarm_repositories(&self.git, &self.top, &self.git_dir, self.config.hash_bytes())?;
        if let Err(error) = brought {
            bail!(self.set_aside(&private, error)?);
        }
        self.set_new_submodules_aside(&private)?;
        store::write_private(&self.folder().join(CAME_HOME), b"")?;
        // A directory that is half deleted must not come home again.
        let trash = self.folder().join(RUNS).join(random_hex()?);
        store::rename(&private, &trash)?;
        let _ = files::delete(&trash);
        Ok(())
    }

    /// What git refuses once, it will refuse again. Any other failure is worth another try.
    fn set_aside(&self, private: &Path, error: anyhow::Error) -> Result<Problem> {
        let problem = Problem::of(&error);
        if problem.code != Code::GitFailed {
            return Err(error);
        }
        let aside = self.move_aside(private)?;
        Ok(Code::GitFailed.error(format!(
            "the commits that were made in the sandbox cannot come home: {}. The worktree has its \
             files, and their git directory is now {}",
            problem.message,
            aside.display()
        )))
    }

    fn move_aside(&self, git_dir: &Path) -> Result<PathBuf> {
        let name = self.git_dir.file_name().unwrap_or_default().to_string_lossy();
        let aside = self.common.join(format!("grid/set-aside/{name}-{}", &random_hex()?[..6]));
        store::rename(git_dir, &aside)?;
        Ok(aside)
    }

    /// A submodule that was cloned inside has the agent's configuration, and may have its commits.
    fn set_new_submodules_aside(&self, private: &Path) -> Result<()> {
        for git_dir in git_dirs_in(&self.in_private(private, &self.git_dir))? {
            if git_dir.exists() && !self.common.join(git_dir.strip_prefix(private)?).exists() {
                self.move_aside(&git_dir)?;
            }
        }
        Ok(())
    }

    fn bring_each_home(&self, private: &Path, start: &Start) -> Result<()> {
        for (dirs, start) in self.repositories()?.iter().zip(&start.repositories) {
            let began = FileTime::just_before(Timestamp::now());
            let git = self.git_in(dirs);
            let common = self.in_private(private, &dirs.common);
            let own = self.in_private(private, &dirs.own);
            let new_commits = import_objects(&git, &common)?;
            import_large_files(&common, &self.config.lfs_store(&dirs.common))?;
            let refs = Refs::read(&common, &own)?;
            let mut log = read_reflog(&own.join("logs/HEAD"))?;
            if dirs.own == self.git_dir {
                log.extend(self.keep_other_refs(private, &refs, &new_commits)?);
            }
            let mut unlogged = new_commits;
            log.retain(|entry| unlogged.remove(&entry.commit));
            let has_moved = self.move_refs(dirs, start, &refs, &log)?;
            self.bring_index_home(dirs, start, &own, has_moved)?;
            bring_operation_home(&own, &dirs.own, &self.branch)?;
            sync_folders_of(&dirs.common, began)?;
        }
        Ok(())
    }

    /// Returns their commits, for the reflog. That keeps them from `git gc`, and a reap saves them.
    fn keep_other_refs(
        &self,
        private: &Path,
        refs: &Refs,
        new_commits: &HashSet<String>,
    ) -> Result<Vec<ReflogEntry>> {
        let before = Kept::read(&self.git_dir)?;
        let kept = before.updated(private, refs, &self.branch, |id| new_commits.contains(id))?;
        if kept != before {
            store::write(&Kept::path(&self.git_dir), &kept)?;
        }
        let commits = kept.refs.into_values().chain(kept.stash.into_iter().map(|it| it.commit));
        Ok(commits.map(|commit| ReflogEntry { commit, cause: MOVED.into() }).collect())
    }

    /// Moves the bead's branch and `HEAD`, and no other ref. Returns whether `HEAD` has moved.
    fn move_refs(
        &self,
        dirs: &GitDirs,
        start: &RepositoryStart,
        refs: &Refs,
        log: &[ReflogEntry],
    ) -> Result<bool> {
        let git = self.git_in(dirs).with_config("core.logAllRefUpdates=true");
        let update = |name: &str, commit: &str, cause: &str| {
            let update = git.clone().subcommand("update-ref --no-deref -m");
            update.args([text::head(cause, 200), name, &format!("{commit}^{{commit}}")]).run()
        };
        let is_main = dirs.own == self.git_dir;
        let tip = refs.branch_tip(&self.branch).filter(|id| is_main && is_id(id));
        if let Some(tip) = tip.as_ref().filter(|tip| start.branch_tip.as_ref() != Some(tip)) {
            // What a person has committed outside meanwhile stays in the files, and in the reflog.
            update(&branch_ref(&self.branch), tip, MOVED)?;
        }
        let commit = refs.commit().filter(|id| is_id(id));
        let Some(commit) = commit else { return Ok(false) };
        let has_moved = start.commit.as_ref() != Some(&commit);
        if !has_moved && log.is_empty() && refs.head == start.head {
            return Ok(false);
        }
        for entry in log {
            update(
                "HEAD",
                &entry.commit,
                if entry.cause.is_empty() { MOVED } else { &entry.cause },
            )?;
        }
        if is_main && refs.is_on(&self.branch) {
            git.subcommand("symbolic-ref HEAD").arg(branch_ref(&self.branch)).run()?;
        } else {
            update("HEAD", &commit, MOVED)?;
        }
        store::sync_all([dirs.own.join("HEAD"), dirs.own.clone()])?;
        Ok(has_moved)
    }

    fn bring_index_home(
        &self,
        dirs: &GitDirs,
        start: &RepositoryStart,
        private: &Path,
        has_head_moved: bool,
    ) -> Result<()> {
        let git = self.git_in(dirs);
        match import_index(&git, &start.index, &private.join("index")) {
            Ok(false) => return Ok(()),
            Ok(true) => {}
            Err(error) if !matches!(Problem::of(&error).code, Code::GitFailed | Code::Io) => {
                return Err(error);
            }
            // The files hold the work, so an index that cannot be used is made anew.
            Err(_) if has_head_moved => git.subcommand("read-tree HEAD").run()?,
            Err(_) => return Ok(()),
        }
        if dirs.own == self.git_dir && self.top.exists() {
            let git = self.git.clone().env("GIT_DIR", &dirs.own).env("GIT_WORK_TREE", &self.top);
            self.undo_sparse_checkout(&git)?;
            // git takes each entry that has no time yet for a changed file.
            git.subcommand("update-index -q --unmerged --ignore-submodules --refresh").output()?;
        }
        Ok(())
    }

    /// The files that an agent's own sparse checkout has taken away would look deleted here.
    fn undo_sparse_checkout(&self, git: &Git) -> Result<()> {
        let flags =
            IndexFlags::read(git.clone(), &self.git_dir.join("index"), self.config.hash_bytes())?;
        if flags.skip_worktree.is_empty() || crate::status::is_sparse(git.clone())? {
            return Ok(());
        }
        flags.unhide_files(git)?;
        let missing =
            flags.skip_worktree.iter().filter(|it| self.top.join(it).symlink_metadata().is_err());
        git.clone().subcommand("checkout-index -z --stdin").stdin_paths(missing).run()
    }
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Deletes each link, by which a read could be led outside, and each pipe, on which it could hang.
fn keep_only_plain_files(private: &Path) -> Result<()> {
    files::walk(private, |path, metadata| {
        let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
        if !metadata.is_dir() && !metadata.is_file() {
            store::remove(path)?;
        } else if metadata.permissions().mode() & needed != needed {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        Ok(Descend::Enter)
    })
}
