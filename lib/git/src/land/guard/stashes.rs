//! Changes that came from somebody else's stash.
//!
//! All worktrees share one stash. On a clean tree `git stash` saves nothing, so the `git stash pop`
//! that follows takes whatever entry a person has there.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use grid_model::report::WithheldKind;
use grid_model::text;

use super::{DELETED, Finding};
use crate::land::{Landing, RemoteBranch};
use crate::objects::{Change, Commit, path_in};
use crate::reap::branch_in;
use crate::repo::Repo;
use crate::tree::Tree;

/// Of a larger file, only the start is compared line by line.
const MOST_BYTES: u64 = 4 << 20;

impl Repo<'_> {
    pub(crate) fn stash_ids(&self) -> Result<BTreeSet<String>> {
        Ok(self.reflog(self.common_dir(), "refs/stash")?.into_iter().map(|it| it.commit).collect())
    }

    /// These entries, each with its changes to tracked files and its untracked ones.
    fn stashes<'a>(&self, ids: impl Iterator<Item = &'a String>) -> Result<Vec<Commit>> {
        let read = |ids: Vec<String>| {
            if ids.is_empty() {
                return Ok(Vec::new());
            }
            let options = ["--no-walk", "--ignore-missing", "--diff-merges=first-parent"];
            self.commits(&options.map(String::from).into_iter().chain(ids).collect::<Vec<_>>())
        };
        let mut stashes = read(ids.cloned().collect())?;
        for untracked in read(stashes.iter().filter_map(|it| it.parents.get(2).cloned()).collect())?
        {
            if let Some(stash) =
                stashes.iter_mut().find(|it| it.parents.get(2) == Some(&untracked.id))
            {
                stash.changes.extend(untracked.changes);
            }
        }
        Ok(stashes)
    }
}

impl Tree<'_> {
    /// Notes the stash's entries, since one that is popped leaves no trace.
    pub(crate) fn note_stashes(&mut self) -> Result<()> {
        let ids = self.repo.stash_ids()?;
        if ids.is_subset(&self.marker.stashes) {
            return Ok(());
        }
        self.marker.stashes.extend(ids);
        self.save_marker()
    }
}

impl Landing<'_> {
    /// Also puts each entry that was taken back into the stash.
    pub(super) fn changes_from_stashes(
        &self,
        commits: &[Commit],
        remote: &RemoteBranch,
    ) -> Result<Vec<Finding>> {
        let repo = self.tree.repo;
        let marker = &self.tree.marker;
        let listed = repo.stash_ids()?;
        let mut versions: HashMap<&Path, Vec<&Change>> = HashMap::new();
        for change in commits.iter().flat_map(|commit| &commit.changes) {
            versions.entry(&change.path).or_default().push(change);
        }
        let mut findings = Vec::new();
        for stash in repo.stashes(listed.union(&marker.stashes))? {
            let subject = stash.message.lines().next().unwrap_or("");
            if branch_in(subject).as_ref() == Some(&self.tree.place.branch) {
                continue;
            }
            let reason =
                format!("has changes from the stash entry \"{}\"", text::head(subject, 60));
            let mut found = Vec::new();
            for stashed in &stash.changes {
                let Some(versions) = versions.get(stashed.path.as_path()) else { continue };
                for change in self.versions_with_change(&stash, stashed, versions, remote)? {
                    found.push(Finding {
                        kind: WithheldKind::Stash,
                        path: change.path.clone(),
                        blob: Some(change.blob.clone().unwrap_or(DELETED.into())),
                        reason: reason.clone(),
                    });
                }
            }
            // An entry that is still there was applied whole, or else the likeness is chance.
            let is_taken = !listed.contains(&stash.id);
            let paths: HashSet<&Path> =
                found.iter().map(|finding| finding.path.as_path()).collect();
            let was_taken = found.iter().any(|it| marker.reported.contains(&(it.kind, it.name())));
            if found.is_empty() || !(is_taken || was_taken || paths.len() == stash.changes.len()) {
                continue;
            }
            if is_taken && !self.is_dry_run {
                repo.git().subcommand("stash store -q -m").args([subject, &stash.id]).run()?;
            }
            findings.extend(found);
        }
        Ok(findings)
    }

    /// Those versions of a file that are the stashed one, or that have every line which it added.
    /// If it added none, those that lack every line which it removed.
    fn versions_with_change<'c>(
        &self,
        stash: &Commit,
        stashed: &Change,
        versions: &[&'c Change],
        remote: &RemoteBranch,
    ) -> Result<Vec<&'c Change>> {
        let lines_at = |commits: &[&str]| {
            self.lines_of(commits.iter().map(|commit| path_in(commit, &stashed.path)).collect())
        };
        let in_stash = self.lines_of(stashed.blob.iter().map(OsString::from).collect())?;
        let before = lines_at(&[stash.parents.first().unwrap_or(&stash.id)])?;
        let published = lines_at(&remote.published())?;
        let added = &(&in_stash - &before) - &published;
        let removed = &(&before - &in_stash) & &published;
        let mut matching = Vec::new();
        for &version in versions {
            let lines = self.lines_of(version.blob.iter().map(OsString::from).collect())?;
            let has_change = if version.blob == stashed.blob {
                true
            } else if added.is_empty() {
                !removed.is_empty() && removed.is_disjoint(&lines)
            } else {
                added.is_subset(&lines)
            };
            if has_change {
                matching.push(version);
            }
        }
        Ok(matching)
    }

    fn lines_of(&self, names: Vec<OsString>) -> Result<HashSet<Vec<u8>>> {
        let mut lines = HashSet::new();
        self.tree.repo.read_objects(&names, |_, object| {
            let mut bytes = Vec::new();
            object.content.take(MOST_BYTES).read_to_end(&mut bytes)?;
            let trimmed = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
            lines.extend(trimmed.filter(|line| !line.is_empty()).map(Vec::from));
            Ok(())
        })?;
        Ok(lines)
    }
}
