//! Proving that a branch's change is in the base, though its commits may not be.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem};
use grid_station::Place;

use crate::Repo;
use crate::call::{fields, path_of};
use crate::repo::branch_ref;

/// How many of the base's latest commits are read, and how many of those are merged with.
const SCANNED: &str = "--max-count=2000";
const TRIED: usize = 50;
/// How far back in the branch a part that was merged by itself is looked for.
const EARLIER: &str = "--max-count=100";

impl Repo<'_> {
    /// Whether the base holds all of a commit's change, or held it once: merged, squashed or rebased.
    ///
    /// The proof is a commit of the base that merging `tip` would leave exactly as it is.
    pub(crate) fn is_merged(&self, tip: &str, base_tip: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, base_tip)? else { return Ok(false) };
        if fork == tip {
            return Ok(true);
        }
        let changed: HashSet<_> = self
            .git()
            .subcommand("diff-tree -r -z --name-only --no-renames --ignore-submodules=none")
            .args([&fork, tip])
            .path_list()?
            .into_iter()
            .collect();
        if changed.is_empty() || fork == base_tip {
            return Ok(changed.is_empty() && !self.undoes_part_of(base_tip, &fork, tip)?);
        }
        let commits = self
            .git()
            .subcommand("rev-list --first-parent --reverse --parents")
            .args([SCANNED, base_tip, &format!("^{fork}")])
            .lines()?;
        let pairs =
            commits.iter().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ") + "\n");
        let log = self
            .git()
            .subcommand("diff-tree --stdin -r -z --name-only --no-renames --ignore-submodules=none")
            .stdin(pairs.collect::<String>())
            .or_fail(Code::GitFailed)?
            .stdout;
        // The change can be whole only at a commit by which each of its files has been touched.
        let ids: HashSet<_> =
            commits.iter().filter_map(|line| line.split(' ').next()).map(str::as_bytes).collect();
        let (mut untouched, mut candidates, mut commit) = (changed.clone(), Vec::new(), &b""[..]);
        for field in fields(&log) {
            if ids.contains(field) {
                commit = field;
            } else if changed.contains(&path_of(field)) {
                untouched.remove(&path_of(field));
                if untouched.is_empty() && candidates.last() != Some(&commit) {
                    candidates.push(commit);
                }
            }
        }
        let candidates = candidates.into_iter().take(TRIED).map(String::from_utf8_lossy);
        for commit in candidates.chain([base_tip.into()]) {
            if self.absorbs(&commit, tip)? && !self.undoes_part_of(&commit, &fork, tip)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a branch's own commits come to nothing. Such a one is merged only in that no change
    /// of it can be missing.
    pub(crate) fn is_empty(&self, tip: &str, base_tip: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, base_tip)?.filter(|fork| fork != tip) else {
            return Ok(false);
        };
        let diff = self.git().subcommand("diff-tree --quiet -r --ignore-submodules=none");
        Ok(diff.args([&fork, tip]).optional_output()?.is_some())
    }

    /// Whether picking `commit` onto `tip` would change nothing.
    pub(crate) fn has_change_of(&self, tip: &str, commit: &str) -> Result<bool> {
        let Some(parent) = self.commit_of(&format!("{commit}^"))? else { return Ok(false) };
        let beside =
            self.commit_tree(&format!("{tip}^{{tree}}"), [&parent].into_iter(), "Beside")?;
        self.absorbs(&beside, commit)
    }

    /// Whether the branch takes back something that `commit` got from one of its earlier commits.
    /// From the fork that cannot be seen, since the two cancel out.
    fn undoes_part_of(&self, commit: &str, fork: &str, tip: &str) -> Result<bool> {
        let earlier = self
            .git()
            .subcommand("rev-list --first-parent --skip=1")
            .args([EARLIER, tip, &format!("^{fork}")])
            .lines()?;
        for taken in earlier.iter().filter(|_| commit != fork) {
            if self.absorbs(commit, taken)? {
                let as_if_merged = self.commit_tree(
                    &format!("{commit}^{{tree}}"),
                    [taken].into_iter(),
                    "As if merged",
                )?;
                return Ok(!self.absorbs(&as_if_merged, tip)?);
            }
        }
        Ok(false)
    }

    /// Whether the base lacks a commit's change now, as it does again after a revert.
    pub(crate) fn base_lacks_change(&self, tip: &str, base_tip: &str) -> Result<bool> {
        Ok(!self.is_merged(tip, base_tip)? || self.merge_changes(base_tip, tip)? == Some(true))
    }

    fn absorbs(&self, commit: &str, tip: &str) -> Result<bool> {
        Ok(self.merge_changes(commit, tip)? == Some(false))
    }

    /// Whether merging `tip` would change `commit`. A conflict gives no answer.
    fn merge_changes(&self, commit: &str, tip: &str) -> Result<Option<bool>> {
        // A merge driver that keeps "ours" would make any change look merged.
        let drivers = self.config.subsections("merge", "driver");
        let git = drivers
            .iter()
            .fold(self.git(), |git, name| git.with_config(&format!("merge.{name}.driver=false")));
        let merged = git
            .subcommand("merge-tree --write-tree --no-messages")
            .args([commit, tip])
            .optional_text()?;
        let before = || self.git().subcommand("rev-parse").arg(format!("{commit}^{{tree}}")).text();
        merged.map(|merged| Ok(merged != before()?)).transpose()
    }

    /// Whether the base lacks work on a bead: on its branch, here or on the remote, or at `landed`.
    ///
    /// `merged_heads` names the commits that the forge has merged from a branch.
    pub fn has_unmerged_work(
        &self,
        place: &Place,
        landed: Option<&str>,
        age: Duration,
        merged_heads: crate::MergedHeads,
    ) -> Result<bool> {
        let base = match self.fetch(age) {
            // Where there is nowhere to land, only a branch here can hold work.
            Err(error) if [Code::NoRemote, Code::NoBase].contains(&Problem::of(&error).code) => {
                return Ok(!self.tips([branch_ref(&place.branch)])?.is_empty());
            }
            fetched => fetched?,
        };
        let tips = self.tips([branch_ref(&place.branch), base.tracking_ref_of(&place.branch)])?;
        let mut heads: HashSet<_> = tips.into_values().map(|tip| tip.sha).collect();
        // A head that git has forgotten since has no ref left, and nothing to be merged from.
        heads.extend(landed.map(|head| self.commit_of(head)).transpose()?.flatten());
        for head in heads {
            if !self.is_merged(&head, &self.base_tip(&base)?)?
                && !self.was_merged_by_forge(&head, &place.branch, merged_heads)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A forge that cannot be asked proves nothing.
    pub(crate) fn was_merged_by_forge(
        &self,
        tip: &str,
        branch: &str,
        merged_heads: crate::MergedHeads,
    ) -> bool {
        merged_heads(self, branch).iter().any(|head| self.is_ancestor(tip, head).unwrap_or(false))
    }
}
