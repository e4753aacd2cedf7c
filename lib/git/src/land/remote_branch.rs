//! Comparing the commit that is being landed with the remote's base and the remote's branch.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, text};

use super::landing::Landing;
use crate::upstream::Base;

/// The bead's branch on the remote, compared with the commit that is being landed (the head).
pub struct RemoteBranch {
    pub base: Base,
    /// Whether the head has any change that the base lacks.
    pub has_change: bool,
    /// Whether the remote branch contains the head.
    pub is_pushed: bool,
    /// Whether the head has no change left, while the remote branch still proposes one.
    pub takes_back: bool,
    pub(super) head: String,
    /// The remote branch's commit, if the remote has the branch.
    pub(super) tip: Option<String>,
    /// Whether the head and the remote branch each have commits that the other lacks.
    pub(super) has_diverged: bool,
}

impl RemoteBranch {
    /// Whether the remote has the branch at all.
    pub fn is_published(&self) -> bool {
        self.tip.is_some()
    }
}

impl Landing<'_> {
    /// Fetches, and compares `head` with the remote. Fails if landing `head` would publish a file
    /// that was copied from the root checkout.
    pub fn remote_branch(&self, head: &str) -> Result<RemoteBranch> {
        let repo = self.tree.repo;
        let place = &self.tree.place;
        let base = repo.fetch_base(&self.tree.marker.base, Duration::ZERO)?;
        let tracking_ref = base.tracking_ref_of(&place.branch);
        let mut tips = repo.tips([base.tracking_ref(), tracking_ref.clone()])?;
        let Some(base_tip) = tips.remove(&base.tracking_ref()).map(|tip| tip.sha) else {
            bail!(repo.missing_base(&base)?)
        };
        let mut remote = RemoteBranch {
            base,
            has_change: repo.base_lacks_change(head, &base_tip)?,
            is_pushed: false,
            takes_back: false,
            head: head.into(),
            tip: tips.remove(&tracking_ref).map(|tip| tip.sha),
            has_diverged: false,
        };
        if let Some(tip) = &remote.tip {
            if repo.is_ancestor(head, tip)? {
                repo.record_shared_head(place, head)?;
                remote.is_pushed = true;
            } else if repo.is_ancestor(tip, head)? {
                remote.takes_back = !remote.has_change && repo.base_lacks_change(tip, &base_tip)?;
            } else {
                remote.has_diverged = true;
            }
        }
        if remote.has_change || remote.takes_back {
            self.ensure_no_copy_committed(head, &base_tip)?;
        }
        Ok(remote)
    }

    fn ensure_no_copy_committed(&self, head: &str, base_tip: &str) -> Result<()> {
        let copies = &self.tree.marker.copies;
        if copies.is_empty() {
            return Ok(());
        }
        // Every commit is read, since a file that a later commit deletes would still be published.
        let commits =
            self.tree.git().subcommand("rev-list").args([head, &format!("^{base_tip}")]).text()?;
        let touched = self
            .tree
            .git()
            .subcommand("diff-tree --stdin --root -r -c -z --name-only --no-commit-id")
            .arg("--diff-filter=d")
            .stdin(commits + "\n")
            .path_list()?;
        let touched: BTreeSet<String> =
            touched.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let committed: Vec<String> = touched.intersection(copies).cloned().collect();
        if committed.is_empty() {
            return Ok(());
        }
        let names = text::some_of(&committed);
        let worktree = self.tree.place.path.display();
        bail!(
            Code::CopyCommitted
                .error(format!("{names} came from .worktreeinclude, and a commit holds it"))
                .hint(format!("take it out of the history in {worktree}, then land again"))
        )
    }
}
