//! A branch that begins with another checkout's files as they are now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_station::{Place, Repository};

use crate::index::{ScratchIndex, all_but};
use crate::repo::{Repo, branch_ref};
use crate::status::{self, Entry, EntryKind, Status};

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
        let git_dir = match self.contained_place(top) {
            Some(parent) => self.checked_out_tree(&parent)?.git_dir,
            None => Repository::git_dir_of(top)?.unwrap_or_default(),
        };
        let status = self.status(top, &git_dir)?;
        let git = self
            .strict_git(top)
            .env("GIT_DIR", &git_dir)
            .with_config("core.safecrlf=false")
            .retrying_on_changed_files();
        let scratch = ScratchIndex::copy_of(git, &git_dir)?;
        let left_out = stage_all(&scratch, &status)?;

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

/// Stages every file of a checkout. Returns the inner repositories whose changes could not
/// be staged, sorted.
fn stage_all(scratch: &ScratchIndex, status: &Status) -> Result<Vec<String>> {
    status.index_flags.unhide_files(&scratch.git())?;
    let left_out: BTreeSet<String> =
        status.entries_of(EntryKind::Nested).map(Entry::name).collect();
    let gitlinks = &status.index_flags.gitlinks;
    let inner = left_out.iter().map(Path::new).chain(gitlinks.iter().map(PathBuf::as_path));
    scratch.git().subcommand("add --all").args(all_but(inner)).run()?;
    let is_moved =
        |entry: &&Entry| gitlinks.contains(&entry.path) && !left_out.contains(&entry.name());
    status::stage(&scratch.git(), &status.entries.iter().filter(is_moved).collect::<Vec<_>>())?;
    Ok(left_out.into_iter().collect())
}
