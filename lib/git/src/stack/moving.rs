//! Choosing where a bead's branch begins, before it has a worktree.

use anyhow::Result;
use grid_station::Place;
use grid_sys::Lock;

use crate::repo::{Repo, branch_ref};
use crate::tree::AtPath;

impl<'a> Repo<'a> {
    /// The commit of the bead's local branch, if there is such a branch.
    pub fn local_tip(&self, place: &Place) -> Result<Option<String>> {
        Ok(self.branch_tip(&place.branch)?.map(|tip| tip.sha))
    }

    /// Makes the bead's local branch, which its worktree then adopts. The branch must not exist.
    pub fn begin_branch(&self, place: &Place, commit: &str, _step: &Lock) -> Result<()> {
        let update = self.git().without_hooks().subcommand("update-ref");
        self.durably(|| update.args([&branch_ref(&place.branch), commit, ""]).run())
    }

    /// Removes a worktree and its branch, in which no agent has ever worked.
    pub fn discard_unused(&'a self, place: &Place, _step: &Lock) -> Result<()> {
        let tip = self.local_tip(place)?;
        match self.find(place)? {
            // A command may have outlived the tool that started it.
            AtPath::Tree(mut tree) => tree.settle_command()?,
            AtPath::Nothing if tip.is_none() => return Ok(()),
            AtPath::Nothing | AtPath::HalfMade => {}
        }
        self.undo_add(place, tip.as_deref())
    }
}
