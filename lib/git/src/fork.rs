//! A branch that begins with another checkout's files as they are now.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use grid_station::{Place, Repository};

use crate::index::ScratchIndex;
use crate::repo::{Repo, branch_ref};
use crate::status::{Entry, EntryKind, Status};

/// Where a child's branch begins.
pub struct ForkPoint {
    pub commit: String,
    /// The submodules and nested repositories whose own changes the commit lacks.
    pub left_out: Vec<String>,
}

impl Repo<'_> {
    /// Makes the child's branch from the checkout around `dir`, unless the branch exists. That
    /// checkout's index, files and branch are not touched.
    pub fn fork(&self, dir: &Path, child: &Place) -> Result<ForkPoint> {
        self.prepare_root()?;
        self.durably(|| self.make_branch_from(dir, child))
    }

    fn make_branch_from(&self, dir: &Path, child: &Place) -> Result<ForkPoint> {
        let top = dir
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .context("the parent's checkout is gone")?;
        let git_dir = Repository::git_dir_of(top)?.unwrap_or_default();
        let status = self.status(top, &git_dir)?;
        let git =
            self.strict_git(top).with_config("core.safecrlf=false").retrying_on_changed_files();
        let scratch = ScratchIndex::copy_of(git, &git_dir)?;
        let left_out = stage_all(&scratch, top, &status)?;

        let branch = branch_ref(&child.branch);
        if let Some(commit) = self.commit_of(&branch)? {
            return Ok(ForkPoint { commit, left_out });
        }
        let tree = scratch.git().subcommand("write-tree").text()?;
        let commit = if let Some(head) = &status.head
            && self.tree_of(head)? == tree
        {
            head.clone()
        } else {
            let message = format!("The uncommitted work that {} begins with", child.bead);
            self.commit_tree(&tree, &status.head, &message)?
        };
        // The empty old value makes git refuse to move a branch that has appeared meanwhile.
        self.git().without_hooks().subcommand("update-ref").args([&branch, &commit, ""]).run()?;
        Ok(ForkPoint { commit, left_out })
    }
}

/// Stages every file of the checkout `top`. Returns the inner repositories whose changes could not
/// be staged, sorted.
fn stage_all(scratch: &ScratchIndex, top: &Path, status: &Status) -> Result<Vec<String>> {
    status.index_flags.unhide_files(&scratch.git())?;
    let mut left_out: BTreeSet<String> =
        status.entries_of(EntryKind::Nested).map(Entry::name).collect();
    let exclusions = left_out.iter().map(|path| format!(":(exclude,literal){path}"));
    scratch.git().subcommand("add --all -- .").args(exclusions).run()?;
    let unstaged = scratch.git().subcommand("diff -z --name-only --ignore-submodules=none");
    for path in unstaged.path_list()? {
        // A folder is a submodule. A file is one that the agent has written again since.
        if top.join(&path).is_dir() {
            left_out.insert(path.to_string_lossy().into());
        }
    }
    Ok(left_out.into_iter().collect())
}
