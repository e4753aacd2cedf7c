//! Proving that a branch's change is in the base, though its commits may not be.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use grid_core::{Code, Place, Problem};

use crate::Repo;
use crate::call::{fields, path_of};
use crate::repo::local;

/// How many of the base's latest commits are read, and how many of those are merged with.
const SCANNED: &str = "--max-count=2000";
const TRIED: usize = 50;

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
            .verb("diff-tree -r -z --name-only --no-renames --ignore-submodules=none")
            .args([&fork, tip])
            .listed()?
            .into_iter()
            .collect();
        if changed.is_empty() || fork == base_tip {
            return Ok(changed.is_empty());
        }
        let commits = self
            .git()
            .verb("rev-list --first-parent --reverse --parents")
            .args([SCANNED, base_tip, &format!("^{fork}")])
            .lines()?;
        let pairs =
            commits.iter().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ") + "\n");
        let log = self
            .git()
            .verb("diff-tree --stdin -r -z --name-only --no-renames --ignore-submodules=none")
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
            if self.absorbs(&commit, tip)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn absorbs(&self, commit: &str, tip: &str) -> Result<bool> {
        // A merge driver that keeps "ours" would make any change look merged.
        let drivers = self.config.subsections("merge", "driver");
        let git = drivers
            .iter()
            .fold(self.git(), |git, name| git.set(&format!("merge.{name}.driver=false")));
        let Some(merged) =
            git.verb("merge-tree --write-tree --no-messages").args([commit, tip]).maybe_text()?
        else {
            return Ok(false);
        };
        Ok(merged == self.git().verb("rev-parse").arg(format!("{commit}^{{tree}}")).text()?)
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
                return Ok(!self.tips([local(&place.branch)])?.is_empty());
            }
            fetched => fetched?,
        };
        let tips = self.tips([local(&place.branch), base.mirror(&place.branch)])?;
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
