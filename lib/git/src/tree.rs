//! A bead's worktree, proven to be where and what its name says.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::report::Worktree;
use grid_model::{Code, Problem, text};
use grid_station::{Place, Repository};
use grid_sys::store;

use crate::call::Git;
use crate::marker::{MARKER_FILE, Marker};
use crate::registration::{self, is_being_made};
use crate::repo::{Repo, branch_ref, current_branch};
use crate::stale_locks::GitLocks;
use crate::status::{Entry, EntryKind, Status};

/// What git keeps in a git directory while an operation is unfinished, and what to call the
/// operation.
const OPERATIONS: [(&str, &str); 7] = [
    ("MERGE_HEAD", "a merge"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("BISECT_LOG", "a bisection"),
];

/// A worktree that belongs to its bead, and whose first checkout is complete.
pub(crate) struct Tree<'a> {
    pub(crate) repo: &'a Repo<'a>,
    pub(crate) place: Place,
    /// The worktree's own git directory, under `.git/worktrees`.
    pub(crate) git_dir: PathBuf,
    pub(crate) marker: Marker,
}

/// What is at a bead's path.
pub(crate) enum AtPath<'a> {
    Nothing,
    /// A worktree whose first checkout never finished.
    HalfMade,
    Tree(Box<Tree<'a>>),
}

impl<'a> Repo<'a> {
    /// Looks at a bead's path. Anything there that is not that bead's worktree is refused.
    pub(crate) fn find(&'a self, place: &Place) -> Result<AtPath<'a>> {
        let path = &place.path;
        let Some(metadata) = store::found(path.symlink_metadata(), path)? else {
            return Ok(AtPath::Nothing);
        };
        if !metadata.is_dir() || path.canonicalize()? != *path {
            bail!(out_of_scope(path, "is not a folder of its own under the worktrees folder"));
        }
        let Some(git_dir) = self.linked_git_dir(path)? else {
            if self.is_half_made(place)? {
                return Ok(AtPath::HalfMade);
            }
            bail!(out_of_scope(
                path,
                "is not a worktree of this repository: its .git file is missing or leads elsewhere"
            ));
        };
        if registration::worktree_path(&git_dir)?.as_ref() != Some(path) {
            bail!(out_of_scope(path, "is registered with git under another path"));
        }
        if is_being_made(&git_dir) {
            return Ok(AtPath::HalfMade);
        }
        let git = self.git_at(path);
        if self.config.is_on("extensions.worktreeconfig") {
            let top = git.clone().subcommand("rev-parse --show-toplevel").text()?;
            if Path::new(&top) != path {
                bail!(out_of_scope(path, "is set up so that git acts on another folder"));
            }
        }
        let marker = match store::read::<Marker>(&git_dir.join(MARKER_FILE))? {
            Some(marker) if marker.bead == place.bead.as_str() => marker,
            // A worktree that somebody made by hand, on the bead's branch, is adopted.
            None if current_branch(git)?.as_ref() == Some(&place.branch) => Marker::new(place)?,
            _ => bail!(out_of_scope(path, "is another worktree, which was moved here")),
        };
        Ok(AtPath::Tree(Box::new(Tree { repo: self, place: place.clone(), git_dir, marker })))
    }

    /// The git directory that a folder's `.git` file leads to, if that is a registration of this
    /// repository.
    fn linked_git_dir(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let Some(git_dir) = Repository::git_dir_of(folder)? else { return Ok(None) };
        let Ok(git_dir) = git_dir.canonicalize() else { return Ok(None) };
        let is_registration = git_dir.parent() == Some(&registration::folder(self.repository()));
        if is_registration && has_dot_git_file(folder) { Ok(Some(git_dir)) } else { Ok(None) }
    }

    /// Whether a folder that is no linked worktree is what a killed `add` leaves: one that grid was
    /// making, an empty one, or one with only a `.git` file that leads nowhere.
    fn is_half_made(&self, place: &Place) -> Result<bool> {
        let path = &place.path;
        let registrations = registration::for_place(self.repository(), place)?;
        if registrations.iter().any(|git_dir| is_being_made(git_dir)) {
            return Ok(true);
        }
        let has_dangling_link = has_dot_git_file(path)
            && Repository::git_dir_of(path)?.is_none_or(|git_dir| !git_dir.exists());
        let expected_entries = if has_dangling_link { 1 } else { 0 };
        Ok(fs::read_dir(path)?.take(2).count() == expected_entries)
    }

    /// The bead's worktree, if its checkout is complete. Its set-up may not be.
    pub(crate) fn checked_out_tree(&'a self, place: &Place) -> Result<Tree<'a>> {
        match self.find(place)? {
            AtPath::Tree(tree) => Ok(*tree),
            AtPath::HalfMade => bail!(not_provisioned(place)),
            AtPath::Nothing => bail!(
                Code::NoWorktree
                    .error(format!("{} has no worktree", place.bead))
                    .hint(add_hint(place))
            ),
        }
    }

    /// The bead's worktree, if it is fully provisioned.
    pub(crate) fn ready_tree(&'a self, place: &Place) -> Result<Tree<'a>> {
        let tree = self.checked_out_tree(place)?;
        if !tree.marker.ready {
            bail!(not_provisioned(place));
        }
        Ok(tree)
    }
}

fn has_dot_git_file(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

fn out_of_scope(path: &Path, why: &str) -> Problem {
    Code::OutOfScope
        .error(format!("{} {why}", path.display()))
        .hint("grid leaves it alone: move it away, or mend it with `git worktree repair PATH`")
}

fn not_provisioned(place: &Place) -> Problem {
    Code::NotProvisioned
        .error(format!("the worktree of {} is not fully provisioned", place.bead))
        .hint(add_hint(place))
}

fn add_hint(place: &Place) -> String {
    format!("run `grid-worktree add {}`", place.bead)
}

impl Tree<'_> {
    /// A git command that runs in the worktree.
    pub(crate) fn git(&self) -> Git {
        self.pinned(self.repo.git_at(&self.place.path))
    }

    /// A sandbox may have replaced the `.git` file since it was checked, so git is not left to read it.
    pub(crate) fn pinned(&self, git: Git) -> Git {
        if self.repo.station.is_contained(&self.place) {
            git.env("GIT_DIR", &self.git_dir)
        } else {
            git
        }
    }

    /// See [`Repo::strict_git`].
    pub(crate) fn strict_git(&self) -> Git {
        self.pinned(self.repo.strict_git(&self.place.path))
    }

    pub(crate) fn status(&self) -> Result<Status> {
        self.repo.status(&self.place.path, &self.git_dir)
    }

    /// The commit that is checked out.
    pub(crate) fn head(&self) -> Result<String> {
        self.git().subcommand("rev-parse HEAD").text()
    }

    /// Makes `HEAD` name a branch, and changes no file.
    pub(crate) fn attach_head(&self, branch: &str) -> Result<()> {
        self.git().subcommand("symbolic-ref HEAD").arg(branch_ref(branch)).run()?;
        // git syncs no symbolic ref, whatever `core.fsync` says.
        store::sync_all([self.git_dir.join("HEAD"), self.git_dir.clone()])
    }

    /// Where an entry of the worktree's status is on the disk.
    pub(crate) fn path_of(&self, entry: &Entry) -> PathBuf {
        self.place.path.join(&entry.path)
    }

    pub(crate) fn save_marker(&self) -> Result<()> {
        store::write(&self.git_dir.join(MARKER_FILE), &self.marker)
    }

    /// The worktree as a job describes it.
    pub(crate) fn record(&self) -> Worktree {
        self.marker.record(&self.place)
    }

    /// Fails while a git operation has been begun here and not finished. Conflicts are looked for
    /// only if there is a `status`.
    pub(crate) fn ensure_no_unfinished_operation(&self, status: Option<&Status>) -> Result<()> {
        for (name, operation) in OPERATIONS {
            if self.has_operation_state(name)? {
                bail!(self.unfinished(Code::OperationUnfinished, operation));
            }
        }
        if let Some(status) = status {
            let conflicts: Vec<_> =
                status.entries_of(EntryKind::Unmerged).map(Entry::name).collect();
            if !conflicts.is_empty() {
                let operation = format!("a conflict in {}", text::some_of(&conflicts));
                bail!(self.unfinished(Code::OperationUnfinished, &operation));
            }
        }
        if GitLocks::of(self.repo.repository()).is_held(&self.git_dir.join("index.lock"))? {
            bail!(self.unfinished(Code::Busy, "a git command"));
        }
        Ok(())
    }

    fn has_operation_state(&self, name: &str) -> Result<bool> {
        if store::exists(&self.git_dir.join(name))? {
            return Ok(true);
        }
        // With a reftable, these names may be refs in the table and not files.
        if self.repo.config.uses_reftable() && name.ends_with("_HEAD") {
            return self.git().subcommand("rev-parse -q --verify").arg(name).says_yes();
        }
        Ok(false)
    }

    fn unfinished(&self, code: Code, operation: &str) -> Problem {
        code.error(format!("{operation} is unfinished in the worktree of {}", self.place.bead))
            .hint(format!("finish or abort it in {}", self.place.path.display()))
    }
}
