//! What `git status` does not show of an index: submodules, and files that are flagged as unchanged.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Code;
use grid_sys::store;

use crate::call::{Git, fields, path_of};

const GITLINK: u32 = 0o160000;
const ASSUME_UNCHANGED: u16 = 0x8000;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct IndexFlags {
    pub(crate) assumed: Vec<PathBuf>,
    pub(crate) skipped: Vec<PathBuf>,
    pub(crate) gitlinks: Vec<PathBuf>,
}

impl IndexFlags {
    pub(crate) fn of(git: Git, index: &Path, hash_bytes: usize) -> Result<Self> {
        let bytes = store::found(fs::read(index), index)?.unwrap_or_default();
        if is_plain(&bytes, hash_bytes).is_some() {
            return Ok(Self::default());
        }
        let mut found = Self::default();
        let listing = git.subcommand("ls-files -z -v --stage").or_fail(Code::GitFailed)?.stdout;
        for row in fields(&listing) {
            let path = path_of(row.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default());
            let lists = [
                (row[0].is_ascii_lowercase(), &mut found.assumed),
                (row[0].eq_ignore_ascii_case(&b'S'), &mut found.skipped),
                (row[1..].starts_with(b" 160000"), &mut found.gitlinks),
            ];
            lists.into_iter().filter(|(is, _)| *is).for_each(|(_, list)| list.push(path.clone()));
        }
        Ok(found)
    }

    pub(crate) fn has_flags(&self) -> bool {
        !self.assumed.is_empty() || !self.skipped.is_empty()
    }

    pub(crate) fn clear_flags(&self, git: &Git) -> Result<()> {
        for (option, paths) in
            [("--no-assume-unchanged", &self.assumed), ("--no-skip-worktree", &self.skipped)]
        {
            if !paths.is_empty() {
                git.clone()
                    .subcommand("update-index")
                    .args([option, "-z", "--stdin"])
                    .stdin_paths(paths)
                    .run()?;
            }
        }
        Ok(())
    }
}

/// Proves that an index has no oddity, which saves a run of git for nearly every worktree. It knows
/// only version 2 of the format (see gitformat-index), which cannot hold the skip-worktree flag.
fn is_plain(index: &[u8], hash_bytes: usize) -> Option<()> {
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_be_bytes(bytes.get(at..at + 4)?.try_into().ok()?));
    let body = index.strip_prefix(b"DIRC\0\0\0\x02")?;
    let mut rest = body.get(4..body.len().checked_sub(hash_bytes)?)?;
    for _ in 0..number(body, 0)? {
        let flags = number(rest, 38 + hash_bytes)? as u16;
        let name = usize::from(flags & 0xfff);
        if flags & ASSUME_UNCHANGED != 0 || name == 0xfff || number(rest, 24)? == GITLINK {
            return None;
        }
        rest = rest.get((42 + hash_bytes + name + 8) & !7..)?;
    }
    // An extension that starts in lower case changes what the entries mean.
    while let Some(first) = rest.first() {
        rest = rest.get(8 + number(rest, 4)? as usize..).filter(|_| first.is_ascii_uppercase())?;
    }
    Some(())
}
