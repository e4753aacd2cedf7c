//! The commits that a worktree keeps alive, and whether anything else does.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use grid_sys::store;

use crate::call::Git;
use crate::files::{self, Descend};
use crate::repo::{Repo, branch_ref};

impl Repo<'_> {
    /// Every commit that a worktree's `HEAD` or branch has been at, or that its own refs name.
    pub(super) fn visited_commits(&self, git_dir: &Path, branch: &str) -> Result<BTreeSet<String>> {
        if self.config.uses_reftable() {
            self.visited_commits_from_git(git_dir, branch)
        } else {
            // Reading the files saves two runs of git for each worktree.
            self.visited_commits_from_files(git_dir, branch)
        }
    }

    fn visited_commits_from_git(&self, git_dir: &Path, branch: &str) -> Result<BTreeSet<String>> {
        let git = self.git().env("GIT_DIR", git_dir);
        let logged: BTreeSet<String> = git
            .clone()
            .subcommand("rev-list --walk-reflogs --ignore-missing")
            .args(["HEAD", &branch_ref(branch), "--"])
            .lines()?;
        let named: BTreeSet<String> = git
            .subcommand("rev-list --no-walk --ignore-missing HEAD --glob=refs/worktree --")
            .lines()?;
        Ok(logged.into_iter().chain(named).collect())
    }

    fn visited_commits_from_files(&self, git_dir: &Path, branch: &str) -> Result<BTreeSet<String>> {
        let mut refs_and_logs = vec![
            git_dir.join("HEAD"),
            git_dir.join("logs/HEAD"),
            self.common_dir().join("logs").join(branch_ref(branch)),
        ];
        files::walk(&git_dir.join("refs"), |path, metadata| {
            if metadata.is_file() {
                refs_and_logs.push(path.into());
            }
            Ok(Descend::Enter)
        })?;
        let id_length = 2 * self.config.hash_bytes();
        let mut commits = BTreeSet::new();
        for file in refs_and_logs {
            let bytes = store::found(fs::read(&file), &file)?.unwrap_or_default();
            // A ref is one id, and a line of a reflog starts with two: the old and the new.
            for line in String::from_utf8_lossy(&bytes).lines() {
                let ids = line.split(' ').take(2).filter(|word| is_object_id(word, id_length));
                commits.extend(ids.map(String::from));
            }
        }
        Ok(commits)
    }
}

/// An id of all zeros stands for no object.
fn is_object_id(word: &str, id_length: usize) -> bool {
    word.len() == id_length
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.bytes().any(|byte| byte != b'0')
}

/// Those of `commits`, and of their ancestors, that none of `tips` contains. Ids that git lacks
/// count for nothing.
pub(super) fn not_reachable_from(
    git: Git,
    commits: &BTreeSet<String>,
    tips: &HashSet<String>,
) -> Result<HashSet<String>> {
    let mut revisions = String::new();
    for commit in commits {
        if !tips.contains(commit) {
            revisions += &format!("{commit}\n");
        }
    }
    if revisions.is_empty() {
        return Ok(HashSet::new());
    }
    for tip in tips {
        revisions += &format!("^{tip}\n");
    }
    with_real_objects_only(git)
        .subcommand("rev-list --ignore-missing --stdin")
        .stdin(revisions)
        .lines()
}

pub(super) fn has_all_objects(git: Git, ids: &HashSet<String>) -> Result<bool> {
    let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
    let listing =
        with_real_objects_only(git).subcommand("cat-file --batch-check").stdin(input).text()?;
    Ok(!listing.contains(" missing"))
}

/// A replaced commit could pass for one on the remote, and a partial clone would fetch each id.
fn with_real_objects_only(git: Git) -> Git {
    git.env("GIT_NO_LAZY_FETCH", "1").arg("--no-replace-objects")
}
