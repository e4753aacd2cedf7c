//! Pushed branches that wait for a merge, as git alone sees them, and getting back to work on one.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::pr::{Mergeable, Pr, PrState, Report};
use grid_station::Place;
use grid_sys::Lock;

use crate::call::fields;
use crate::repo::branch_ref;
use crate::shared::branch_rewritten;
use crate::{Base, Repo};

/// The remote's base and branches at one moment. Asking for it fetches nothing.
pub struct RemoteSnapshot {
    base: Base,
    heads: std::collections::HashMap<String, String>,
}

/// A branch that may have been pushed for review.
pub struct ProposedBranch<'a> {
    pub name: &'a str,
    /// The commit at which the branch was last seen, for the case that it has been deleted since.
    pub last_seen: Option<&'a str>,
}

impl RemoteSnapshot {
    /// What is known of a branch stays true for as long as this stays the same.
    pub fn state_of(&self, branch: &str) -> String {
        let tip = |name: &str| self.heads.get(&branch_ref(name)).map_or("gone", String::as_str);
        format!("{} {}", tip(&self.base.branch), tip(branch))
    }
}

impl Repo<'_> {
    pub fn remote_now(&self) -> Result<RemoteSnapshot> {
        Ok(RemoteSnapshot { base: self.base()?, heads: self.remote_heads()? })
    }

    /// How each branch stands against the base. With it comes the commit at which it was last seen,
    /// for the case that it has been deleted. Gives nothing for one that never was there.
    pub fn proposals(
        &self,
        remote: &RemoteSnapshot,
        branches: &[ProposedBranch],
    ) -> Result<Vec<Option<Pr>>> {
        let mirror = |name: &str| remote.base.tracking_ref_of(name);
        let names = || [mirror("grid/"), remote.base.tracking_ref()];
        let mut tips = self.tips(names())?;
        let is_current = |name: &str| {
            tips.get(&mirror(name)).map(|tip| &tip.sha) == remote.heads.get(&branch_ref(name))
        };
        if !is_current(&remote.base.branch)
            || !branches.iter().all(|branch| is_current(branch.name))
        {
            self.fetch(Duration::ZERO)?;
            tips = self.tips(names())?;
        }
        let base_tip = self.base_tip(&remote.base)?;
        // Most branches simply go on from the base, and one call shows which.
        let ahead = self
            .git()
            .subcommand("for-each-ref --format=%(objectname) --contains")
            .arg(&base_tip)
            .arg(mirror("grid/"));
        let ahead: HashSet<_> = ahead.lines()?.into_iter().filter(|tip| *tip != base_tip).collect();
        let judge = |ProposedBranch { name: branch, last_seen: seen_at }: &ProposedBranch| {
            let tip = tips.get(&mirror(branch)).map(|tip| tip.sha.clone());
            let Some(head) = tip.clone().or(seen_at.map(String::from)) else { return Ok(None) };
            let mut report = Report { head, base: remote.base.branch.clone(), ..Report::default() };
            let is_ahead = tip.is_some() && ahead.contains(&report.head);
            let is_known = tip.is_some() || self.commit_of(&report.head)?.is_some();
            let is_merged = !is_ahead
                && is_known
                && self.is_merged(&report.head, &base_tip)?
                && !self.is_empty(&report.head, &base_tip)?;
            let state = match tip {
                _ if is_merged => PrState::Merged,
                None => PrState::Closed,
                Some(_) => {
                    report.conflicts = if is_ahead {
                        Vec::new()
                    } else {
                        self.conflicts(&base_tip, &report.head)?
                    };
                    report.mergeable = if report.conflicts.is_empty() {
                        Mergeable::Clean
                    } else {
                        Mergeable::Conflict
                    };
                    PrState::Open
                }
            };
            Ok(Some(Pr { state, report: Some(report), ..Pr::default() }))
        };
        crate::parallel::map(branches, judge).into_iter().collect()
    }

    /// The paths in which a commit conflicts with the remote's branch `base` as it is now.
    pub fn conflicts_with(&self, base: &str, head: &str, age: Duration) -> Result<Vec<String>> {
        let base_tip = self.base_tip(&self.fetch_base(base, age)?)?;
        self.commit_of(head)?.map_or(Ok(Vec::new()), |head| self.conflicts(&base_tip, &head))
    }

    fn conflicts(&self, one: &str, other: &str) -> Result<Vec<String>> {
        let output = self
            .git()
            .subcommand("merge-tree --write-tree --name-only --no-messages -z")
            .args([one, other])
            .output()?;
        match output.status.code() {
            Some(0) => Ok(Vec::new()),
            // The merged tree comes first. Some conflicts, as of a moved folder, name no path.
            Some(1) if !output.stdout.is_empty() => {
                let paths: Vec<String> = fields(&output.stdout)
                    .skip(1)
                    .map(|path| String::from_utf8_lossy(path).into())
                    .collect();
                Ok(if paths.is_empty() { vec![".".into()] } else { paths })
            }
            _ => Err(output.failure(Code::GitFailed).into()),
        }
    }
}

impl<'a> Repo<'a> {
    /// Fetches, and brings into a worktree what others have done to its branch, where git can do
    /// that by itself. A conflict is left to the agent, and landing overwrites nothing.
    pub fn catch_up(&'a self, place: &Place, _step: &Lock) -> Result<()> {
        let mut tree = self.ready_tree(place)?;
        let base = self.fetch_base(&tree.marker.base, Duration::ZERO)?;
        let (mirror, status) = (base.tracking_ref_of(&place.branch), tree.status()?);
        let (Some(theirs), Some(ours)) = (self.commit_of(&mirror)?, &status.head) else {
            return Ok(());
        };
        let is_fit = || {
            status.branch.as_ref() == Some(&place.branch)
                && tree.ensure_no_unfinished_operation(Some(&status)).is_ok()
        };
        let has_theirs = if let Some(shared) = self.forced_off(place, &base, ours, &theirs)? {
            // The reaper salvages what the reflog names.
            let follow =
                tree.git().with_config("core.logAllRefUpdates=true").subcommand("reset -q --keep");
            let has_followed = is_fit()
                && self.is_ancestor(ours, &shared)?
                && tree.classify(&status)?.work.is_empty()
                && follow.args([&theirs, "--"]).output()?.status.success();
            if !has_followed {
                bail!(branch_rewritten(place, &base, &shared));
            }
            true
        } else {
            let merge = tree
                .git()
                .subcommand("merge -q --ff --no-edit --no-autostash --no-squash --commit");
            self.is_ancestor(&theirs, ours)?
                || is_fit()
                    && self.conflicts(ours, &theirs)?.is_empty()
                    && merge.arg(&mirror).output()?.status.success()
        };
        if has_theirs {
            self.record_shared_head(place, &theirs)?;
            tree.marker.built_on = Some(theirs);
            tree.save_marker()?;
        }
        Ok(())
    }
}
