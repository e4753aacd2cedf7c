//! A bead's worktree, proven to be where and what its name says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::report::Worktree;
use grid_model::{Code, Problem, text};
use grid_station::{Place, Repository};
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::Repo;
use crate::call::Git;
use crate::generated_files::Pending;
use crate::status::{Kind, Status};
use crate::upstream::current_branch;

/// The reason with which a worktree is locked until its checkout is complete.
pub(crate) const BEING_MADE: &str = "grid is making this worktree";

const MARKER: &str = "grid.json";

const OPERATIONS: [(&str, &str); 7] = [
    ("MERGE_HEAD", "a merge"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("BISECT_LOG", "a bisection"),
];

/// What grid knows of a worktree. It is kept in git's folder for it, and goes when that goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marker {
    pub(crate) bead: String,
    pub(crate) id: String,
    /// Whether provisioning has finished.
    pub(crate) ready: bool,
    pub(crate) base: String,
    pub(crate) base_sha: String,
    pub(crate) origin: Option<Origin>,
    /// The files that were copied from the root checkout.
    pub(crate) copies: BTreeSet<String>,
    /// The fingerprint of each file as provisioning left it.
    pub(crate) provided: BTreeMap<String, String>,
    /// The time and size of each file that verify, tear-down or a commit hook left.
    #[serde(rename = "litter")]
    pub(crate) generated_files: BTreeMap<String, String>,
    pub(crate) pending: Option<Pending>,
    /// The digest of the last commit and command that passed verification.
    pub(crate) verified: Option<String>,
    /// The remote branch's commit that the worktree held when its latest round began.
    pub(crate) built_on: Option<String>,
}

impl grid_model::Versioned for Marker {
    const VERSION: u64 = 1;
}

/// How a checkout's files were written, which decides whether they can serve again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) commit: String,
    /// The digest of the settings that shape a checkout.
    pub(crate) recipe: String,
    /// A file that has changed since this moment is no longer as git wrote it.
    pub(crate) written_at: (i64, i64),
}

impl grid_model::Versioned for Origin {
    const VERSION: u64 = 1;
}

pub(crate) struct Tree<'a> {
    pub(crate) repo: &'a Repo<'a>,
    pub(crate) place: Place,
    /// git's own folder for this worktree.
    pub(crate) admin: PathBuf,
    pub(crate) marker: Marker,
}

pub(crate) enum Found<'a> {
    Nothing,
    /// Its first checkout never finished.
    HalfMade,
    Tree(Box<Tree<'a>>),
}

impl<'a> Repo<'a> {
    /// Looks at a bead's path. Anything there that is not that bead's worktree is refused.
    pub(crate) fn find(&'a self, place: &Place) -> Result<Found<'a>> {
        let path = &place.path;
        let refuse = |why: &str| {
            Code::OutOfScope.error(format!("{} {why}", path.display())).hint(
                "grid leaves it alone: move it away, or mend it with `git worktree repair PATH`",
            )
        };
        let Some(about) = store::found(path.symlink_metadata(), path)? else {
            return Ok(Found::Nothing);
        };
        if !about.is_dir() || path.canonicalize()? != *path {
            bail!(refuse("is not a folder of its own under the worktrees folder"));
        }
        let is_file = path.join(".git").symlink_metadata().is_ok_and(|about| about.is_file());
        let admin = Repository::git_dir_of(path)?
            .filter(|_| is_file)
            .and_then(|dir| dir.canonicalize().ok());
        let Some(admin) = admin.filter(|admin| admin.parent() == Some(&self.admins())) else {
            if self.registrations(place)?.iter().any(|admin| is_being_made(admin)) {
                return Ok(Found::HalfMade);
            }
            // An empty folder, or one with only a `.git` file that leads nowhere.
            let dangles = is_file && Repository::git_dir_of(path)?.is_none_or(|dir| !dir.exists());
            if fs::read_dir(path)?.take(2).count() == usize::from(dangles) {
                return Ok(Found::HalfMade);
            }
            bail!(refuse(
                "is not a worktree of this repository: its .git file is missing or leads elsewhere"
            ));
        };
        if registered_path(&admin)?.as_ref() != Some(path) {
            bail!(refuse("is registered with git under another path"));
        }
        if is_being_made(&admin) {
            return Ok(Found::HalfMade);
        }
        let git = self.git_at(path);
        if self.config.is_on("extensions.worktreeconfig")
            && Path::new(&git.clone().subcommand("rev-parse --show-toplevel").text()?) != path
        {
            bail!(refuse("is set up so that git acts on another folder"));
        }
        let marker = match store::read::<Marker>(&admin.join(MARKER))? {
            Some(marker) if marker.bead == place.bead.as_str() => marker,
            None if current_branch(git)?.as_ref() == Some(&place.branch) => Marker::new(place)?,
            _ => bail!(refuse("is another worktree, which was moved here")),
        };
        Ok(Found::Tree(Box::new(Tree { repo: self, place: place.clone(), admin, marker })))
    }

    /// The bead's worktree, if its checkout is complete.
    pub(crate) fn any_tree(&'a self, place: &Place) -> Result<Tree<'a>> {
        match self.find(place)? {
            Found::Tree(tree) => Ok(*tree),
            Found::HalfMade => bail!(not_provisioned(place)),
            Found::Nothing => bail!(Problem {
                code: Code::NoWorktree,
                message: format!("{} has no worktree", place.bead),
                ..not_provisioned(place)
            }),
        }
    }

    /// The bead's worktree, if it is fully provisioned.
    pub(crate) fn ready_tree(&'a self, place: &Place) -> Result<Tree<'a>> {
        Ok(Some(self.any_tree(place)?)
            .filter(|tree| tree.marker.ready)
            .ok_or_else(|| not_provisioned(place))?)
    }

    pub(crate) fn admins(&self) -> PathBuf {
        self.common().join("worktrees")
    }

    /// git's folders for worktrees at the bead's path. It names them after the path, with a number
    /// where that name is taken.
    pub(crate) fn registrations(&self, place: &Place) -> Result<Vec<PathBuf>> {
        let is_like = |name: &&String| {
            name.strip_prefix(place.bead.as_str())
                .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let mut found = Vec::new();
        for name in store::names(&self.admins())?.iter().filter(is_like) {
            let admin = self.admins().join(name);
            if registered_path(&admin)?.as_ref() == Some(&place.path) {
                found.push(admin);
            }
        }
        Ok(found)
    }
}

/// Where all of the repository's linked worktrees are said to be.
pub(crate) fn registered_paths(repository: &Repository) -> Result<Vec<PathBuf>> {
    let admins = repository.common.join("worktrees");
    store::names(&admins)?
        .iter()
        .filter_map(|name| registered_path(&admins.join(name)).transpose())
        .collect()
}

/// What provisioning noted of the bead's worktree, if there is one. Nothing is checked.
pub fn noted_worktree(place: &Place) -> Option<Worktree> {
    let marker: Marker =
        store::read_cache(&Repository::git_dir_of(&place.path).ok()??.join(MARKER))?;
    marker.ready.then(|| marker.record(place))
}

impl Marker {
    pub(crate) fn new(place: &Place) -> Result<Self> {
        let id = grid_sys::random_hex()?[..12].into();
        Ok(Self { bead: place.bead.to_string(), id, ..Self::default() })
    }

    fn record(&self, place: &Place) -> Worktree {
        let (base, base_sha) = (self.base.clone(), self.base_sha.clone());
        Worktree {
            path: place.path.clone(),
            branch: place.branch.clone(),
            base,
            base_sha,
            id: self.id.clone(),
            ..Worktree::default()
        }
    }
}

fn not_provisioned(Place { bead, .. }: &Place) -> Problem {
    Code::NotProvisioned
        .error(format!("the worktree of {bead} is not fully provisioned"))
        .hint(format!("run `grid-worktree add {bead}`"))
}

fn registered_path(admin: &Path) -> Result<Option<PathBuf>> {
    let dot_git = Repository::link_in(&admin.join("gitdir"), "")?;
    Ok(dot_git
        .as_deref()
        .and_then(Path::parent)
        .filter(|_| dot_git.as_ref().is_some_and(|path| path.ends_with(".git")))
        .map(grid_station::resolved))
}

pub(crate) fn lock_reason(admin: &Path) -> Result<Option<String>> {
    let path = admin.join("locked");
    Ok(store::found(fs::read(&path), &path)?
        .map(|reason| text::one_line(&String::from_utf8_lossy(&reason))))
}

pub(crate) fn is_being_made(admin: &Path) -> bool {
    lock_reason(admin).is_ok_and(|reason| reason.as_deref() == Some(BEING_MADE))
}

pub(crate) fn locked(place: &Place, reason: &str) -> Problem {
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    Code::WorktreeLocked
        .error(format!("someone has locked the worktree of {}{reason}", place.bead))
        .hint(format!("run `git worktree unlock` on {}", place.path.display()))
}

impl Tree<'_> {
    pub(crate) fn git(&self) -> Git {
        self.repo.git_at(&self.place.path)
    }

    pub(crate) fn strict_git(&self) -> Git {
        self.repo.strict_git(&self.place.path)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        self.repo.status(&self.place.path, &self.admin)
    }

    pub(crate) fn save_marker(&self) -> Result<()> {
        store::write(&self.admin.join(MARKER), &self.marker)
    }

    pub(crate) fn record(&self) -> Worktree {
        self.marker.record(&self.place)
    }

    /// Refuses while a git operation has been begun here and not finished.
    pub(crate) fn ensure_no_unfinished_operation(&self, status: Option<&Status>) -> Result<()> {
        let refuse = |what: &str| {
            Code::OperationUnfinished
                .error(format!("{what} is unfinished in the worktree of {}", self.place.bead))
                .hint(format!("finish or abort it in {}", self.place.path.display()))
        };
        let in_reftable = self.repo.config.get("extensions.refstorage") == Some("reftable");
        for (name, what) in OPERATIONS {
            let is_ref = in_reftable && name.ends_with("_HEAD");
            if store::exists(&self.admin.join(name))?
                || is_ref
                    && self
                        .git()
                        .subcommand("rev-parse -q --verify")
                        .arg(name)
                        .optional_output()?
                        .is_some()
            {
                bail!(refuse(what));
            }
        }
        let entries = status.iter().flat_map(|status| &status.entries);
        let conflicts: Vec<_> = entries
            .filter(|entry| entry.kind == Kind::Unmerged)
            .map(|entry| entry.name())
            .collect();
        if !conflicts.is_empty() {
            bail!(refuse(&format!("a conflict in {}", text::some_of(&conflicts))));
        }
        if self.repo.scope().is_held(&self.admin.join("index.lock"))? {
            bail!(Problem { code: Code::Busy, ..refuse("a git command") });
        }
        Ok(())
    }
}
