//! Listing grid's branches, and giving a bead's branch another prefix or another start.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{BranchPrefix, Code};
use grid_station::{OwnBranches, Place};
use grid_sys::Lock;

use crate::repo::{Repo, branch_ref};
use crate::tree::AtPath;
use crate::upstream::Base;

impl<'a> Repo<'a> {
    pub(crate) fn own_branches(&self) -> OwnBranches {
        OwnBranches::of(self.common_dir())
    }

    /// The folders of remote-tracking refs in which grid's branches are, perhaps among others.
    pub(crate) fn tracking_folders(&self, base: &Base) -> Vec<String> {
        let prefixes = self.own_branches().prefixes();
        prefixes.iter().map(|prefix| base.tracking_ref_of(prefix.as_str())).collect()
    }

    /// The options that take grid's own branches out of a `--branches` that follows.
    pub(crate) fn excluding_own_branches(&self) -> Result<Vec<String>> {
        let own = self.own_branches();
        let mut patterns = vec![format!("{}*", BranchPrefix::default())];
        for prefix in own.prefixes().iter().filter(|prefix| !prefix.is_default()) {
            let list = self.git().subcommand("for-each-ref --format=%(refname:lstrip=2)");
            let branches: Vec<String> = list.arg(branch_ref(prefix.as_str())).lines()?;
            patterns.extend(branches.into_iter().filter(|branch| own.contains(branch)));
        }
        Ok(patterns.iter().map(|pattern| format!("--exclude={pattern}")).collect())
    }

    /// Gives a branch that has no worktree the files of today's base, or of its stack base. What the
    /// remote has of it stays in its history, so that no push needs force.
    ///
    /// A branch with more than the commit `settled` is left alone, and the answer is then false. With
    /// no such commit, all that is on the remote counts as settled.
    pub fn restart_branch(
        &self,
        place: &Place,
        settled: Option<&str>,
        _step: &Lock,
    ) -> Result<bool> {
        let base = self.fetch_branches(Duration::ZERO)?;
        let start = base.tip_of(&place.stack_base_branch()).unwrap_or(&base.tip);
        let published = base.tip_of(&place.branch);
        let local = self.branch_tip(&place.branch)?;
        if local.as_ref().is_some_and(|tip| tip.worktree.is_some()) {
            return Ok(false);
        }
        let local = local.map(|tip| tip.sha);
        let tips: Vec<&str> = local.as_deref().into_iter().chain(published).collect();
        let settled = settled.or(published).unwrap_or(start);
        let tree = self.tree_of(start)?;
        for tip in &tips {
            let is_restarted = self.tree_of(tip)? == tree && self.is_ancestor(settled, tip)?;
            if !self.is_part_of_proposal(tip, settled) {
                return Ok(is_restarted);
            }
        }
        if tips.is_empty() {
            return Ok(true);
        }
        let commits: Vec<&str> = [start].into_iter().chain(published).collect();
        let message = format!("Begin {} again from {}\n", place.bead, base.base.branch);
        let start = self.join(&tree, &commits, &message)?;
        if let Some(published) = published {
            self.record_shared_head(place, published)?;
        }
        let update =
            self.git().without_hooks().subcommand("update-ref").arg(branch_ref(&place.branch));
        self.durably(|| update.args([&start, local.as_deref().unwrap_or("")]).run())?;
        Ok(true)
    }

    /// Gives the bead's branch this prefix in the place of `old`, unless the remote has that branch.
    /// Says whether it did. `_step` is the place's step lock.
    pub fn change_prefix(
        &'a self,
        place: &Place,
        old: &BranchPrefix,
        prefix: &BranchPrefix,
        _step: &Lock,
    ) -> Result<bool> {
        let rest = place.branch.strip_prefix(place.prefix.as_str()).unwrap_or(&place.branch);
        let [old_name, new_name] = [old, prefix].map(|prefix| format!("{prefix}{rest}"));
        // The place has the new prefix already if an earlier try was cut short.
        if place.prefix != *prefix {
            let published = self.remote_heads()?;
            if published.contains_key(&branch_ref(&old_name)) {
                return Ok(false);
            }
            let new_ref = branch_ref(&new_name);
            if published.contains_key(&new_ref) || self.commit_of(&new_ref)?.is_some() {
                let message = format!("there is a branch {new_name} that grid did not make");
                bail!(
                    Code::BranchInUse
                        .error(message)
                        .hint("rename it, or change worktree.branch_prefix")
                );
            }
            self.own_branches().give_prefix(&place.bead, prefix)?;
            self.forget_fetch()?;
        }
        if self.commit_of(&branch_ref(&old_name))?.is_some() {
            let rename =
                self.git().without_hooks().subcommand("branch -m").args([&old_name, &new_name]);
            let _lock = self.lock()?;
            self.durably(|| rename.run())?;
        }
        if let AtPath::Tree(mut tree) =
            self.find(&place.substation.existing_or_new_place(&place.bead))?
        {
            tree.marker.branch = Some(new_name);
            tree.save_marker()?;
        }
        Ok(true)
    }
}
