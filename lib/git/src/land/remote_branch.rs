//! Comparing the commit that is being landed with the remote's base and the remote's branch.

use std::time::Duration;

use anyhow::{Result, bail};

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
    pub base_tip: String,
    /// Where the real base is, if `base` is a stack base.
    real_base_tip: Option<String>,
    /// The remote branch's commit, if the remote has the branch.
    pub(super) tip: Option<String>,
    /// Whether the head and the remote branch each have commits that the other lacks.
    pub(super) has_diverged: bool,
}

impl RemoteBranch {
    /// The commits up to which all is public already.
    pub(super) fn published(&self) -> Vec<&str> {
        let mut commits = vec![self.base_tip.as_str()];
        commits.extend(self.real_base_tip.as_deref());
        commits.extend(self.tip.as_deref());
        commits
    }
}

impl Landing<'_> {
    /// Fetches, and compares `head` with the remote.
    pub fn remote_branch(&self, head: &str) -> Result<RemoteBranch> {
        let repo = self.tree.repo;
        let place = &self.tree.place;
        let mut base = repo.fetch_base(&self.tree.marker.base, Duration::ZERO)?;
        let mut real_base_tip = None;
        if let Some(stack_base) = &self.stack_base {
            real_base_tip = Some(repo.base_tip(&base)?);
            base = repo.base_named(stack_base)?;
        }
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
            base_tip: base_tip.clone(),
            real_base_tip,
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
        Ok(remote)
    }
}
