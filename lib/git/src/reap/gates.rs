//! Probing the three gates: uncommitted, unpushed and stashed work. What all worktrees share is
//! asked once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_model::text;
use jiff::SignedDuration;

use super::history;
use super::stashes::{Stash, list_stashes};
use super::submodules::{self, in_submodule};
use super::verdict::{Finding, Findings, ProbeFailure};
use crate::files::FileTime;
use crate::merged::MergedHeads;
use crate::parallel;
use crate::private::Kept;
use crate::repo::{Repo, Tip, branch_ref};
use crate::status::{Status, names_of};
use crate::tree::Tree;

/// All that was seen of one worktree.
pub(super) struct Inspection {
    pub(super) findings: Findings,
    /// The status, unless the worktree could not be read.
    pub(super) status: Option<Status>,
    /// The tip of the bead's branch, which may not be the one that is checked out.
    pub(super) branch: Option<Tip>,
    pub(super) unique: UniqueHistory,
}

/// The history that removing a worktree would lose. It blocks nothing, and is salvaged.
#[derive(Default)]
pub(super) struct UniqueHistory {
    /// The commits that the remote lacks and that the removal would orphan.
    pub(super) commits: Vec<String>,
    /// Whether a submodule's own repository holds anything that its remote lacks.
    pub(super) is_in_submodules: bool,
}

/// What a worktree shows by itself, without the remote.
struct LocalState {
    status: Status,
    /// See [`Repo::visited_commits`].
    visited_commits: BTreeSet<String>,
    /// The git directories of the submodules, if they would be deleted with the worktree.
    submodule_git_dirs: Vec<PathBuf>,
}

/// What is asked once for all worktrees.
struct SharedState {
    /// The tips of the beads' branches, by full ref name.
    branches: HashMap<String, Tip>,
    /// The commits of any of the worktrees that no branch of the remote holds.
    unpublished: Result<HashSet<String>, ProbeFailure>,
    stashes: Result<Vec<Stash>, ProbeFailure>,
}

/// What the probe of the `unpushed` gate found.
struct Unpushed {
    /// The commits that block a removal, as a person would know them.
    descriptions: Vec<String>,
    unique: UniqueHistory,
}

impl Repo<'_> {
    /// Probes the gates of each worktree, and returns the results in the same order.
    pub(super) fn inspect(&self, trees: &[&Tree], merged_heads: MergedHeads) -> Vec<Inspection> {
        if trees.is_empty() {
            return Vec::new();
        }
        let patterns: Vec<String> = match trees {
            [only] => vec![branch_ref(&only.place.branch)],
            _ => self.own_branches().prefixes().iter().map(|it| branch_ref(it.as_str())).collect(),
        };
        // The worktrees are read while the remote is being asked.
        let ask_shared = || {
            let branches = self.tips(patterns);
            let published = self.published_tips();
            let stashes = list_stashes(self.git());
            (branches, published, stashes)
        };
        let read_worktrees = || parallel::map(trees, |tree| tree.local_state());
        let ((branches, published, stashes), locals) = parallel::both(ask_shared, read_worktrees);

        let stashes = stashes.map_err(ProbeFailure::from);
        let shared = match branches {
            Ok(branches) => {
                let commits = all_commits(trees, &locals, &branches);
                let unpublished = published
                    .and_then(|published| self.unpublished(&commits, published))
                    .map_err(ProbeFailure::from);
                SharedState { branches, unpublished, stashes }
            }
            Err(error) => {
                SharedState { branches: HashMap::new(), unpublished: Err(error.into()), stashes }
            }
        };
        parallel::map(trees.iter().zip(locals), |(tree, local)| match local {
            Ok(local) => tree.inspect_readable(local, &shared, merged_heads),
            Err(error) => tree.inspect_unreadable(error.into(), &shared),
        })
    }

    /// The commits at which the remote's branches stand now. This asks the remote, since a
    /// remote-tracking ref proves nothing.
    pub(super) fn published_tips(&self) -> Result<HashSet<String>> {
        let mut tips: HashSet<String> = self.remote_heads()?.into_values().collect();
        tips.extend(self.push_url_heads()?);
        Ok(tips)
    }

    /// Those of the commits, and of their ancestors, that no branch of the remote holds.
    pub(super) fn unpublished(
        &self,
        commits: &BTreeSet<String>,
        mut published_tips: HashSet<String>,
    ) -> Result<HashSet<String>> {
        let found = history::not_reachable_from(self.git(), commits, &published_tips)?;
        if found.is_empty() || history::has_all_objects(self.git(), &published_tips)? {
            return Ok(found);
        }
        // A commit that has not been fetched yet may have them as ancestors.
        let base = self.fetch(Duration::ZERO)?;
        let fetched =
            self.tips([vec![base.tracking_ref()], self.tracking_folders(&base)].concat())?;
        published_tips.extend(fetched.into_values().map(|tip| tip.sha));
        history::not_reachable_from(self.git(), commits, &published_tips)
    }
}

/// Every commit that one of the worktrees, or its branch, is at or has been at.
fn all_commits(
    trees: &[&Tree],
    locals: &[Result<LocalState>],
    branches: &HashMap<String, Tip>,
) -> BTreeSet<String> {
    let mut commits = BTreeSet::new();
    for local in locals.iter().flatten() {
        commits.extend(local.status.head.clone());
        commits.extend(local.visited_commits.iter().cloned());
    }
    for tree in trees {
        if let Some(tip) = branches.get(&branch_ref(&tree.place.branch)) {
            commits.insert(tip.sha.clone());
        }
    }
    commits
}

impl Tree<'_> {
    fn local_state(&self) -> Result<LocalState> {
        let status = self.status()?;
        let mut submodule_git_dirs = submodules::git_dirs_in(&self.git_dir)?;
        for submodule in &status.submodules {
            if submodule.git_dir.starts_with(&self.place.path) {
                submodule_git_dirs.push(submodule.git_dir.clone());
            }
        }
        let visited_commits = self.repo.visited_commits(&self.git_dir, &self.place.branch)?;
        Ok(LocalState { status, visited_commits, submodule_git_dirs })
    }

    fn own_branch(&self, shared: &SharedState) -> Option<Tip> {
        shared.branches.get(&branch_ref(&self.place.branch)).cloned()
    }

    fn inspect_readable(
        &self,
        local: LocalState,
        shared: &SharedState,
        merged_heads: MergedHeads,
    ) -> Inspection {
        let uncommitted = self.probe_uncommitted(&local.status);
        let mut unique = UniqueHistory::default();
        let unpushed = match self.probe_unpushed(&local, shared, merged_heads) {
            Ok(found) => {
                unique = found.unique;
                Ok(found.descriptions)
            }
            Err(failure) => Err(failure),
        };
        let stashed = self.probe_stashed(&local, shared);
        Inspection {
            findings: Findings { uncommitted, unpushed, stashed },
            status: Some(local.status),
            branch: self.own_branch(shared),
            unique,
        }
    }

    fn inspect_unreadable(&self, failure: ProbeFailure, shared: &SharedState) -> Inspection {
        let findings = Findings {
            uncommitted: Err(failure.clone()),
            unpushed: Err(failure),
            stashed: self.own_stashes(None, shared),
        };
        let branch = self.own_branch(shared);
        Inspection { findings, status: None, branch, unique: UniqueHistory::default() }
    }

    fn probe_uncommitted(&self, status: &Status) -> Finding {
        Ok(names_of(&self.classify(status)?.work))
    }

    fn probe_unpushed(
        &self,
        local: &LocalState,
        shared: &SharedState,
        merged_heads: MergedHeads,
    ) -> Result<Unpushed, ProbeFailure> {
        let unpublished = shared.unpublished.as_ref().map_err(ProbeFailure::clone)?;
        let mut tips = BTreeSet::new();
        tips.extend(local.status.head.clone());
        tips.extend(self.own_branch(shared).map(|tip| tip.sha));

        let mut descriptions = Vec::new();
        for tip in &tips {
            if unpublished.contains(tip) && !self.has_been_merged(tip, merged_heads)? {
                self.describe_commits(tip, unpublished, &mut descriptions)?;
            }
        }
        let own_commits = tips.union(&local.visited_commits);
        let mut unique = UniqueHistory {
            commits: own_commits.filter(|commit| unpublished.contains(*commit)).cloned().collect(),
            is_in_submodules: false,
        };
        for git_dir in &local.submodule_git_dirs {
            let submodule = self.repo.unpushed_in_submodule(git_dir)?;
            for commit in &submodule.commits {
                descriptions.push(in_submodule(git_dir, text::head(commit, 12)));
            }
            if submodule.has_unique_history {
                unique.is_in_submodules = true;
            }
        }
        Ok(Unpushed { descriptions, unique })
    }

    fn has_been_merged(&self, tip: &str, merged_heads: MergedHeads) -> Result<bool> {
        let repo = self.repo;
        // The fetch must be a new one, since a base that was rewritten meanwhile proves nothing.
        let base = repo.fetch_base(&self.marker.base, Duration::from_secs(1))?;
        Ok(repo.is_merged(tip, &repo.base_tip(&base)?)?
            || repo.was_merged_by_forge(tip, &self.place.branch, merged_heads))
    }

    /// Adds the short id and subject of each unpublished commit up to `tip`. `descriptions` is
    /// never empty afterwards, since an empty list would open the gate.
    fn describe_commits(
        &self,
        tip: &str,
        unpublished: &HashSet<String>,
        descriptions: &mut Vec<String>,
    ) -> Result<()> {
        let rows: Vec<String> = self
            .repo
            .git()
            .subcommand("rev-list --max-count=100 --no-commit-header")
            .args(["--format=%H %h %s", tip])
            .lines()?;
        for row in rows {
            let Some((commit, description)) = row.split_once(' ') else { continue };
            let description = text::head(description, 80).to_owned();
            if unpublished.contains(commit) && !descriptions.contains(&description) {
                descriptions.push(description);
            }
        }
        if descriptions.is_empty() {
            descriptions.push(tip.into());
        }
        Ok(())
    }

    fn probe_stashed(&self, local: &LocalState, shared: &SharedState) -> Finding {
        let mut names = self.own_stashes(Some(local), shared)?;
        for entry in Kept::read(&self.git_dir)?.stash {
            names.push(format!("{} in the sandbox", text::head(&entry.commit, 12)));
        }
        for git_dir in &local.submodule_git_dirs {
            for stash in list_stashes(self.repo.submodule_git(git_dir))? {
                names.push(in_submodule(git_dir, &stash.name));
            }
        }
        Ok(names)
    }

    /// Every worktree shares one stash, so only the entries that may have been made here count.
    fn own_stashes(&self, local: Option<&LocalState>, shared: &SharedState) -> Finding {
        let stashes = shared.stashes.as_ref().map_err(ProbeFailure::clone)?;
        let own = stashes.iter().filter(|stash| self.may_have_made(stash, local));
        Ok(own.map(|stash| stash.name.clone()).collect())
    }

    fn may_have_made(&self, stash: &Stash, local: Option<&LocalState>) -> bool {
        if stash.branch.as_ref() == Some(&self.place.branch) {
            return true;
        }
        if stash.branch.is_some() && local.is_none_or(|it| it.status.branch != stash.branch) {
            return false;
        }
        let Some(origin) = &stash.origin else { return true };
        let made_by = FileTime::from(origin.at + SignedDuration::from_secs(1));
        self.marker.checkout.as_ref().is_none_or(|checkout| checkout.written_at < made_by)
            && local.is_none_or(|it| it.visited_commits.contains(&origin.commit))
    }
}
