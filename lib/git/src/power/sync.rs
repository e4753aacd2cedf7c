//! Putting on the disk what git itself does not: folders, registrations and working files.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::Code;
use grid_station::Repository;
use grid_sys::{Env, store};

use crate::call::{Git, nul_fields, path_of};
use crate::config::Config;
use crate::files::{self, Descend, FileTime};
use crate::index::ScratchIndex;
use crate::marker::{MARKER_FILE, Marker};
use crate::private;
use crate::stale_locks::GitLocks;
use crate::tree::Tree;

/// The deadline of git for a supervisor, which reads no settings.
const GIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Syncs the folders of a git directory that have gained or lost an object or a ref since then. git
/// syncs such a file before it renames it, and never the folder that holds the new name.
pub(crate) fn sync_folders_of(git_dir: &Path, since: FileTime) -> Result<()> {
    store::sync_all(changed_folders(git_dir, since)?)
}

fn changed_folders(git_dir: &Path, since: FileTime) -> Result<Vec<PathBuf>> {
    let mut changed = Vec::new();
    let objects = git_dir.join("objects");
    // The folders of loose objects hold many files, and no folders.
    let mut folders: Vec<PathBuf> = subfolders(&objects)?;
    folders.extend([objects, git_dir.join("reftable")]);
    let mut waiting = vec![git_dir.join("refs")];
    while let Some(folder) = waiting.pop() {
        // There is a folder for each open bead. One with two links is known to hold no others.
        if !folder.metadata().is_ok_and(|it| it.nlink() == 2) {
            waiting.extend(subfolders(&folder)?);
        }
        folders.push(folder);
    }
    for folder in folders {
        if FileTime::of(&folder) >= Some(since) {
            changed.push(folder);
        }
    }
    Ok(changed)
}

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in store::found(fs::read_dir(folder), folder)?.into_iter().flatten() {
        // Another git may be deleting the folder.
        let Some(entry) = store::found(entry, folder)? else { break };
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// Syncs a folder and all that is in it.
pub(crate) fn sync_tree(top: &Path) -> Result<()> {
    let mut changes = Changes::new(top, FileTime::EARLIEST);
    changes.add_tree(top)?;
    changes.sync()
}

/// Syncs what `git worktree add` has written. git ignores a registration whose `gitdir` is empty,
/// and fails on one in which only other files are, so `gitdir` comes last.
pub(crate) fn sync_registration(top: &Path, git_dir: &Path) -> Result<()> {
    let names = ["locked", "HEAD", "commondir", "config.worktree", "info/sparse-checkout"];
    let mut first = names.map(|name| git_dir.join(name)).to_vec();
    first.push(top.join(".git"));
    store::sync_all(first)?;
    store::sync(&git_dir.join("gitdir"))
}

/// Syncs what an agent has done in the worktree at `top`: its files, and its commits. This does
/// nothing in a folder that is not one of grid's worktrees.
///
/// `known_git_dir` is what the `.git` file led to before a sandbox could replace it.
pub fn sync_worktree(top: &Path, known_git_dir: Option<&Path>, env: &Env) -> Result<()> {
    let Some(git_dir) = Repository::git_dir_of(top)? else { return Ok(()) };
    if known_git_dir.is_some_and(|known| known != git_dir) {
        return sync_tree(top);
    }
    let Some(marker) = store::read_cache::<Marker>(&git_dir.join(MARKER_FILE)) else {
        return Ok(());
    };
    let repository = Repository::around(top)?;
    let mut git = Git::with_env(env, top, GIT_TIMEOUT, GitLocks::of(&repository))
        .without_hooks()
        .with_config("core.fsmonitor=false");
    if private::has_had_sandbox(&git_dir) {
        // A file whose filter does not run only looks changed.
        git = private::guarded(git.clone(), &Config::read(git)?, &["false".into()]);
    }
    let since = checked_out_at(&marker);
    let mut changes = Changes::in_files(git.clone(), top, &git_dir, since)?;
    if has_git_been_used(&git_dir, since) {
        if let Some(checkout) = &marker.checkout {
            changes.add_files_staged_since(git, &checkout.commit)?;
        }
        changes.add_tree(&git_dir)?;
        changes.add_objects_and_refs(&repository.common)?;
    }
    changes.sync()
}

/// When the files were checked out. All in a worktree that somebody made by hand counts as changed,
/// since no later check could tell a torn file there.
fn checked_out_at(marker: &Marker) -> FileTime {
    marker.checkout.as_ref().map_or(FileTime::EARLIEST, |checkout| checkout.written_at)
}

fn has_git_been_used(git_dir: &Path, since: FileTime) -> bool {
    let traces = ["index", "HEAD", "logs/HEAD", "reftable"];
    traces.iter().any(|name| FileTime::of(&git_dir.join(name)) > Some(since))
}

impl Tree<'_> {
    /// Syncs the files that have changed since then, apart from those that git ignores.
    pub(crate) fn sync_files(&self, since: FileTime) -> Result<()> {
        let mut changes =
            Changes::in_files(self.strict_git(), &self.place.path, &self.git_dir, since)?;
        changes.add_tree(&self.git_dir.join("modules"))?;
        changes.sync()
    }

    /// Syncs what the pending command has written. Once the marker has forgotten the command, a
    /// file that came back torn would pass for work.
    pub(crate) fn sync_files_of_command(&self) -> Result<()> {
        match self.marker.pending_command.as_ref().and_then(|command| command.start.as_ref()) {
            Some(start) => self.sync_files(start.at),
            None => Ok(()),
        }
    }

    /// Syncs the commits and the staged files that a person's own git may have made here.
    pub(crate) fn sync_objects_of_others(&self) -> Result<()> {
        let mut changes = Changes::new(&self.place.path, checked_out_at(&self.marker));
        if has_git_been_used(&self.git_dir, changes.since) {
            changes.add_objects_and_refs(self.repo.common_dir())?;
        }
        changes.sync()
    }

    /// Syncs these paths of the worktree, with all below them and the folders above them.
    pub(crate) fn sync_paths(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let mut changes = Changes::new(&self.place.path, FileTime::EARLIEST);
        for path in paths {
            changes.add(path.as_ref())?;
        }
        changes.sync()
    }
}

/// Lists every file that git does not ignore, and once more each that is not the one in the index.
/// [`Changes`] finds edits by their exact times, so git need not read any file for this.
fn list_files(git: Git, git_dir: &Path) -> Result<Vec<u8>> {
    let index = ScratchIndex::copy_of(git, git_dir)?;
    index.trust_times()?;
    let list =
        index.git().subcommand("ls-files -z -t --cached --modified --others --exclude-standard");
    Ok(list.or_fail(Code::GitFailed)?.stdout)
}

/// The files and folders in and around a worktree that are to be synced together.
struct Changes<'a> {
    top: &'a Path,
    since: FileTime,
    paths: BTreeSet<PathBuf>,
    /// The worktree's folders that have been looked at, changed or not.
    seen_folders: HashSet<PathBuf>,
}

impl<'a> Changes<'a> {
    fn new(top: &'a Path, since: FileTime) -> Self {
        Self { top, since, paths: BTreeSet::new(), seen_folders: HashSet::new() }
    }

    /// The changes among the files that a landing could commit. Where git cannot list those, as on
    /// a cluster's node that lacks it, every changed file is taken.
    fn in_files(git: Git, top: &'a Path, git_dir: &Path, since: FileTime) -> Result<Self> {
        let mut changes = Self::new(top, since);
        let Ok(listing) = list_files(git, git_dir) else {
            changes.add_tree(top)?;
            return Ok(changes);
        };
        // A row is a letter, a blank and a path. `?` is for untracked, and `C` for modified.
        for row in nul_fields(&listing) {
            let path = path_of(row.get(2..).unwrap_or_default());
            if matches!(row[0], b'?' | b'C') && changes.may_have_moved(&path) {
                changes.paths.insert(top.join(&path));
            }
            changes.add(&path)?;
        }
        Ok(changes)
    }

    /// Whether a folder above the file has changed. A file keeps its time when its folder is renamed.
    fn may_have_moved(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        folders.any(|folder| FileTime::of(&self.top.join(folder)) >= Some(self.since))
    }

    /// Adds the files in which the index differs from `commit`, as after `git mv` of a folder.
    fn add_files_staged_since(&mut self, git: Git, commit: &str) -> Result<()> {
        let diff = git.subcommand("diff-index --cached --name-only -z").args([commit, "--"]);
        let Ok(paths) = diff.path_list() else { return self.add_tree(self.top) };
        for path in paths {
            self.paths.insert(self.top.join(&path));
            self.add(&path)?;
        }
        Ok(())
    }

    /// Adds what has changed at a path of the worktree, below it, and on the way to it.
    fn add(&mut self, path: &Path) -> Result<()> {
        for folder in path.ancestors().skip(1) {
            if self.seen_folders.contains(folder) {
                break;
            }
            self.seen_folders.insert(folder.into());
            self.add_if_changed(self.top.join(folder));
        }
        self.add_tree(&self.top.join(path))
    }

    fn add_tree(&mut self, top: &Path) -> Result<()> {
        files::walk(top, |path, metadata| {
            if FileTime::changed(metadata) >= self.since {
                self.paths.insert(path.into());
            }
            Ok(if files::can_list(metadata) { Descend::Enter } else { Descend::Skip })
        })
    }

    /// Adds the new objects and refs themselves, which a git that grid did not set up has not synced.
    fn add_objects_and_refs(&mut self, common_dir: &Path) -> Result<()> {
        for folder in changed_folders(common_dir, self.since)? {
            for name in store::names(&folder).unwrap_or_default() {
                self.add_if_changed(folder.join(name));
            }
            self.paths.insert(folder);
        }
        self.add_tree(&common_dir.join("lfs/objects"))
    }

    fn add_if_changed(&mut self, path: PathBuf) {
        if FileTime::of(&path) >= Some(self.since) {
            self.paths.insert(path);
        }
    }

    fn sync(self) -> Result<()> {
        store::sync_all(self.paths)
    }
}
