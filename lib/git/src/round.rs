//! Preparing a worktree for another round of work on a branch that has been pushed.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_station::Place;
use grid_sys::Lock;

use crate::repo::Repo;
use crate::shared_history::branch_rewritten;
use crate::status::Status;
use crate::tree::Tree;

impl<'a> Repo<'a> {
    /// Fetches, and brings into a worktree what others have done to its branch, where git can do
    /// that by itself. A conflict is left to the agent, and landing overwrites nothing. `_step` is
    /// the place's step lock.
    pub fn catch_up(&'a self, place: &Place, _step: &Lock) -> Result<()> {
        let mut tree = self.ready_tree(place)?;
        let base = self.fetch_base(&tree.marker.base, Duration::ZERO)?;
        let tracking_ref = base.tracking_ref_of(&place.branch);
        let status = tree.status()?;
        let Some(theirs) = self.commit_of(&tracking_ref)? else { return Ok(()) };
        let Some(ours) = &status.head else { return Ok(()) };

        if let Some(dropped) = self.forced_off(place, &base, ours, &theirs)? {
            let can_follow = tree.is_idle_on_own_branch(&status)
                && self.is_ancestor(ours, &dropped)?
                && tree.classify(&status)?.work.is_empty();
            if !can_follow || !tree.try_reset(&theirs)? {
                bail!(branch_rewritten(place, &base, &dropped));
            }
        } else if !self.is_ancestor(&theirs, ours)? {
            let can_merge =
                tree.is_idle_on_own_branch(&status) && self.conflicts(ours, &theirs)?.is_empty();
            if !can_merge || !tree.try_merge(&tracking_ref)? {
                return Ok(());
            }
        }
        self.record_shared_head(place, &theirs)?;
        tree.marker.built_on = Some(theirs);
        tree.save_marker()
    }
}

impl Tree<'_> {
    fn is_idle_on_own_branch(&self, status: &Status) -> bool {
        status.branch.as_ref() == Some(&self.place.branch)
            && self.ensure_no_unfinished_operation(Some(status)).is_ok()
    }

    /// Moves the branch to `commit`, and says whether git agreed to.
    fn try_reset(&self, commit: &str) -> Result<bool> {
        self.git()
            // The reaper salvages the commits that are left behind, if the reflog names them.
            .with_config("core.logAllRefUpdates=true")
            .subcommand("reset -q --keep")
            .args([commit, "--"])
            .succeeds()
    }

    /// Merges a ref into the branch, and says whether git agreed to.
    fn try_merge(&self, name: &str) -> Result<bool> {
        self.git()
            .subcommand("merge -q --ff --no-edit --no-autostash --no-squash --commit")
            .arg(name)
            .succeeds()
    }
}
