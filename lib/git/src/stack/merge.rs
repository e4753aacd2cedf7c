//! Merging trees and making merge commits, with no checkout.

use std::collections::HashSet;

use anyhow::{Result, bail};
use grid_model::Code;

use super::remote::FetchedBase;
use crate::call::nul_fields;
use crate::objects::path_in;
use crate::repo::Repo;

/// What a branch has changed beyond the base, and beyond its stack base if it has one.
#[derive(Clone, Copy)]
pub struct OwnChange<'a> {
    pub head: &'a str,
    pub stack_base: Option<&'a str>,
}

pub enum Merged {
    Tree(String),
    /// With the paths that conflict.
    Conflict(Vec<String>),
}

impl Repo<'_> {
    /// Merges two commits.
    pub fn merge(&self, one: &str, other: &str) -> Result<Merged> {
        let output = self
            .git()
            .subcommand("merge-tree --write-tree --name-only --no-messages -z")
            .args([one, other])
            .output()?;
        // git prints the merged tree's id. After a conflict it adds the paths, and exits 1.
        let mut fields = nul_fields(&output.stdout).map(|it| String::from_utf8_lossy(it).into());
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok(Merged::Tree(tree)),
            (Some(1), Some(_)) => {
                let paths: Vec<String> = fields.collect();
                // Some conflicts, such as that of a moved folder, name no path.
                Ok(Merged::Conflict(if paths.is_empty() { vec![".".into()] } else { paths }))
            }
            _ => bail!(output.failure(Code::GitFailed)),
        }
    }

    /// Makes a branch's own change to a tree, and nothing of what the branch is built on.
    pub fn apply_change(
        &self,
        tree: &str,
        base: &FetchedBase,
        change: OwnChange,
    ) -> Result<Merged> {
        if change.stack_base.is_none() && tree == base.tree {
            return self.merge(&base.tip, change.head);
        }
        // With these parents, git takes the start of the own change as the merge's base.
        let stack_base = change.stack_base.filter(|commit| *commit != base.tip);
        let parents = stack_base.into_iter().chain([base.tip.as_str()]);
        self.merge(&self.commit_tree(tree, parents, "Beside")?, change.head)
    }

    /// Whether the base shows no trace of a merge of the branch with the last of these changes, which
    /// is built on the others. One of those may have been merged whole, by itself.
    pub fn shows_no_merge_of(&self, base: &FetchedBase, changes: &[OwnChange]) -> Result<bool> {
        let mut tree = base.tree.clone();
        for (index, change) in changes.iter().enumerate() {
            let Merged::Tree(next) = self.apply_change(&tree, base, *change)? else {
                return Ok(false);
            };
            if next == tree && index + 1 < changes.len() {
                continue;
            }
            let start = self.merge_base(change.head, change.stack_base.unwrap_or(&base.tip))?;
            let wanted = self.differing_paths(start.as_ref().unwrap_or(&base.tip), change.head)?;
            if next == tree || self.differing_paths(&tree, &next)?.len() < wanted.len() {
                return Ok(false);
            }
            tree = next;
        }
        Ok(true)
    }

    /// A commit that has this tree and contains all of these commits. It is one of them, if one
    /// will do.
    pub fn join(&self, tree: &str, commits: &[&str], message: &str) -> Result<String> {
        let newest: Vec<String> =
            self.plain_git().subcommand("merge-base --independent").args(commits).lines()?;
        let mut seen = HashSet::new();
        let mut parents = commits.to_vec();
        parents.retain(|commit| seen.insert(*commit));
        match &newest[..] {
            [only] if self.tree_of(only)? == tree => return Ok(only.clone()),
            [_] => {}
            _ => parents.retain(|commit| newest.iter().any(|new| new == commit)),
        }
        self.commit_as_user(tree, &parents, message)
    }

    /// Makes a commit that is to be published: in the user's name, and signed if the user's are.
    pub fn commit_as_user(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let message = self.signed_off(message)?;
        let mut git = self.git().without_hooks().subcommand("commit-tree").arg(tree).stdin(message);
        if self.config.is_on("commit.gpgsign") {
            git = git.arg("--gpg-sign");
        }
        for parent in parents {
            git = git.args(["-p", parent]);
        }
        Ok(self.durably(|| git.or_fail(Code::CommitFailed))?.text())
    }

    /// Whether the base, as it was fetched, holds the change up to `head`, which is said to be merged.
    pub fn holds_merged(&self, base: &FetchedBase, head: &str) -> Result<bool> {
        // This one merge is the proof, unless the base has changed the same lines since.
        if matches!(self.merge(&base.tip, head), Ok(Merged::Tree(tree)) if tree == base.tree) {
            return Ok(true);
        }
        self.fetch_if_missing(head)?;
        self.proves_merge(head, &base.base)
    }

    /// The files that the base has as an earlier commit of a merged branch had them, and not as its
    /// `head` has. A merge by rebase does that, as it replays commits that the branch had undone.
    pub fn files_merged_otherwise(&self, base: &FetchedBase, head: &str) -> Result<Vec<String>> {
        let range = ["--no-merges".into(), format!("{}..{head}", base.tip)];
        let commits = self.commits(&range)?;
        let changes: Vec<_> = commits.iter().flat_map(|commit| &commit.changes).collect();
        let names = changes.iter().flat_map(|it| [head, &base.tip].map(|at| path_in(at, &it.path)));
        let ids = self.object_ids(names)?;
        let mut paths = Vec::new();
        for change in changes {
            let merged = ids.get(&path_in(&base.tip, &change.path));
            if merged == change.blob.as_ref() && merged != ids.get(&path_in(head, &change.path)) {
                paths.push(change.path.to_string_lossy().into_owned());
            }
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}
