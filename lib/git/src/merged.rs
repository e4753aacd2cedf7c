//! Proving that a branch's change is in the base, though its commits may not be.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem};
use grid_station::Place;

use crate::call::{nul_fields, path_of};
use crate::repo::{Repo, Tip, branch_ref, tree_revision};
use crate::upstream::Base;

/// How many of the base's latest commits are searched for the one that took a branch's change.
const MAX_BASE_COMMITS: usize = 2000;
/// How many of those commits get a trial merge.
const MAX_TRIAL_MERGES: usize = 50;
/// How many of the branch's commits are searched for a part that was merged by itself.
const MAX_BRANCH_COMMITS: usize = 100;

/// Returns the commits that the forge has merged from a branch. A forge that cannot be asked proves
/// nothing, so the list is empty then.
pub type MergedHeads<'a> = &'a (dyn Fn(&Repo, &str) -> Vec<String> + Sync);

/// grid's branches at one moment, here and on the remote.
pub struct OwnTips {
    /// There is none where there is nowhere to land.
    pub base: Option<Base>,
    tips: HashMap<String, Tip>,
}

/// What merging one commit into another would do to the latter's files.
#[derive(PartialEq)]
enum TrialMerge {
    Unchanged,
    Changed,
    Conflict,
}

impl Repo<'_> {
    /// Whether the base holds all of the change up to `tip`, or held it once: merged, squashed or
    /// rebased.
    ///
    /// The proof is a commit of the base that merging `tip` would leave exactly as it is.
    pub(crate) fn is_merged(&self, tip: &str, base_tip: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, base_tip)? else { return Ok(false) };
        if fork == tip {
            return Ok(true);
        }
        let changed = self.differing_paths(&fork, tip)?;
        if changed.is_empty() {
            return Ok(!self.undoes_part_of(base_tip, &fork, tip)?);
        }
        if fork == base_tip {
            return Ok(false);
        }
        let mut candidates = self.commits_that_complete(&changed, &fork, base_tip)?;
        candidates.truncate(MAX_TRIAL_MERGES);
        candidates.push(base_tip.into());
        for commit in candidates {
            if self.already_contains(&commit, tip)? && !self.undoes_part_of(&commit, &fork, tip)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The commits of the base, oldest first, at which a change to `paths` could have become whole:
    /// the commit touches one of the paths, and by then the base has touched each of them.
    fn commits_that_complete(
        &self,
        paths: &[PathBuf],
        fork: &str,
        base_tip: &str,
    ) -> Result<Vec<String>> {
        let rows: Vec<String> = self
            .git()
            .subcommand("rev-list --first-parent --reverse --parents")
            .arg(format!("--max-count={MAX_BASE_COMMITS}"))
            .args([base_tip, &format!("^{fork}")])
            .lines()?;
        let mut commits = HashSet::new();
        let mut input = String::new();
        for row in &rows {
            let commit_and_first_parent: Vec<&str> = row.split(' ').take(2).collect();
            commits.insert(commit_and_first_parent[0].as_bytes());
            input += &commit_and_first_parent.join(" ");
            input.push('\n');
        }
        let log = self
            .git()
            .subcommand("diff-tree --stdin -r -z --name-only --no-renames --ignore-submodules=none")
            .stdin(input)
            .or_fail(Code::GitFailed)?
            .stdout;

        // The log has each commit's id, and then the paths that the commit touches.
        let paths: HashSet<&PathBuf> = paths.iter().collect();
        let mut untouched = paths.clone();
        let mut commit = String::new();
        let mut candidates = Vec::new();
        for field in nul_fields(&log) {
            if commits.contains(field) {
                commit = String::from_utf8_lossy(field).into_owned();
            } else if let Some(path) = paths.get(&path_of(field)) {
                untouched.remove(path);
                if untouched.is_empty() && candidates.last() != Some(&commit) {
                    candidates.push(commit.clone());
                }
            }
        }
        Ok(candidates)
    }

    /// Whether a branch has commits of its own, and they add up to no change. Such a branch passes
    /// [`is_merged`](Self::is_merged) only because none of its change can be missing.
    pub(crate) fn commits_cancel_out(&self, tip: &str, base_tip: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, base_tip)? else { return Ok(false) };
        if fork == tip {
            return Ok(false);
        }
        self.git()
            .subcommand("diff-tree --quiet -r --ignore-submodules=none")
            .args([&fork, tip])
            .says_yes()
    }

    /// Whether cherry-picking `commit` onto `tip` would change nothing.
    pub(crate) fn has_change_of(&self, tip: &str, commit: &str) -> Result<bool> {
        let Some(parent) = self.commit_of(&format!("{commit}^"))? else { return Ok(false) };
        // Merging with a sibling that has the files of `tip` is the same as the cherry-pick.
        let sibling = self.commit_tree(&tree_revision(tip), [parent], "Beside")?;
        self.already_contains(&sibling, commit)
    }

    /// Whether the branch takes back something that `base_commit` got from one of the branch's
    /// earlier commits. A diff from the fork cannot show that, since the two commits cancel out.
    fn undoes_part_of(&self, base_commit: &str, fork: &str, tip: &str) -> Result<bool> {
        if base_commit == fork {
            return Ok(false);
        }
        let earlier_commits: Vec<String> = self
            .git()
            .subcommand("rev-list --first-parent --skip=1")
            .arg(format!("--max-count={MAX_BRANCH_COMMITS}"))
            .args([tip, &format!("^{fork}")])
            .lines()?;
        for earlier in earlier_commits {
            if self.already_contains(base_commit, &earlier)? {
                let as_if_merged =
                    self.commit_tree(&tree_revision(base_commit), [earlier], "As if merged")?;
                return Ok(!self.already_contains(&as_if_merged, tip)?);
            }
        }
        Ok(false)
    }

    /// Whether the base lacks the change up to `tip` now, as it does again after a revert.
    pub(crate) fn base_lacks_change(&self, tip: &str, base_tip: &str) -> Result<bool> {
        if !self.is_merged(tip, base_tip)? {
            return Ok(true);
        }
        Ok(self.trial_merge(base_tip, tip)? == TrialMerge::Changed)
    }

    /// Whether `commit` has all of the change up to `tip`, so that merging `tip` would do nothing.
    fn already_contains(&self, commit: &str, tip: &str) -> Result<bool> {
        match self.trial_merge(commit, tip)? {
            TrialMerge::Unchanged => Ok(true),
            TrialMerge::Changed => Ok(false),
            TrialMerge::Conflict => self.has_same_files(commit, tip),
        }
    }

    /// Whether `commit` has each file that a branch changed just as the branch has it. A merge
    /// conflicts even so where git takes a file that both have deleted for one that was moved.
    fn has_same_files(&self, commit: &str, tip: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, commit)? else { return Ok(false) };
        let changed: HashSet<_> = self.differing_paths(&fork, tip)?.into_iter().collect();
        let differing = self.differing_paths(commit, tip)?;
        Ok(!changed.is_empty() && !differing.iter().any(|path| changed.contains(path)))
    }

    pub(crate) fn differing_paths(&self, one: &str, other: &str) -> Result<Vec<PathBuf>> {
        self.git()
            .subcommand("diff-tree -r -z --name-only --no-renames --ignore-submodules=none")
            .args([one, other])
            .path_list()
    }

    fn trial_merge(&self, into: &str, tip: &str) -> Result<TrialMerge> {
        let mut git = self.git();
        // A merge driver that keeps "ours" would make any change look merged.
        for driver in self.config.subsections("merge", "driver") {
            git = git.with_config(&format!("merge.{driver}.driver=false"));
        }
        let merge = git.subcommand("merge-tree --write-tree --no-messages").args([into, tip]);
        let Some(merged_tree) = merge.optional_text()? else { return Ok(TrialMerge::Conflict) };
        if merged_tree == self.tree_of(into)? {
            Ok(TrialMerge::Unchanged)
        } else {
            Ok(TrialMerge::Changed)
        }
    }

    /// Fetches, and then lists all of grid's branches. A fetch that is no older than `fetch_age` is reused.
    pub fn own_tips(&self, fetch_age: Duration) -> Result<OwnTips> {
        let base = match self.fetch(fetch_age) {
            Ok(base) => Some(base),
            Err(error) if matches!(Problem::of(&error).code, Code::NoRemote | Code::NoBase) => None,
            Err(error) => return Err(error),
        };
        let mut prefixes = self.own_branches().prefixes();
        let configured = &self.station.settings.worktree.branch_prefix;
        if !prefixes.contains(configured) {
            prefixes.push(configured.clone());
        }
        let mut folders = Vec::new();
        for prefix in &prefixes {
            folders.push(branch_ref(prefix.as_str()));
            folders.extend(base.as_ref().map(|base| base.tracking_ref_of(prefix.as_str())));
        }
        Ok(OwnTips { base, tips: self.tips(folders)? })
    }

    /// Whether the base lacks work on a bead: on its branch, here or on the remote, or at the
    /// commit `landed`. The commit `proven` is known to be merged.
    pub fn has_unmerged_work(
        &self,
        own: &OwnTips,
        place: &Place,
        landed: Option<&str>,
        proven: Option<&str>,
        merged_heads: MergedHeads,
    ) -> Result<bool> {
        let local = own.tips.get(&branch_ref(&place.branch));
        // Where there is nowhere to land, only a local branch can hold work.
        let Some(base) = &own.base else { return Ok(local.is_some()) };
        let pushed = own.tips.get(&base.tracking_ref_of(&place.branch));
        let mut heads: HashSet<&str> = local.iter().chain(&pushed).map(|tip| &*tip.sha).collect();
        heads.extend(landed);
        for head in heads {
            if proven != Some(head)
                && !self.proves_merge(head, base)?
                && !self.was_merged_by_forge(head, &place.branch, merged_heads)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the base, as it was last fetched, has had the change up to `head`. A commit that
    /// git lacks proves nothing.
    pub fn proves_merge(&self, head: &str, base: &Base) -> Result<bool> {
        Ok(self.commit_of(head)?.is_some() && self.is_merged(head, &self.base_tip(base)?)?)
    }

    /// Whether the forge has merged a pull request from `branch` that contained `tip`.
    pub(crate) fn was_merged_by_forge(
        &self,
        tip: &str,
        branch: &str,
        merged_heads: MergedHeads,
    ) -> bool {
        merged_heads(self, branch).iter().any(|head| self.is_part_of_proposal(tip, head))
    }

    /// Whether `commit` is, or leads up to, the `head` that a forge names for a pull request.
    pub fn is_part_of_proposal(&self, commit: &str, head: &str) -> bool {
        // A forge keeps the head when its branch is gone. This repository may have pruned it.
        commit == head
            || self.fetch_if_missing(head).is_ok()
                && self.is_ancestor(commit, head).unwrap_or(false)
    }

    pub(crate) fn fetch_if_missing(&self, commit: &str) -> Result<()> {
        // Any other text would be read as a refspec.
        let is_id = !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id && self.commit_of(commit)?.is_none() {
            self.run_locked(self.fetch_command().args([self.remote()?, commit]), &self.lock()?)?;
        }
        Ok(())
    }
}
