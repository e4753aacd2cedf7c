//! Pushed branches that wait for a merge, as git alone sees them when there is no forge.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use grid_model::pr::{Mergeable, Pr, PrState, Report};

use crate::parallel;
use crate::repo::{Repo, Tip, branch_ref};
use crate::stack::Merged;
use crate::upstream::Base;

/// The remote's base and branches at one moment.
pub struct RemoteSnapshot {
    pub base: Base,
    /// The commit of each branch, by full ref name.
    heads: HashMap<String, String>,
}

impl RemoteSnapshot {
    /// A key for caching. What [`Repo::proposals`] says of a branch stays true for as long as this
    /// key stays the same.
    pub fn state_of(&self, branch: &str) -> String {
        let base_tip = self.tip_of(&self.base.branch).unwrap_or("gone");
        let branch_tip = self.tip_of(branch).unwrap_or("gone");
        format!("{} {base_tip} {branch_tip}", self.base.branch)
    }

    fn tip_of(&self, branch: &str) -> Option<&str> {
        self.heads.get(&branch_ref(branch)).map(String::as_str)
    }
}

/// A branch that may have been pushed for review.
pub struct ProposedBranch<'a> {
    pub name: &'a str,
    /// The commit at which the branch was last seen, for the case that it has been deleted since.
    pub last_seen: Option<&'a str>,
}

/// What has been fetched of the base and of grid's branches.
struct Fetched<'a> {
    base: &'a Base,
    base_tip: String,
    /// The remote-tracking refs, by full name.
    tips: HashMap<String, Tip>,
    /// The tips that are known to be open and free of conflicts.
    clean: HashSet<String>,
}

impl Repo<'_> {
    /// Asks the remote where its branches are. Fetches nothing.
    pub fn remote_now(&self) -> Result<RemoteSnapshot> {
        Ok(RemoteSnapshot { base: self.base()?, heads: self.remote_heads()? })
    }

    /// Describes each branch as a pull request to the base. A branch that the remote does not have,
    /// and that was never seen, has none.
    pub fn proposals(
        &self,
        remote: &RemoteSnapshot,
        branches: &[ProposedBranch],
    ) -> Result<Vec<Option<Pr>>> {
        let fetched = self.fetch_if_behind(remote, branches)?;
        parallel::map(branches, |branch| self.proposal(&fetched, branch)).into_iter().collect()
    }

    fn fetch_if_behind<'r>(
        &self,
        remote: &'r RemoteSnapshot,
        branches: &[ProposedBranch],
    ) -> Result<Fetched<'r>> {
        let base = &remote.base;
        let grid_refs = self.tracking_folders(base);
        let refs = [grid_refs.clone(), vec![base.tracking_ref()]].concat();
        let mut tips = self.tips(refs.clone())?;
        let is_current = |branch: &str| {
            let fetched = tips.get(&base.tracking_ref_of(branch)).map(|tip| tip.sha.as_str());
            fetched == remote.tip_of(branch)
        };
        if !is_current(&base.branch) || !branches.iter().all(|branch| is_current(branch.name)) {
            self.fetch(Duration::ZERO)?;
            tips = self.tips(refs)?;
        }
        let base_tip = self.base_tip(base)?;
        // Most branches simply go on from the base, and one call shows which.
        let mut clean: HashSet<String> = self
            .git()
            .subcommand("for-each-ref --format=%(objectname)")
            .args(["--contains", &base_tip])
            .args(grid_refs)
            .lines()?;
        clean.remove(&base_tip);
        let tip_of = |branch: &ProposedBranch| tips.get(&base.tracking_ref_of(branch.name));
        let mut others: Vec<&str> =
            branches.iter().filter_map(tip_of).map(|tip| &*tip.sha).collect();
        others.retain(|head| !clean.contains(*head));
        if !others.is_empty() {
            clean.extend(self.apart_from_base(&others, &base_tip)?.into_iter().map(String::from));
        }
        Ok(Fetched { base, base_tip, tips, clean })
    }

    fn proposal(&self, fetched: &Fetched, branch: &ProposedBranch) -> Result<Option<Pr>> {
        let Fetched { base, base_tip, tips, clean } = fetched;
        let tip = tips.get(&base.tracking_ref_of(branch.name)).map(|tip| tip.sha.as_str());
        let Some(head) = tip.or(branch.last_seen) else { return Ok(None) };
        let mut report =
            Report { head: head.into(), base: base.branch.clone(), ..Report::default() };
        let state = if tip.is_none() {
            let is_known = self.commit_of(head)?.is_some();
            if is_known && self.counts_as_merged(head, base_tip)? {
                PrState::Merged
            } else {
                PrState::Closed
            }
        } else if clean.contains(head) {
            report.mergeable = Mergeable::Clean;
            PrState::Open
        } else if self.counts_as_merged(head, base_tip)? {
            PrState::Merged
        } else {
            report.conflicts = self.conflicts(base_tip, head)?;
            report.mergeable =
                if report.conflicts.is_empty() { Mergeable::Clean } else { Mergeable::Conflict };
            PrState::Open
        };
        Ok(Some(Pr { state, report: Some(report), ..Pr::default() }))
    }

    fn counts_as_merged(&self, head: &str, base_tip: &str) -> Result<bool> {
        Ok(self.is_merged(head, base_tip)? && !self.commits_cancel_out(head, base_tip)?)
    }

    /// The paths in which `head` conflicts with the remote's branch `base`. A fetch that is no
    /// older than `fetch_age` is reused.
    pub fn conflicts_with(
        &self,
        base: &str,
        head: &str,
        fetch_age: Duration,
    ) -> Result<Vec<String>> {
        let base_tip = self.base_tip(&self.fetch_base(base, fetch_age)?)?;
        match self.commit_of(head)? {
            Some(head) => self.conflicts(&base_tip, &head),
            None => Ok(Vec::new()),
        }
    }

    /// The paths in which two commits conflict.
    pub(crate) fn conflicts(&self, one: &str, other: &str) -> Result<Vec<String>> {
        match self.merge(one, other)? {
            Merged::Tree(_) => Ok(Vec::new()),
            Merged::Conflict(paths) => Ok(paths),
        }
    }
}
