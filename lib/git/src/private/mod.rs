//! The private git directory of a sandbox.
//!
//! Inside a sandbox, a directory of its own stands where the repository's is. It borrows the real
//! objects, which it cannot change, so all of git works there and none of it touches the repository.
//!
//! - `copy` makes it, with the settings that `config` lets in.
//! - `home` brings the work back once no process is left inside: `objects`, `refs`, `index` and
//!   the `operation` that is under way.
//! - `outside` keeps the git that runs outside from running anything that was written inside.
//!
//! git outside never runs on the private directory, whose configuration is the agent's. Sandboxes
//! that run in a worktree at the same time share one, and the last to leave brings it home. After a
//! kill, the next step does.
//!
//! | Made inside | Outside |
//! |---|---|
//! | Commits on the bead's branch, the index, an unfinished merge or rebase, LFS files, a submodule's checkout | As if made there. A rebase loses its `exec` lines, its strategy and its hold on any other branch. |
//! | Other branches, tags and stash entries | They are in the worktree's next sandbox again. A stash entry blocks a reap, and a salvage has all of their commits. |
//! | Changes to the configuration, the hooks or any other ref | Thrown away |
//! | What set-up, verify or tear-down did to git | Thrown away |

mod config;
mod copy;
mod home;
mod index;
mod objects;
mod operation;
mod outside;
mod refs;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::{Place, Purpose, Repository, SandboxPlan};
use grid_sys::{Env, Lock, random_hex, store};

pub use self::copy::Borrowed;
pub(crate) use self::outside::{disarm_repositories, guarded, is_genuine};
pub(crate) use self::refs::Kept;
use crate::call::Git;
use crate::config::Config;
use crate::files::{self, FileTime};
use crate::registration;
use crate::repo::{Repo, branch_ref};
use crate::stale_locks::GitLocks;

/// The folder in a worktree's git directory that holds all of the following.
const FOLDER: &str = "sandbox";
/// The private git directory that is to come home.
const SHARED: &str = "git";
/// Held while that is made or brought home.
const TURN: &str = "turn";
/// Shared by the sandboxes that use it.
const USERS: &str = "users";
/// Written each time that it has come home.
const CAME_HOME: &str = "came-home";
/// Has a folder for each running sandbox.
const RUNS: &str = "runs";

/// A worktree's real git directories, and a git command for them that trusts nothing in the worktree.
#[derive(Clone)]
struct RealGit {
    git: Git,
    /// Without the guard's own settings, for reading the user's.
    plain_git: Git,
    config: Config,
    top: PathBuf,
    common: PathBuf,
    git_dir: PathBuf,
    branch: String,
}

/// The worktree's repository, or that of one of its submodules.
struct GitDirs {
    common: PathBuf,
    own: PathBuf,
}

impl RealGit {
    fn folder(&self) -> PathBuf {
        self.git_dir.join(FOLDER)
    }

    /// The worktree's own comes first.
    fn repositories(&self) -> Result<Vec<GitDirs>> {
        let mut all = vec![GitDirs { common: self.common.clone(), own: self.git_dir.clone() }];
        for git_dir in crate::reap::git_dirs_in(&self.git_dir)? {
            all.push(GitDirs { common: git_dir.clone(), own: git_dir });
        }
        Ok(all)
    }

    /// A command for the objects, refs and index of a repository, which needs no working files.
    fn git_in(&self, dirs: &GitDirs) -> Git {
        self.git.clone().env("GIT_DIR", &dirs.own).env("GIT_WORK_TREE", &dirs.own)
    }

    /// Where a path of the real git directory is in the private one.
    fn in_private(&self, private: &Path, path: &Path) -> PathBuf {
        private.join(path.strip_prefix(&self.common).unwrap_or(path))
    }

    fn config_of(&self, dirs: &GitDirs) -> Result<Config> {
        if dirs.own == self.git_dir {
            return Ok(self.config.clone());
        }
        Config::read(
            self.plain_git.clone().env("GIT_DIR", &dirs.own).env("GIT_WORK_TREE", &dirs.own),
        )
    }
}

impl Repo<'_> {
    /// Brings home what a sandbox that was killed has left. Returns false if one is still running.
    pub(crate) fn bring_sandbox_home(&self, place: &Place, git_dir: &Path) -> Result<bool> {
        if !is_away(git_dir) {
            return Ok(true);
        }
        let plan = self.station.sandbox_plan(place, Purpose::Filter);
        let real =
            real_git(&plan, git_dir.into(), &self.station.env, &self.station.sandbox_words(&plan))?;
        let _turn = Lock::take(&real.folder().join(TURN))?;
        if Lock::is_shared(&real.folder().join(USERS))? {
            return Ok(false);
        }
        real.bring_home()?;
        Ok(true)
    }

    /// Like [`bring_sandbox_home`](Self::bring_sandbox_home), for a step that needs the worktree alone.
    pub(crate) fn take_over_from_sandbox(&self, place: &Place, git_dir: &Path) -> Result<()> {
        if !self.bring_sandbox_home(place, git_dir)? {
            let message = format!("a sandbox is running in the worktree of {}", place.bead);
            bail!(Code::Busy.error(message).hint("end the command of `grid-sandbox` first"));
        }
        Ok(())
    }

    /// The place of the worktree that `folder` is in, if its code runs in a sandbox.
    pub(crate) fn contained_place(&self, folder: &Path) -> Option<Place> {
        self.substation.place_around(folder).filter(|place| self.station.is_contained(place))
    }

    /// The command, made safe to run in a worktree whose code runs in a sandbox.
    pub(crate) fn guarded_in(&self, place: &Place, git: Git) -> Git {
        let plan = self.station.sandbox_plan(place, Purpose::Filter);
        guarded(git, &self.config, &self.station.sandbox_words(&plan))
    }
}

/// Whether any sandbox has run in the worktree with this git directory.
pub(crate) fn has_had_sandbox(git_dir: &Path) -> bool {
    git_dir.join(FOLDER).exists()
}

/// Whether a sandbox is running in the worktree with this git directory, or was killed there.
pub(crate) fn is_away(git_dir: &Path) -> bool {
    git_dir.join(FOLDER).join(SHARED).exists()
}

/// When work last came home to the worktree with this git directory.
pub(crate) fn came_home_at(git_dir: &Path) -> Option<FileTime> {
    FileTime::of(&git_dir.join(FOLDER).join(CAME_HOME))
}

/// One sandbox's hold on its private git directory.
pub struct PrivateGit {
    /// The directory that is to stand where the repository's is.
    pub path: PathBuf,
    pub borrowed: Borrowed,
    /// A folder for the files of this sandbox's keeper.
    pub scratch: PathBuf,
    real: RealGit,
    /// The text of the worktree's `.git` file.
    pointer: Vec<u8>,
    /// Absent if the directory is this sandbox's alone, and is thrown away.
    user: Option<Lock>,
    _running: Lock,
}

impl PrivateGit {
    /// `filter_words` put a command into a sandbox that is for a filter.
    pub fn enter(plan: &SandboxPlan, env: &Env, filter_words: &[String]) -> Result<Self> {
        let real = real_git(plan, registration_of(plan)?, env, filter_words)?;
        let runs = real.folder().join(RUNS);
        delete_ended_runs(&runs)?;
        let scratch = runs.join(&random_hex()?[..12]);
        let running = Lock::share(&scratch.with_extension("running"))?;
        store::make_dir(&scratch)?;
        let mut user = None;
        let mut path = scratch.join(SHARED);
        if matches!(plan.purpose, Purpose::Script | Purpose::Filter) {
            real.copy_to(&path)?;
        } else {
            path = real.folder().join(SHARED);
            let _turn = Lock::take(&real.folder().join(TURN))?;
            if !Lock::is_shared(&real.folder().join(USERS))? {
                real.bring_home()?;
                real.make_shared(&scratch)?;
            }
            user = Some(Lock::share(&real.folder().join(USERS))?);
        }
        let borrowed = real.borrowed()?;
        let pointer = std::fs::read(real.top.join(".git"))?;
        Ok(Self { path, borrowed, scratch, real, pointer, user, _running: running })
    }

    pub fn other_branches(&self) -> OtherBranches {
        OtherBranches(self.real.clone())
    }

    /// Call this once no process is left in the sandbox.
    pub fn leave(self) -> Result<()> {
        let real = &self.real;
        // The file cannot be changed inside, but a namespace of the agent's own can replace it.
        let dot_git = real.top.join(".git");
        let is_plain = dot_git.symlink_metadata().is_ok_and(|file| file.is_file());
        if real.top.exists() && !(is_plain && std::fs::read(&dot_git)? == self.pointer) {
            files::delete(&dot_git)?;
            store::write_bytes(&dot_git, &self.pointer)?;
        }
        // There is nothing to come home to if the worktree's registration has been deleted.
        if let Some(user) = self.user
            && self.path.exists()
        {
            let _turn = Lock::take(&real.folder().join(TURN))?;
            drop(user);
            if !Lock::is_shared(&real.folder().join(USERS))? {
                real.bring_home()?;
            }
        }
        delete_run(&self.scratch)
    }
}

/// The other beads' branches, by which an agent finds the work of its children.
pub struct OtherBranches(RealGit);

impl OtherBranches {
    /// Each as it is now, as a file of the private directory inside.
    pub fn files(&self) -> Result<Vec<(PathBuf, String)>> {
        let real = &self.0;
        let list = real.git.clone().subcommand("for-each-ref");
        let own = grid_station::OwnBranches::of(&real.common);
        let folders = own.prefixes().into_iter().map(|prefix| branch_ref(prefix.as_str()));
        let rows = list.arg("--format=%(refname) %(objectname)").args(folders).text()?;
        let others = rows.lines().filter_map(|row| row.split_once(' ')).filter(|(name, _)| {
            let branch = name.trim_start_matches("refs/heads/");
            branch != real.branch && own.contains(branch)
        });
        Ok(others.map(|(name, id)| (real.common.join(name), format!("{id}\n"))).collect())
    }
}

fn registration_of(plan: &SandboxPlan) -> Result<PathBuf> {
    let git_dir = Repository::git_dir_of(&plan.worktree)?.and_then(|dir| dir.canonicalize().ok());
    match git_dir {
        Some(dir)
            if dir.parent() == Some(&plan.common.join("worktrees"))
                && registration::worktree_path(&dir)?.as_ref() == Some(&plan.worktree) =>
        {
            Ok(dir)
        }
        _ => bail!(Code::NoWorktree.error(format!("{} is no worktree", plan.worktree.display()))),
    }
}

fn real_git(
    plan: &SandboxPlan,
    git_dir: PathBuf,
    env: &Env,
    filter_words: &[String],
) -> Result<RealGit> {
    let repository = Repository { root: plan.root.clone(), common: plan.common.clone() };
    let plain_git = Git::with_env(env, &git_dir, plan.git_timeout, GitLocks::of(&repository))
        .env("GIT_DIR", &git_dir);
    let config = Config::read(plain_git.clone())?;
    Ok(RealGit {
        git: guarded(plain_git.clone(), &config, filter_words)
            .knowing_hooks(&config.subsections("hook", "command"))
            .without_hooks(),
        plain_git,
        config,
        top: plan.worktree.clone(),
        common: plan.common.clone(),
        git_dir,
        branch: plan.branch.clone(),
    })
}

/// A run's lock is taken before its folder is made, so a folder without one is left over.
fn delete_ended_runs(runs: &Path) -> Result<()> {
    for run in store::names(runs)?.iter().map(|name| runs.join(name)) {
        if run.is_dir() && !Lock::is_shared(&run.with_extension("running"))? {
            // Another sandbox may be deleting it too.
            let _ = delete_run(&run);
        }
    }
    Ok(())
}

fn delete_run(run: &Path) -> Result<()> {
    files::delete(run)?;
    store::remove(&run.with_extension("running"))
}
