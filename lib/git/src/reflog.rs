//! Reading where a ref has been.

use std::fs;
use std::path::Path;

use anyhow::Result;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::repo::Repo;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct ReflogEntry {
    /// The commit to which the ref was moved.
    pub(crate) commit: String,
    /// What moved it, such as `commit: Add a test`.
    pub(crate) cause: String,
}

impl Repo<'_> {
    /// The reflog of a ref in `git_dir`, oldest first unless it is in a reftable. It is empty if
    /// there is none.
    pub(crate) fn reflog(&self, git_dir: &Path, name: &str) -> Result<Vec<ReflogEntry>> {
        let entry =
            |commit: &str, cause: &str| ReflogEntry { commit: commit.into(), cause: cause.into() };
        if self.common_dir().join("reftable").exists() {
            let git = self.git().env("GIT_DIR", git_dir).with_config("log.showSignature=false");
            let log = git.subcommand("log --walk-reflogs --ignore-missing").arg("--format=%H %gs");
            let rows = log.args([name, "--"]).text()?;
            let rows = rows.lines().filter_map(|row| row.split_once(' '));
            return Ok(rows.map(|(commit, cause)| entry(commit, cause)).collect());
        }
        // Reading the file saves a run of git.
        read_reflog(&git_dir.join("logs").join(name))
    }
}

/// Reads a reflog's file, in which a line is `OLD NEW WHO WHEN\tCAUSE`.
pub(crate) fn read_reflog(path: &Path) -> Result<Vec<ReflogEntry>> {
    let bytes = store::found(fs::read(path), path)?.unwrap_or_default();
    let mut entries = Vec::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        if let Some(commit) = line.split(' ').nth(1) {
            let cause = line.split_once('\t').map_or("", |(_, cause)| cause);
            entries.push(ReflogEntry { commit: commit.into(), cause: cause.replace('\0', "") });
        }
    }
    Ok(entries)
}
