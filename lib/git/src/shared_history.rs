//! What a bead's branch has had in common with the remote's branch, and who pushed it there.
//!
//! This is how grid tells someone else's forced push from an agent's rebase. The record outlives
//! the worktree, which is reaped between rounds.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use grid_model::{Code, Problem, Versioned, text};
use grid_station::Place;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::repo::Repo;
use crate::upstream::Base;

#[derive(Default, Serialize, Deserialize)]
struct SharedHistory {
    /// The latest commit that both the local and the remote branch were seen to hold.
    head: Option<String>,
    /// What each landing pushed, as revisions for `git rev-list`. All else is other people's.
    pushes: Vec<Vec<String>>,
}

impl Versioned for SharedHistory {
    const VERSION: u64 = 1;
}

impl Repo<'_> {
    fn shared_history_path(&self, place: &Place) -> PathBuf {
        self.state_dir().join(format!("shared/{}.json", place.bead))
    }

    fn shared_history(&self, place: &Place) -> Result<SharedHistory> {
        Ok(store::read(&self.shared_history_path(place))?.unwrap_or_default())
    }

    /// Records that both the local and the remote branch hold this commit.
    pub(crate) fn record_shared_head(&self, place: &Place, head: &str) -> Result<()> {
        let mut history = self.shared_history(place)?;
        if history.head.as_deref() == Some(head) {
            return Ok(());
        }
        history.head = Some(head.into());
        store::write(&self.shared_history_path(place), &history)
    }

    /// Records that a landing has moved the remote branch from one commit to another.
    pub(crate) fn record_push(&self, place: &Place, from: Option<&str>, to: &str) -> Result<()> {
        let mut revisions = vec![to.to_owned()];
        if let Some(from) = from {
            revisions.push(format!("^{from}"));
        }
        let mut history = self.shared_history(place)?;
        history.head = Some(to.into());
        history.pushes.push(revisions);
        store::write(&self.shared_history_path(place), &history)
    }

    /// The commit that was last shared, if someone has since forced it off the remote branch and
    /// the local branch is still built on it. `ours` and `theirs` are the tips of those two
    /// branches.
    pub(crate) fn forced_off(
        &self,
        place: &Place,
        base: &Base,
        ours: &str,
        theirs: &str,
    ) -> Result<Option<String>> {
        let Some(shared) = self.shared_history(place)?.head else { return Ok(None) };
        if shared == theirs {
            return Ok(None);
        }
        let not_on_remote = |tip: &str| {
            self.rev_list(&[tip.into(), format!("^{theirs}"), format!("^{}", base.tracking_ref())])
        };
        let dropped = not_on_remote(&shared)?;
        if dropped.is_empty() || self.is_ancestor(ours, theirs)? {
            return Ok(None);
        }
        let is_rebased =
            self.is_ancestor(theirs, ours)? && not_on_remote(ours)?.is_disjoint(&dropped);
        if is_rebased { Ok(None) } else { Ok(Some(shared)) }
    }

    /// Whether `ours` has all that other people changed in the commits which only `theirs` has.
    pub(crate) fn keeps_others_work(
        &self,
        place: &Place,
        base: &Base,
        ours: &str,
        theirs: &str,
    ) -> Result<bool> {
        let not_in_base = format!("^{}", base.tracking_ref());
        let mut by_others = self.rev_list(&[
            "--cherry-pick".into(),
            "--right-only".into(),
            format!("{ours}...{theirs}"),
            not_in_base.clone(),
        ])?;
        for mut revisions in self.shared_history(place)?.pushes {
            revisions.push(not_in_base.clone());
            let pushed_by_grid = self.rev_list(&revisions)?;
            by_others.retain(|commit| !pushed_by_grid.contains(commit));
        }
        for commit in by_others {
            if !self.has_change_of(ours, &commit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The commits that the revisions select. A commit that git has pruned is in no branch, and
    /// counts for nothing.
    fn rev_list(&self, revisions: &[String]) -> Result<HashSet<String>> {
        self.git().subcommand("rev-list --ignore-missing").args(revisions).arg("--").lines()
    }
}

/// The refusal to go on from `dropped`, a commit that someone forced off the remote branch.
pub(crate) fn branch_rewritten(place: &Place, base: &Base, dropped: &str) -> Problem {
    let remote = &base.remote;
    let branch = &place.branch;
    let dropped = text::head(dropped, 12);
    let worktree = place.path.display();
    let message =
        format!("someone forced {dropped} off {branch}, and the worktree has work on top of it");
    let hint = format!(
        "commit that work in {worktree}, and run `git rebase --onto {remote}/{branch} {dropped}` there"
    );
    Code::BranchRewritten.error(message).hint(hint)
}
