//! Reading a repository's stash.

use anyhow::{Result, bail};
use grid_model::Code;
use jiff::Timestamp;

use crate::call::Git;

/// One entry of the stash.
pub(super) struct Stash {
    /// The name by which git knows the entry, such as `stash@{0}`.
    pub(super) name: String,
    /// The branch on which the entry was made, where that can be told.
    pub(super) branch: Option<String>,
    /// Absent if git has no log of the stash.
    pub(super) origin: Option<StashOrigin>,
}

pub(super) struct StashOrigin {
    /// When the entry was made, to the second.
    pub(super) at: Timestamp,
    /// The commit that was checked out then.
    pub(super) commit: String,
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
    let mut rows: Vec<String> = git
        .with_config("log.showSignature=false")
        .subcommand("log --walk-reflogs")
        .args(["--format=%ct %P%x00%s", "refs/stash", "--"])
        .lines()?;
    // Without its reflog, the stash is still one entry.
    if rows.is_empty() {
        rows.push(String::new());
    }
    let mut stashes = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let (origin, subject) = row.split_once('\0').unwrap_or_default();
        let name = format!("stash@{{{index}}}");
        stashes.push(Stash { name, branch: branch_in(subject), origin: origin_in(origin) });
    }
    Ok(stashes)
}

fn origin_in(time_and_parents: &str) -> Option<StashOrigin> {
    let mut words = time_and_parents.split(' ');
    let at = Timestamp::from_second(words.next()?.parse().ok()?).ok()?;
    Some(StashOrigin { at, commit: words.next()?.into() })
}

/// Only the subject of an entry's commit says where the entry was made: `WIP on BRANCH: ...`, or
/// `On BRANCH: ...` if it was given a message.
pub(crate) fn branch_in(subject: &str) -> Option<String> {
    let rest = subject.strip_prefix("WIP on ").or(subject.strip_prefix("On "))?;
    let (branch, _) = rest.split_once(':')?;
    // A detached `HEAD` is written as `(no branch)`.
    if branch.contains(' ') { None } else { Some(branch.into()) }
}
