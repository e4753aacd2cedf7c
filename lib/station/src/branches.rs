//! Which of a repository's branches are grid's.
//!
//! All under `grid/` are. People use a prefix such as `feature/` too, so a bead whose branches have
//! another prefix is listed under it. The bead keeps that prefix once anything of it is published.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::{BeadId, BranchPrefix};
use grid_sys::store;

pub struct OwnBranches {
    dir: PathBuf,
    /// The prefixes that beads have been given, beside the default.
    others: Vec<BranchPrefix>,
}

impl OwnBranches {
    /// `common` is the git directory that all worktrees share.
    pub fn of(common: &Path) -> Self {
        let dir = common.join("grid/prefixes");
        let names = store::names(&dir).unwrap_or_default().into_iter();
        let others = names.filter_map(|name| name.replace(':', "/").try_into().ok()).collect();
        Self { dir, others }
    }

    /// Each prefix under which a branch of grid's may be.
    pub fn prefixes(&self) -> Vec<BranchPrefix> {
        [&[BranchPrefix::default()], &self.others[..]].concat()
    }

    pub fn prefix_of(&self, bead: &BeadId) -> BranchPrefix {
        let listed = self.others.iter().find(|prefix| self.mark(prefix, bead.as_str()).exists());
        listed.cloned().unwrap_or_default()
    }

    pub fn contains(&self, branch: &str) -> bool {
        let bead = branch.rsplit('/').next().unwrap_or(branch);
        let is_listed = |prefix: &BranchPrefix| {
            branch.starts_with(prefix.as_str()) && self.mark(prefix, bead).is_file()
        };
        branch.starts_with(BranchPrefix::default().as_str()) || self.others.iter().any(is_listed)
    }

    pub fn give_prefix(&self, bead: &BeadId, prefix: &BranchPrefix) -> Result<()> {
        if !prefix.is_default() {
            store::write_bytes(&self.mark(prefix, bead.as_str()), b"")?;
        }
        for other in self.others.iter().filter(|other| *other != prefix) {
            store::remove(&self.mark(other, bead.as_str()))?;
        }
        Ok(())
    }

    fn mark(&self, prefix: &BranchPrefix, bead: &str) -> PathBuf {
        self.dir.join(prefix.as_str().replace('/', ":")).join(bead)
    }
}
