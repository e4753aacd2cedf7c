//! A checkout's index: what `git status` does not show of it, and copies of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use grid_model::Code;
use grid_sys::store;
use tempfile::TempDir;

use crate::call::{Git, nul_fields, path_of};

/// The entries of an index whose changes `git status` can miss.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct IndexFlags {
    pub(crate) assume_unchanged: Vec<PathBuf>,
    pub(crate) skip_worktree: Vec<PathBuf>,
    /// Whether a sparse checkout leaves files out. Those are not in `skip_worktree`.
    pub(crate) is_sparse: bool,
    /// The submodules, and other repositories that were added as links to one of their commits.
    pub(crate) gitlinks: Vec<PathBuf>,
}

impl IndexFlags {
    pub(crate) fn read(git: Git, index: &Path, hash_bytes: usize) -> Result<Self> {
        let mut flags = Self::default();
        let bytes = store::found(fs::read(index), index)?.unwrap_or_default();
        if is_plain(&bytes, hash_bytes) == Some(true) {
            return Ok(flags);
        }
        let listing = git.subcommand("ls-files -z -v --stage").or_fail(Code::GitFailed)?.stdout;
        // A row is `TAG MODE ID STAGE\tPATH`.
        for row in nul_fields(&listing) {
            let tag = row[0];
            let path = path_of(row.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default());
            if tag.is_ascii_lowercase() {
                flags.assume_unchanged.push(path.clone());
            }
            if tag.eq_ignore_ascii_case(&b'S') {
                flags.skip_worktree.push(path.clone());
            }
            if row[1..].starts_with(b" 160000") {
                flags.gitlinks.push(path);
            }
        }
        Ok(flags)
    }

    /// Whether git has been told not to look at some file.
    pub(crate) fn hides_files(&self) -> bool {
        !self.assume_unchanged.is_empty() || !self.skip_worktree.is_empty()
    }

    /// Takes the flags that hide files off the index that `git` uses.
    pub(crate) fn unhide_files(&self, git: &Git) -> Result<()> {
        clear_flag(git, "--no-assume-unchanged", &self.assume_unchanged)?;
        clear_flag(git, "--no-skip-worktree", &self.skip_worktree)
    }
}

/// The arguments that name all of a checkout but these repositories in it. `git add` would enter them.
pub(crate) fn all_but(inner: impl IntoIterator<Item: AsRef<Path>>) -> Vec<OsString> {
    let mut arguments = vec![OsString::from("--"), OsString::from(".")];
    for path in inner {
        let mut exclusion = OsString::from(":(exclude,literal)");
        exclusion.push(path.as_ref());
        arguments.push(exclusion);
    }
    arguments
}

fn clear_flag(git: &Git, option: &str, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    git.clone().subcommand("update-index").args([option, "-z", "--stdin"]).stdin_paths(paths).run()
}

// The layout of an index, from gitformat-index(5). An entry is ten numbers, an object id, two bytes
// of flags and a name, padded with NULs to a multiple of eight bytes.
const VERSION_2_SIGNATURE: &[u8] = b"DIRC\0\0\0\x02";
const MODE_OFFSET: usize = 24;
const ID_OFFSET: usize = 40;
const GITLINK_MODE: u32 = 0o160000;
const ASSUME_UNCHANGED_FLAG: u16 = 0x8000;
/// The bits of the flags that give the name's length. All are set for a name that is longer still.
const NAME_LENGTH_MASK: u16 = 0xfff;

/// Whether the index provably has no [`IndexFlags`], which saves a run of git for nearly every
/// worktree. Returns `None` for an index that is cut short, or of a version other than 2. Version 2
/// cannot hold the skip-worktree flag.
fn is_plain(index: &[u8], hash_bytes: usize) -> Option<bool> {
    let body = index.strip_prefix(VERSION_2_SIGNATURE)?;
    let entry_count = u32_at(body, 0)?;
    let checksum_offset = body.len().checked_sub(hash_bytes)?;
    let mut rest = body.get(4..checksum_offset)?;
    let flags_offset = ID_OFFSET + hash_bytes;
    for _ in 0..entry_count {
        let flags = u16::from_be_bytes(*rest.get(flags_offset..)?.first_chunk()?);
        let name_length = flags & NAME_LENGTH_MASK;
        if flags & ASSUME_UNCHANGED_FLAG != 0
            || name_length == NAME_LENGTH_MASK
            || u32_at(rest, MODE_OFFSET)? == GITLINK_MODE
        {
            return Some(false);
        }
        let length_with_one_nul = flags_offset + 2 + usize::from(name_length) + 1;
        rest = rest.get(length_with_one_nul.next_multiple_of(8)..)?;
    }
    // An extension is four letters, a length and its data. If the first letter is not a capital,
    // the extension changes what the entries mean.
    while let Some(first_letter) = rest.first() {
        if !first_letter.is_ascii_uppercase() {
            return Some(false);
        }
        rest = rest.get(8 + u32_at(rest, 4)? as usize..)?;
    }
    Some(true)
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Whether the index in `git_dir` may have the extension in which git notes the conflicts that
/// were resolved.
pub(crate) fn may_remember_conflicts(git_dir: &Path) -> Result<bool> {
    let index = git_dir.join("index");
    let bytes = store::found(fs::read(&index), &index)?.unwrap_or_default();
    Ok(memchr::memmem::find(&bytes, b"REUC").is_some())
}

/// A copy of a checkout's index, which can be changed without leaving a trace.
pub(crate) struct ScratchIndex {
    git: Git,
    folder: TempDir,
}

impl ScratchIndex {
    /// Copies the index in `git_dir`. If that folder has none, the scratch index starts empty.
    pub(crate) fn copy_of(git: Git, git_dir: &Path) -> Result<Self> {
        let folder = TempDir::new().context("cannot make a temporary folder")?;
        let index = git_dir.join("index");
        let copy = folder.path().join("index");
        copy_index(&index, &copy)?;
        // Objects are still synced, but this index need not outlive a power cut.
        let git = git.with_config("core.fsync=committed").env("GIT_INDEX_FILE", copy);
        Ok(Self { git, folder })
    }

    /// Keeps git from reading the files that were written in the same second as the index. It then
    /// misses a change that was made within that second, so the caller must find those itself.
    pub(crate) fn trust_times(&self) -> Result<()> {
        let later = SystemTime::now() + Duration::from_secs(2);
        Ok(File::open(self.folder.path().join("index"))?.set_modified(later)?)
    }

    /// A git command that uses the copy. It must be run before this value is dropped.
    pub(crate) fn git(&self) -> Git {
        self.git.clone()
    }
}

/// Moves an index, if there is one. The worktrees folder and git's own folder may be on two
/// filesystems.
pub(crate) fn move_index(from: &Path, to: &Path) -> Result<()> {
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    copy_index(from, to)?;
    store::sync(to)
}

fn copy_index(from: &Path, to: &Path) -> Result<()> {
    if store::found(fs::copy(from, to), from)?.is_some() {
        // git reads again each file that is as new as the index, so the copy must be no newer.
        File::open(to)?.set_modified(fs::metadata(from)?.modified()?)?;
    }
    Ok(())
}
