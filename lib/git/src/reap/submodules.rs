//! The repositories of a worktree's submodules, which are deleted with the worktree.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;

use super::history::{has_all_objects, not_reachable_from};
use crate::call::Git;
use crate::repo::Repo;
use crate::upstream::ask_remote;

/// What a submodule's repository holds that none of its own remotes does.
pub(super) struct UnpushedInSubmodule {
    /// The commits on its `HEAD`, its branches and its tags.
    pub(super) commits: HashSet<String>,
    /// Whether there is any such commit at all, counting reflogs and every other ref.
    pub(super) has_unique_history: bool,
}

/// The submodules' repositories that git keeps in a worktree's git directory, at any depth.
pub(crate) fn git_dirs_in(git_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut folders = vec![git_dir.join("modules")];
    while let Some(folder) = folders.pop() {
        let is_repository = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        if is_repository {
            folders.push(folder.join("modules"));
            found.push(folder);
        } else if let Some(entries) = store::found(fs::read_dir(&folder), &folder)? {
            for entry in entries {
                folders.push(entry?.path());
            }
        }
    }
    found.sort();
    Ok(found)
}

/// Names a commit or a stash of the submodule with this git directory, for a message.
pub(super) fn in_submodule(git_dir: &Path, what: &str) -> String {
    let name = git_dir.iter().rfind(|part| *part != ".git").unwrap_or_default();
    format!("{what} in the submodule {}", name.display())
}

impl Repo<'_> {
    /// A submodule's repository outlives its checkout, so git enters it by its git directory.
    pub(super) fn submodule_git(&self, git_dir: &Path) -> Git {
        self.git().env("GIT_DIR", git_dir).env("GIT_WORK_TREE", git_dir)
    }

    pub(super) fn unpushed_in_submodule(&self, git_dir: &Path) -> Result<UnpushedInSubmodule> {
        let git = || self.submodule_git(git_dir);
        let tips: BTreeSet<String> = git()
            .subcommand("rev-list --no-walk --ignore-missing --branches --tags HEAD")
            .lines()?;
        let everything: BTreeSet<String> =
            git().subcommand("rev-list --no-walk --reflog --all").lines()?;
        let remotes: Vec<String> = git().subcommand("remote").lines()?;
        let mut published = HashSet::new();
        for remote in remotes {
            let listing = ask_remote(git().subcommand("ls-remote --heads --tags --").arg(&remote))?;
            let remote_tips: HashSet<String> = listing
                .text()
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .map(|(sha, _)| sha.to_owned())
                .collect();
            // A commit that has not been fetched yet may have the local tips as ancestors.
            if !not_reachable_from(git(), &tips, &remote_tips)?.is_empty()
                && !has_all_objects(git(), &remote_tips)?
            {
                let fetch = git().without_hooks().subcommand("fetch -q --no-recurse-submodules --");
                ask_remote(fetch.arg(remote))?;
            }
            published.extend(remote_tips);
        }
        Ok(UnpushedInSubmodule {
            commits: not_reachable_from(git(), &tips, &published)?,
            has_unique_history: !not_reachable_from(git(), &everything, &published)?.is_empty(),
        })
    }
}
