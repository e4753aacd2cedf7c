//! What differs in a checkout, read so that no setting and no index flag can hide anything.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Code, text};
use grid_station::Repository;

use crate::call::{Git, nul_fields, path_of};
use crate::index::{IndexFlags, ScratchIndex};
use crate::local_files::join_caches_that_ignore_themselves;
use crate::private;
use crate::repo::Repo;

/// Overrides for the settings with which git would trust a cache, and not look at a file.
const STRICT_CONFIG: [&str; 6] = [
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.splitIndex=false",
];

/// What `git status` warns of when it skips something that it cannot read.
const UNREADABLE_WARNINGS: [&str; 4] =
    ["could not open", "could not stat", "Permission denied", "Input/output error"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Changed {
        /// Whether the index differs from `HEAD`.
        staged: bool,
        /// Whether the file is gone from the index or from the disk. Whatever is at its path now has
        /// an entry of its own.
        deleted: bool,
    },
    Unmerged,
    Untracked,
    /// An ignored file outside any ignored folder.
    Ignored,
    /// A repository that git does not track, or a submodule with files that are not committed in
    /// it.
    Nested,
}

/// A path that differs from `HEAD`.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// The path from the top of the checkout.
    pub(crate) path: PathBuf,
    pub(crate) kind: EntryKind,
}

impl Entry {
    /// The path as text, which is how markers store it and how messages show it.
    pub(crate) fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self.kind, EntryKind::Changed { staged: true, .. })
    }
}

/// The [`name`](Entry::name) of each entry.
pub(crate) fn names_of<C: FromIterator<String>>(entries: &[&Entry]) -> C {
    entries.iter().map(|entry| entry.name()).collect()
}

/// A submodule that is checked out.
#[derive(Debug)]
pub(crate) struct Submodule {
    /// The path from the top of the outermost checkout.
    pub(crate) path: PathBuf,
    pub(crate) git_dir: PathBuf,
}

#[derive(Debug, Default)]
pub(crate) struct Status {
    /// The commit of `HEAD`. A branch with no commit has none.
    pub(crate) head: Option<String>,
    /// The branch that is checked out. A detached `HEAD` has none.
    pub(crate) branch: Option<String>,
    pub(crate) entries: Vec<Entry>,
    /// The files in these are not among the entries.
    pub(crate) ignored_folders: Vec<PathBuf>,
    pub(crate) index_flags: IndexFlags,
    /// The submodules at any depth.
    pub(crate) submodules: Vec<Submodule>,
}

impl Status {
    pub(crate) fn entries_of(&self, kind: EntryKind) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }
}

impl Repo<'_> {
    /// A git command for reading or staging the files in `top`, which overlooks no change.
    pub(crate) fn strict_git(&self, top: &Path) -> Git {
        let mut git = self.git_at(top);
        for assignment in STRICT_CONFIG {
            git = git.with_config(assignment);
        }
        let filesystem_ignores_case = top.join(".GIT").exists();
        if !filesystem_ignores_case {
            git = git.with_config("core.ignoreCase=false");
        }
        // Where the filesystem keeps no modes, every file looks executable, the `.git` file too.
        let filesystem_keeps_modes =
            fs::metadata(top.join(".git")).is_ok_and(|file| file.permissions().mode() & 0o100 == 0);
        if filesystem_keeps_modes {
            git = git.with_config("core.fileMode=true");
        }
        git
    }

    /// The status of the checkout `top`, with its submodules. Takes no lock and writes nothing.
    pub(crate) fn status(&self, top: &Path, git_dir: &Path) -> Result<Status> {
        self.status_by(without_writing(self.strict_git(top)), top, git_dir)
    }

    /// Like [`status`](Self::status), but git may write into the index what it has found out. It
    /// reads each file of a new checkout whole, again and again, until it has done that.
    pub(crate) fn refreshing_status(&self, top: &Path, git_dir: &Path) -> Result<Status> {
        self.status_by(self.strict_git(top).without_hooks(), top, git_dir)
    }

    fn status_by(&self, mut git: Git, top: &Path, git_dir: &Path) -> Result<Status> {
        let is_contained = self.contained_place(top).is_some();
        if is_contained {
            // A running agent could replace a submodule's `.git` between a look at it and its use.
            git = git.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", top);
        }
        let mut index_flags =
            IndexFlags::read(git.clone(), &git_dir.join("index"), self.config.hash_bytes())?;
        if !index_flags.skip_worktree.is_empty() && is_sparse(git.clone())? {
            index_flags.is_sparse = true;
            // A file that a sparse checkout leaves out has not been deleted.
            index_flags.skip_worktree.retain(|path| top.join(path).symlink_metadata().is_ok());
        }
        let mut status = if index_flags.hides_files() {
            let scratch = ScratchIndex::copy_of(git, git_dir)?;
            index_flags.unhide_files(&scratch.git())?;
            run_status(scratch.git())?
        } else {
            run_status(git)?
        };
        join_caches_that_ignore_themselves(&mut status, top);
        for gitlink in &index_flags.gitlinks {
            let inner = Repository::git_dir_of(&top.join(gitlink))?;
            match inner {
                Some(inner) if is_contained && !private::is_genuine(&inner, git_dir) => {
                    status.entries.push(Entry { path: gitlink.clone(), kind: EntryKind::Nested });
                }
                inner => self.add_submodule(&mut status, top, gitlink, inner)?,
            }
        }
        status.index_flags = index_flags;
        Ok(status)
    }

    /// The status of a checkout in which nobody tries to hide anything, without its submodules.
    pub(crate) fn quick_status(&self, top: &Path) -> Result<Status> {
        run_status(without_writing(self.git_at(top)))
    }

    /// Adds to a checkout's status what the submodule at `path` holds.
    fn add_submodule(
        &self,
        status: &mut Status,
        top: &Path,
        path: &Path,
        git_dir: Option<PathBuf>,
    ) -> Result<()> {
        let folder = top.join(path);
        if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(());
        }
        let mut has_work = false;
        if let Some(git_dir) = git_dir {
            let git_dir = git_dir.canonicalize()?;
            let inner = self.status(&folder, &git_dir)?;
            for entry in inner.entries {
                if entry.kind == EntryKind::Ignored {
                    status.entries.push(Entry { path: path.join(entry.path), ..entry });
                } else {
                    has_work = true;
                }
            }
            let ignored_folders = inner.ignored_folders.iter();
            status.ignored_folders.extend(ignored_folders.map(|folder| path.join(folder)));
            status.submodules.push(Submodule { path: path.into(), git_dir });
            for submodule in inner.submodules {
                status.submodules.push(Submodule { path: path.join(submodule.path), ..submodule });
            }
        } else {
            // The submodule is not checked out, so anything in its folder was put there by someone.
            has_work = fs::read_dir(&folder)?.next().is_some();
        }
        if has_work {
            status.entries.push(Entry { path: path.into(), kind: EntryKind::Nested });
        }
        Ok(())
    }
}

pub(crate) fn is_sparse(git: Git) -> Result<bool> {
    let value = git.subcommand("config --bool core.sparseCheckout").optional_text()?;
    Ok(value.as_deref() == Some("true"))
}

fn without_writing(git: Git) -> Git {
    git.arg("--no-optional-locks")
}

fn run_status(git: Git) -> Result<Status> {
    let output = git
        // Threads cost more than they save, since many worktrees are looked at side by side.
        .with_config("core.preloadIndex=false")
        .subcommand("status --porcelain=v2 -z --branch --no-ahead-behind --no-renames")
        .args(["--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty"])
        .or_fail(Code::GitFailed)?;
    // git exits 0 after it has skipped a folder that it could not read.
    if let Some(warning) = output.stderr.lines().find(|line| warns_of_unreadable_path(line)) {
        let warning = text::one_line(warning);
        bail!(Code::GitFailed.error(format!("git status could not see everything: {warning}")));
    }
    Ok(parse(&output.stdout))
}

fn warns_of_unreadable_path(line: &str) -> bool {
    // An absolute path is outside the checkout, as the user's own ignore file is.
    let is_outside = line.contains("unable to access '/");
    !is_outside && UNREADABLE_WARNINGS.iter().any(|warning| line.contains(warning))
}

/// Reads the "porcelain format version 2" of git-status(1).
fn parse(listing: &[u8]) -> Status {
    let mut status = Status::default();
    for row in nul_fields(listing) {
        if let Some(head) = row.strip_prefix(b"# branch.oid ") {
            status.head = header_value(head, "(initial)");
        } else if let Some(branch) = row.strip_prefix(b"# branch.head ") {
            status.branch = header_value(branch, "(detached)");
        } else if row.starts_with(b"!") && row.ends_with(b"/") {
            status.ignored_folders.push(path_of(after_words(row, 1)));
        } else if !row.starts_with(b"#") {
            status.entries.push(parse_entry(row));
        }
    }
    status
}

/// A header's value, unless it is git's `placeholder` for having none.
fn header_value(value: &[u8], placeholder: &str) -> Option<String> {
    let value = String::from_utf8_lossy(value);
    if value == placeholder { None } else { Some(value.into_owned()) }
}

fn parse_entry(row: &[u8]) -> Entry {
    let kind = match row {
        [b'1', _, index, file, ..] => {
            // `DA` is a file that was taken out of the index, and then marked with `git add -N`.
            let deleted = matches!((index, file), (b'D', b'.') | (_, b'D'));
            EntryKind::Changed { staged: *index != b'.', deleted }
        }
        [b'u', ..] => EntryKind::Unmerged,
        [b'!', ..] => EntryKind::Ignored,
        // With `--untracked-files=all`, git lists a folder only if it is a repository.
        [b'?', .., b'/'] => EntryKind::Nested,
        _ => EntryKind::Untracked,
    };
    let words_before_path = match kind {
        EntryKind::Changed { .. } => 8,
        EntryKind::Unmerged => 10,
        EntryKind::Ignored | EntryKind::Nested | EntryKind::Untracked => 1,
    };
    // Collecting the components drops the slash at the end of a folder.
    let path = path_of(after_words(row, words_before_path)).components().collect();
    Entry { path, kind }
}

fn after_words(row: &[u8], words: usize) -> &[u8] {
    row.splitn(words + 1, |byte| *byte == b' ').last().unwrap_or_default()
}

/// Brings the index up to date with the files that the entries name.
pub(crate) fn stage(git: &Git, entries: &[&Entry]) -> Result<()> {
    let (deleted, others): (Vec<&Entry>, Vec<&Entry>) = entries
        .iter()
        .partition(|entry| matches!(entry.kind, EntryKind::Changed { deleted: true, .. }));
    update_index(git, "--force-remove", &deleted)?;
    // `--remove` is for a conflict that was resolved by deleting the file.
    update_index(git, "--add --remove --replace", &others)
}

fn update_index(git: &Git, options: &str, entries: &[&Entry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    git.clone()
        .subcommand(&format!("update-index {options} -z --stdin"))
        .stdin_paths(entries.iter().map(|entry| &entry.path))
        .run()
}
