//! A branch that begins with another checkout's files as they are now.

use std::path::Path;

use anyhow::{Context, Result};
use grid_core::{Place, Repository};

use crate::Repo;
use crate::repo::local;
use crate::status::ScratchIndex;

impl Repo<'_> {
    /// Makes the child's branch from the checkout around `dir`, unless it exists, and gives its
    /// commit. That checkout's index, files and branch are not touched.
    pub fn fork(&self, dir: &Path, child: &Place) -> Result<String> {
        let branch = local(&child.branch);
        if let Some(pinned) = self.commit_of(&branch)? {
            return Ok(pinned);
        }
        self.settle_in()?;
        let has_git = |top: &&Path| top.join(".git").exists();
        let top = dir.ancestors().find(has_git).context("the parent's checkout is gone")?;
        let git_dir = Repository::git_dir_of(top)?.unwrap_or_default();
        let status = self.status(top, &git_dir)?;
        let scratch = ScratchIndex::of(self.wary_git(top).set("core.safecrlf=false"), &git_dir)?;
        status.oddities.clear_flags(&scratch.git)?;
        scratch.git.clone().verb("add --all").run()?;
        let tree = scratch.git.clone().verb("write-tree").text()?;
        let commit = match &status.head {
            Some(head)
                if self.git().verb("rev-parse").arg(format!("{head}^{{tree}}")).text()? == tree =>
            {
                head.clone()
            }
            head => self.commit_tree(
                &tree,
                head.iter(),
                &format!("The uncommitted work that {} begins with", child.bead),
            )?,
        };
        self.git().without_hooks().verb("update-ref").args([&branch, &commit, ""]).run()?;
        Ok(commit)
    }
}
