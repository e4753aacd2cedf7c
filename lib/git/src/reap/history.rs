//! The commits that only a worktree's own folder in git keeps alive.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;

use crate::Repo;
use crate::call::Git;
use crate::repo::branch_ref;

impl Repo<'_> {
    /// Every commit that a worktree's `HEAD` or branch has been at, or that its own refs name.
    pub(super) fn remembered(&self, admin: &Path, branch: &str) -> Result<BTreeSet<String>> {
        if self.config.get("extensions.refstorage") == Some("reftable") {
            let git = self.git().env("GIT_DIR", admin);
            let logged = git
                .clone()
                .subcommand("rev-list --walk-reflogs --ignore-missing HEAD")
                .arg(branch_ref(branch))
                .arg("--")
                .lines()?;
            let named = git
                .subcommand("rev-list --no-walk --ignore-missing HEAD --glob=refs/worktree --")
                .lines()?;
            return Ok(logged.into_iter().chain(named).collect());
        }
        // Reading the files saves two runs of git for each worktree.
        let mut files = vec![
            admin.join("HEAD"),
            admin.join("logs/HEAD"),
            self.common().join("logs").join(branch_ref(branch)),
        ];
        crate::files::walk(&admin.join("refs"), |path, about| {
            files.extend(about.is_file().then(|| path.into()));
            Ok(true)
        })?;
        let is_commit = |word: &&str| {
            word.len() == 2 * self.hash_bytes()
                && word.bytes().all(|byte| byte.is_ascii_hexdigit())
                && word.bytes().any(|byte| byte != b'0')
        };
        let mut commits = BTreeSet::new();
        for file in files {
            let bytes = store::found(fs::read(&file), &file)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            commits.extend(
                text.lines()
                    .flat_map(|line| line.split(' ').take(2))
                    .filter(is_commit)
                    .map(String::from),
            );
        }
        Ok(commits)
    }
}

/// The repositories of a worktree's submodules, which git keeps in its folder for that worktree.
pub(super) fn modules(git_dir: &Path) -> Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![git_dir.join("modules")]);
    while let Some(folder) = folders.pop() {
        if folder.join("HEAD").is_file() && folder.join("objects").is_dir() {
            folders.push(folder.join("modules"));
            found.push(folder);
        } else {
            for entry in store::found(fs::read_dir(&folder), &folder)?.into_iter().flatten() {
                folders.push(entry?.path());
            }
        }
    }
    Ok(found)
}

/// The commits that `commits` reach and `known` do not. Ids that git lacks count for nothing.
pub(super) fn beyond(
    git: Git,
    commits: &BTreeSet<String>,
    known: &HashSet<String>,
) -> Result<HashSet<String>> {
    let doubtful: String = commits
        .iter()
        .filter(|commit| !known.contains(*commit))
        .map(|commit| format!("{commit}\n"))
        .collect();
    if doubtful.is_empty() {
        return Ok(HashSet::new());
    }
    let input = doubtful + &known.iter().map(|commit| format!("^{commit}\n")).collect::<String>();
    Ok(offline(git)
        .subcommand("rev-list --ignore-missing --stdin")
        .stdin(input)
        .lines()?
        .into_iter()
        .collect())
}

pub(super) fn has_all(git: Git, objects: &HashSet<String>) -> Result<bool> {
    let input: String = objects.iter().map(|object| format!("{object}\n")).collect();
    Ok(!offline(git).subcommand("cat-file --batch-check").stdin(input).text()?.contains(" missing"))
}

/// A replaced commit could pass for one on the remote, and a partial clone would fetch each id.
fn offline(git: Git) -> Git {
    git.env("GIT_NO_LAZY_FETCH", "1").arg("--no-replace-objects")
}
