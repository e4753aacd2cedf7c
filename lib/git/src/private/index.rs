//! Making in the real index the changes that were made in a private one.
//!
//! The private file itself never comes home: git checks the paths that it is told to add, and not
//! those that it finds in an index.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use grid_model::Code;

use crate::call::{Git, nul_fields, path_of};

/// A row of `git ls-files -t --stage`: `TAG MODE ID STAGE\tPATH`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    fn path(self) -> &'a [u8] {
        self.0.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default()
    }

    fn word(self, index: usize) -> &'a [u8] {
        self.0.split(|byte| *byte == b' ').nth(index).unwrap_or_default()
    }

    /// Whether this is a side of a conflict that has been resolved. A landing looks at such files.
    fn is_resolved(self) -> bool {
        self.word(0) == b"U"
    }

    fn is_left_out_by_sparse_checkout(self) -> bool {
        self.word(0) == b"S"
    }
}

fn listing(git: &Git, index: &Path) -> Result<Vec<u8>> {
    let list = git.clone().env("GIT_INDEX_FILE", index);
    Ok(list.subcommand("ls-files -z -t --stage --resolve-undo").or_fail(Code::GitFailed)?.stdout)
}

/// `start` is the index that `private` began as. Returns whether the real one has changed.
pub(super) fn import_index(git: &Git, start: &Path, private: &Path) -> Result<bool> {
    if fs::read(start).ok() == Some(fs::read(private)?) {
        return Ok(false);
    }
    let listings = [listing(git, start)?, listing(git, private)?];
    let [before, after] =
        [0, 1].map(|it| nul_fields(&listings[it]).map(Row).collect::<HashSet<_>>());
    let differing: Vec<&Row> = before.symmetric_difference(&after).collect();
    let Some(first) = differing.first() else { return Ok(false) };
    let paths: BTreeSet<&[u8]> = differing.iter().map(|row| row.path()).collect();
    let rows: Vec<Row> = after.iter().copied().filter(|row| paths.contains(row.path())).collect();
    ensure_objects_exist(git, &rows)?;

    // The mode 0 removes a path, and git remembers the conflict that it ends.
    let no_id = vec![b'0'; first.word(2).len()];
    let removals = paths.iter().flat_map(|path| [b"0 ", &no_id[..], b"\t", path, b"\0"].concat());
    let mut commands = Vec::new();
    for is_resolved in [true, false] {
        commands.extend(removals.clone());
        for row in rows.iter().filter(|row| row.is_resolved() == is_resolved) {
            commands.extend(&row.0[2..]);
            commands.push(0);
        }
    }
    git.clone().subcommand("update-index -z --add --replace --index-info").stdin(commands).run()?;
    let left_out = rows.iter().filter(|row| row.is_left_out_by_sparse_checkout());
    let left_out: Vec<_> = left_out.map(|row| path_of(row.path())).collect();
    if !left_out.is_empty() {
        git.clone()
            .subcommand("update-index --skip-worktree -z --stdin")
            .stdin_paths(left_out)
            .run()?;
    }
    Ok(true)
}

/// An index that names an object which is missing would fail every `git gc` of the repository.
fn ensure_objects_exist(git: &Git, rows: &[Row]) -> Result<()> {
    let files = rows.iter().filter(|row| row.word(1) != b"160000");
    let ids = files.map(|row| OsStr::from_bytes(row.word(2)));
    let found = git.clone().subcommand("cat-file -z --batch-check").stdin_paths(ids).text()?;
    if found.lines().any(|line| line.ends_with(" missing")) {
        return Err(Code::GitFailed.error("the sandbox's index names a missing object").into());
    }
    Ok(())
}
