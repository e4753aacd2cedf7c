//! What differs in a checkout, seen so that no setting and no index flag can hide anything.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_model::{Code, text};
use grid_station::Repository;
use grid_sys::store;
use tempfile::TempDir;

use crate::Repo;
use crate::call::{Git, fields, path_of};
use crate::index::IndexFlags;

const DISTRUST: [&str; 6] = [
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.splitIndex=false",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Changed {
        staged: bool,
        deleted: bool,
    },
    Unmerged,
    Untracked,
    /// An ignored file outside any ignored folder. Such folders are caches, and are not listed.
    Ignored,
    /// A repository that git does not track, or a submodule with files that are not committed in it.
    Nested,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
}

impl Entry {
    pub(crate) fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self.kind, Kind::Changed { staged: true, .. })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Status {
    /// Absent on a branch with no commit.
    pub(crate) head: Option<String>,
    /// Absent when detached.
    pub(crate) branch: Option<String>,
    pub(crate) entries: Vec<Entry>,
    /// The ignored folders.
    pub(crate) caches: Vec<PathBuf>,
    pub(crate) index_flags: IndexFlags,
    /// The git directories of the submodules that are checked out, at any depth.
    pub(crate) modules: Vec<(PathBuf, PathBuf)>,
}

/// A copy of a checkout's index, which can be changed without a trace.
pub(crate) struct ScratchIndex {
    pub(crate) git: Git,
    _folder: TempDir,
}

impl ScratchIndex {
    pub(crate) fn of(git: Git, git_dir: &Path) -> Result<Self> {
        let (folder, index) =
            (TempDir::new().context("cannot make a temporary folder")?, git_dir.join("index"));
        let copy = folder.path().join("index");
        if store::found(fs::copy(&index, &copy), &index)?.is_some() {
            // git reads again each file that is as new as the index, so the copy must be no newer.
            File::open(&copy)?.set_modified(fs::metadata(&index)?.modified()?)?;
        }
        Ok(Self { git: git.env("GIT_INDEX_FILE", copy), _folder: folder })
    }
}

impl Repo<'_> {
    /// git for looking at, or staging, the files in `top`.
    pub(crate) fn strict_git(&self, top: &Path) -> Git {
        let git = DISTRUST.into_iter().fold(self.git_at(top), Git::with_config);
        // Where the filesystem keeps no modes, every file looks executable.
        let keeps_modes =
            fs::metadata(top.join(".git")).is_ok_and(|file| file.permissions().mode() & 0o100 == 0);
        let git =
            if top.join(".GIT").exists() { git } else { git.with_config("core.ignoreCase=false") };
        if keeps_modes { git.with_config("core.fileMode=true") } else { git }
    }

    pub(crate) fn hash_bytes(&self) -> usize {
        if self.config.get("extensions.objectformat") == Some("sha256") { 32 } else { 20 }
    }

    /// Takes no lock and writes nothing.
    pub(crate) fn status(&self, top: &Path, git_dir: &Path) -> Result<Status> {
        let git = self.strict_git(top);
        let mut index_flags =
            IndexFlags::of(git.clone(), &git_dir.join("index"), self.hash_bytes())?;
        if !index_flags.skipped.is_empty() && is_sparse(git.clone())? {
            index_flags.skipped.retain(|path| top.join(path).symlink_metadata().is_ok());
        }
        let scratch =
            index_flags.has_flags().then(|| ScratchIndex::of(git.clone(), git_dir)).transpose()?;
        let git = scratch.as_ref().map_or(git, |scratch| scratch.git.clone());
        index_flags.clear_flags(&git)?;
        // Threads cost more than they save, since many worktrees are looked at side by side.
        let output = git
            .with_config("core.preloadIndex=false")
            .arg("--no-optional-locks")
            .subcommand("status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --untracked-files=all --ignored=matching --ignore-submodules=dirty")
            .or_fail(Code::GitFailed)?;
        // git exits 0 after it has skipped a folder that it could not read.
        let is_blind = |line: &&str| {
            ["could not open", "could not stat", "Permission denied", "Input/output error"]
                .iter()
                .any(|words| line.contains(words))
        };
        if let Some(warning) = output
            .stderr
            .lines()
            .filter(|line| !line.contains("unable to access '/"))
            .find(is_blind)
        {
            bail!(Code::GitFailed.error(format!(
                "git status could not see everything: {}",
                text::one_line(warning)
            )));
        }
        let mut status = Status { index_flags, ..parse(&output.stdout) };
        for link in status.index_flags.gitlinks.clone() {
            self.add_submodule(&mut status, top, link)?;
        }
        Ok(status)
    }

    fn add_submodule(&self, status: &mut Status, top: &Path, link: PathBuf) -> Result<()> {
        let inner_top = top.join(&link);
        if !inner_top.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            return Ok(());
        }
        let has_work = match Repository::git_dir_of(&inner_top)? {
            None => fs::read_dir(&inner_top)?.next().is_some(),
            Some(git_dir) => {
                let inner = self.status(&inner_top, &git_dir)?;
                let (ignored, work): (Vec<_>, Vec<_>) =
                    inner.entries.into_iter().partition(|entry| entry.kind == Kind::Ignored);
                status.entries.extend(
                    ignored.into_iter().map(|entry| Entry { path: link.join(entry.path), ..entry }),
                );
                status.modules.push((link.clone(), git_dir.canonicalize()?));
                status
                    .modules
                    .extend(inner.modules.into_iter().map(|(path, dir)| (link.join(path), dir)));
                !work.is_empty()
            }
        };
        status.entries.extend(has_work.then_some(Entry { path: link, kind: Kind::Nested }));
        Ok(())
    }
}

fn is_sparse(git: Git) -> Result<bool> {
    Ok(git.subcommand("config --bool core.sparseCheckout").optional_text()?.as_deref()
        == Some("true"))
}

fn parse(listing: &[u8]) -> Status {
    let mut status = Status::default();
    for row in fields(listing) {
        let after =
            |words: usize| row.splitn(words + 1, |byte| *byte == b' ').last().unwrap_or_default();
        let value = || String::from_utf8_lossy(after(2)).into_owned();
        let (kind, path) = match row {
            [b'#', ..] => {
                if row.starts_with(b"# branch.oid ") {
                    status.head = Some(value()).filter(|head| head != "(initial)");
                } else if row.starts_with(b"# branch.head ") {
                    status.branch = Some(value()).filter(|branch| branch != "(detached)");
                }
                continue;
            }
            [b'1', _, index, file, ..] => {
                (Kind::Changed { staged: *index != b'.', deleted: *file == b'D' }, after(8))
            }
            [b'u', ..] => (Kind::Unmerged, after(10)),
            [b'!', .., b'/'] => {
                status.caches.push(path_of(after(1)));
                continue;
            }
            [b'!', ..] => (Kind::Ignored, after(1)),
            [b'?', .., b'/'] => (Kind::Nested, after(1)),
            _ => (Kind::Untracked, after(1)),
        };
        status.entries.push(Entry { path: path_of(path).components().collect(), kind });
    }
    status
}

/// Brings the index up to date with the files that the entries name.
pub(crate) fn stage(git: &Git, entries: &[&Entry]) -> Result<()> {
    let (gone, present): (Vec<&&Entry>, Vec<_>) =
        entries.iter().partition(|entry| matches!(entry.kind, Kind::Changed { deleted: true, .. }));
    // A removal that is staged already has no file to read.
    for (options, entries) in [("--force-remove", gone), ("--add --remove --replace", present)] {
        if !entries.is_empty() {
            git.clone()
                .subcommand(&format!("update-index {options} -z --stdin"))
                .stdin_paths(entries.iter().map(|entry| &entry.path))
                .run()?;
        }
    }
    Ok(())
}
