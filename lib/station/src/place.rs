//! Where a bead's worktree belongs, its locks, and whether an agent is at work there.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::report::Worktree;
use grid_model::{BeadId, BranchPrefix, Code, Job, Problem, text};
use grid_sys::process::Mark;
use grid_sys::{Lock, store};

use crate::branches::OwnBranches;
use crate::repository::Repository;
use crate::station::Station;

/// A bead id prefix, with the root checkout where its work is done.
#[derive(Clone, Debug)]
pub struct Substation {
    pub name: String,
    pub repository: Repository,
    pub base: Option<String>,
    pub remote: Option<String>,
    /// The worktrees folder, with links resolved. It holds a folder for each substation.
    pub worktrees: PathBuf,
    /// The folders that get no new worktrees, but may have some from before.
    pub(crate) other_folders: Vec<PathBuf>,
}

impl Substation {
    /// This substation, and then the same with each folder that may have worktrees from before.
    pub fn in_each_folder(&self) -> Vec<Self> {
        let mut all = vec![self.clone()];
        for folder in &self.other_folders {
            all.push(Self { worktrees: folder.clone(), other_folders: Vec::new(), ..self.clone() });
        }
        all
    }

    /// A short name for the repository, since several may keep their worktrees in one folder.
    pub fn repository_key(&self) -> String {
        let Repository { root, common } = &self.repository;
        // Worktrees inside the root checkout move with it, so the key must not change with its path.
        let path = if self.worktrees.starts_with(root) {
            common.strip_prefix(root).unwrap_or(common)
        } else {
            common
        };
        let digest = text::digest(path.as_os_str().as_encoded_bytes()).unwrap_or_default();
        text::head(&digest, 8).into()
    }

    /// The bead's place in whichever folder has its worktree, or else where that would be made.
    pub fn existing_or_new_place(&self, bead: &BeadId) -> Place {
        let existing = self.in_each_folder().into_iter().find(|one| one.path_of(bead).exists());
        existing.as_ref().unwrap_or(self).place(bead.clone())
    }

    /// Where the bead's worktree is, or would be, in this substation's worktrees folder.
    pub(crate) fn path_of(&self, bead: &BeadId) -> PathBuf {
        self.worktrees.join(&self.name).join(bead.as_str())
    }

    /// Whether the bead has a worktree here, or git lists one whose folder has been deleted.
    pub(crate) fn has_worktree_of(&self, bead: &BeadId) -> bool {
        let path = self.path_of(bead);
        let link = self.repository.common.join(format!("worktrees/{bead}/gitdir"));
        let dot_git = || Repository::link_in(&link, "").ok().flatten();
        path.exists() || dot_git().is_some_and(|dot_git| resolved(&dot_git) == path.join(".git"))
    }

    /// The place of the worktree that `folder` is in.
    pub fn place_around(&self, folder: &Path) -> Option<Place> {
        self.in_each_folder().iter().find_map(|one| {
            let inside = folder.strip_prefix(one.worktrees.join(&one.name)).ok()?;
            Some(one.place(inside.iter().next()?.to_str()?.parse().ok()?))
        })
    }

    pub fn place(&self, bead: BeadId) -> Place {
        let path = self.path_of(&bead);
        let moves = std::fs::read_to_string(self.moves_path(&bead)).unwrap_or_default();
        let prefix = OwnBranches::of(&self.repository.common).prefix_of(&bead);
        let branch = prefix.branch(&bead, moves.parse().unwrap_or(0));
        Place { prefix, branch, bead, substation: self.clone(), path }
    }

    /// Gives the bead's place the branch that it has after this many moves to a fresh one.
    pub fn move_place(&self, bead: &BeadId, moves: u32) -> Result<Place> {
        store::write_bytes(&self.moves_path(bead), moves.to_string().as_bytes())?;
        Ok(self.place(bead.clone()))
    }

    fn moves_path(&self, bead: &BeadId) -> PathBuf {
        self.repository.state().join(format!("moves/{bead}"))
    }
}

/// Resolves links and `..` in as much of the path as exists.
pub fn resolved(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut parts = path.components();
    let Some(last) = parts.next_back() else { return PathBuf::new() };
    let mut real = resolved(parts.as_path());
    if last == Component::ParentDir {
        real.pop();
    } else {
        real.push(last);
    }
    real
}

/// The path and branch that belong to a bead, whether or not they exist.
#[derive(Clone, Debug)]
pub struct Place {
    pub bead: BeadId,
    pub substation: Substation,
    pub path: PathBuf,
    pub prefix: BranchPrefix,
    pub branch: String,
}

/// Whether an agent is at work in a worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    Vacant,
    /// A supervisor holds the lock, or a batch job has not ended.
    Supervised,
    /// Processes of an attempt have outlived their supervisor.
    Orphaned,
}

impl Place {
    pub fn stack_base_branch(&self) -> String {
        self.prefix.stack_base(&self.bead)
    }

    /// The folder that holds the substation's worktrees.
    pub fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The lock that a tool holds while it makes, starts, lands or removes this worktree.
    pub fn step_lock(&self) -> PathBuf {
        self.substation.repository.state().join(format!("locks/{}.step", self.bead))
    }

    /// The lock that a supervisor holds. Its note is the attempt's [`Mark`] until all of the
    /// attempt's processes are known to be gone.
    pub fn agent_lock(&self) -> PathBuf {
        self.step_lock().with_extension("agent")
    }

    /// Takes the step lock, waiting for any other step on this worktree. A nested tool does not
    /// wait, since the holder may be its own caller.
    pub fn begin_step(&self, station: &Station) -> Result<Lock> {
        let timeout =
            if station.is_nested() { Duration::ZERO } else { station.settings.git.timeout.0 };
        Ok(Lock::take_within(&self.step_lock(), timeout)?.ok_or_else(|| self.busy())?)
    }

    /// Sets the job's `worktree`, keeping its fields that grid does not know.
    pub fn set_worktree(&self, job: &mut Job, worktree: Worktree) -> Result<(), Problem> {
        self.ensure_named_by(job)?;
        let more = job.get::<Worktree>()?.map(|old| old.more).unwrap_or_default();
        job.set(&Worktree { more, ..worktree });
        Ok(())
    }

    /// Refuses a job that names another worktree than its bead's. The path in a job is never used.
    pub fn ensure_named_by(&self, job: &Job) -> Result<(), Problem> {
        let named = job.get::<Worktree>()?.unwrap_or_default().path;
        if named.as_os_str().is_empty() || named == self.path || resolved(&named) == self.path {
            return Ok(());
        }
        Err(Code::OutOfScope
            .error(format!(
                "the job names {}, but the worktree of {} is {}",
                named.display(),
                self.bead,
                self.path.display()
            ))
            .hint("grid acts only on a bead's own folder under the worktrees folder"))
    }

    /// The error for a step lock that another tool holds.
    pub fn busy(&self) -> Problem {
        Code::Busy
            .error(format!("another grid tool is working on {}", self.bead))
            .hint("try again when it has finished")
    }

    pub fn occupancy(&self) -> Result<Occupancy> {
        if Lock::is_held(&self.agent_lock())? {
            return Ok(Occupancy::Supervised);
        }
        // A mark is left only by an attempt that was not seen to its end.
        let Some(mark) = Mark::in_lock(&self.agent_lock())? else { return Ok(Occupancy::Vacant) };
        if mark.has_open_job()? {
            Ok(Occupancy::Supervised)
        } else if mark.processes()?.is_empty() {
            Ok(Occupancy::Vacant)
        } else {
            Ok(Occupancy::Orphaned)
        }
    }

    /// Refuses while any process of an agent is alive here.
    pub fn ensure_vacant(&self) -> Result<()> {
        if self.occupancy()? == Occupancy::Vacant {
            return Ok(());
        }
        let bead = &self.bead;
        let hint =
            format!("wait with `grid-spawn wait {bead}`, or end it with `grid-spawn stop {bead}`");
        bail!(Code::AgentRunning.error(format!("an agent is still running for {bead}")).hint(hint))
    }
}
