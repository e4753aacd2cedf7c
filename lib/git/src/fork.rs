//! A branch that begins with another checkout's files as they are now.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use grid_station::{Place, Repository};

use crate::Repo;
use crate::repo::branch_ref;
use crate::status::{Kind, ScratchIndex};

/// Where a child's branch begins.
pub struct ForkPoint {
    pub commit: String,
    /// The submodules and nested repositories whose own changes the commit lacks.
    pub left_out: Vec<String>,
}

impl Repo<'_> {
    /// Makes the child's branch from the checkout around `dir`, unless it exists, and gives its
    /// commit. That checkout's index, files and branch are not touched.
    /// It also gives the submodules and nested repositories whose own changes the commit lacks.
    pub fn fork(&self, dir: &Path, child: &Place) -> Result<ForkPoint> {
        let branch = branch_ref(&child.branch);
        self.settle_in()?;
        let has_git = |top: &&Path| top.join(".git").exists();
        let top = dir.ancestors().find(has_git).context("the parent's checkout is gone")?;
        let git_dir = Repository::git_dir_of(top)?.unwrap_or_default();
        let status = self.status(top, &git_dir)?;
        let git = self.strict_git(top).with_config("core.safecrlf=false").amid_changes();
        let scratch = ScratchIndex::of(git, &git_dir)?;
        status.index_flags.clear_flags(&scratch.git)?;
        let nested = status.entries.iter().filter(|entry| entry.kind == Kind::Nested);
        let nested: Vec<String> =
            nested.map(|entry| entry.name().trim_end_matches('/').into()).collect();
        let excluded = nested.iter().map(|path| format!(":(exclude,literal){path}"));
        scratch.git.clone().subcommand("add --all -- .").args(excluded).run()?;
        let dirty = scratch
            .git
            .clone()
            .subcommand("diff -z --name-only --ignore-submodules=none")
            .path_list()?;
        let dirty = dirty
            .iter()
            .filter(|path| top.join(path).is_dir())
            .map(|path| path.to_string_lossy().into());
        let left_out =
            Vec::from_iter(nested.into_iter().chain(dirty).collect::<BTreeSet<String>>());
        if let Some(pinned) = self.commit_of(&branch)? {
            return Ok(ForkPoint { commit: pinned, left_out });
        }
        let tree = scratch.git.clone().subcommand("write-tree").text()?;
        let commit = match &status.head {
            Some(head)
                if self.git().subcommand("rev-parse").arg(format!("{head}^{{tree}}")).text()?
                    == tree =>
            {
                head.clone()
            }
            head => self.commit_tree(
                &tree,
                head.iter(),
                &format!("The uncommitted work that {} begins with", child.bead),
            )?,
        };
        self.git().without_hooks().subcommand("update-ref").args([&branch, &commit, ""]).run()?;
        Ok(ForkPoint { commit, left_out })
    }
}
