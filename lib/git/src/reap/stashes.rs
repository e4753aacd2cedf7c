//! Reading a repository's stash.

use anyhow::{Result, bail};
use grid_model::Code;

use crate::call::Git;

/// One entry of the stash.
pub(super) struct Stash {
    /// The name by which git knows the entry, such as `stash@{0}`.
    pub(super) name: String,
    /// The branch on which the entry was made, where that can be told.
    pub(super) branch: Option<String>,
}

pub(super) fn list_stashes(git: Git) -> Result<Vec<Stash>> {
    let output = git.clone().subcommand("rev-parse -q --verify refs/stash").output()?;
    // git also exits 1 for a broken ref, but then it prints a warning.
    if output.status.code() == Some(1) && output.stderr.is_empty() {
        return Ok(Vec::new());
    }
    if !output.status.success() {
        bail!(output.failure(Code::GitFailed));
    }
    let mut subjects: Vec<String> = git
        .with_config("log.showSignature=false")
        .subcommand("log --walk-reflogs --format=%s refs/stash --")
        .lines()?;
    // Without its reflog, the stash is still one entry.
    if subjects.is_empty() {
        subjects.push(String::new());
    }
    let mut stashes = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        stashes.push(Stash { name: format!("stash@{{{index}}}"), branch: branch_in(subject) });
    }
    Ok(stashes)
}

/// Only the subject of an entry's commit says where the entry was made: `WIP on BRANCH: ...`, or
/// `On BRANCH: ...` if it was given a message.
fn branch_in(subject: &str) -> Option<String> {
    let rest = subject.strip_prefix("WIP on ").or(subject.strip_prefix("On "))?;
    let (branch, _) = rest.split_once(':')?;
    // A detached `HEAD` is written as `(no branch)`.
    if branch.contains(' ') { None } else { Some(branch.into()) }
}
