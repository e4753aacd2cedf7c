//! Finding a git repository from any of its folders, and the one whose settings govern it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Code, settings};
use grid_sys::store;
use serde::{Deserialize, Serialize};

/// A git repository, seen from its root checkout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub root: PathBuf,
    /// git's common directory, which all of its worktrees share.
    pub common: PathBuf,
}

/// Leads from a repository to the root checkout that holds its settings.
#[derive(Serialize, Deserialize)]
struct Link {
    root: PathBuf,
}

impl grid_model::Versioned for Link {
    const VERSION: u64 = 1;
}

impl Repository {
    /// Finds the repository around `dir` from its files alone, so `GIT_DIR` cannot mislead it.
    pub fn around(dir: &Path) -> Result<Self> {
        let missing = |why: &str| {
            Code::NotARepository
                .error(format!("{} {why}", dir.display()))
                .hint("run grid inside a clone, or name one with -C DIR")
        };
        let start =
            dir.canonicalize().map_err(|error| missing(&format!("cannot be entered: {error}")))?;
        for top in start.ancestors() {
            let Some(git_dir) = Self::git_dir_of(top)?.filter(|dir| dir.join("HEAD").exists())
            else {
                continue;
            };
            let repository = match Self::link_in(&git_dir.join("commondir"), "")? {
                None => Self { root: top.into(), common: git_dir.canonicalize()? },
                Some(common) => Self::of_linked(top, common.canonicalize()?)?,
            };
            if repository.root.to_str().and(repository.common.to_str()).is_none() {
                bail!(missing("has a path that is not UTF-8, which job records cannot hold"));
            }
            return Ok(repository);
        }
        bail!(missing("is not in a git repository"))
    }

    /// Where the `.git` in `top` leads, whether or not anything is there.
    pub fn git_dir_of(top: &Path) -> Result<Option<PathBuf>> {
        let dot_git = top.join(".git");
        if dot_git.is_dir() { Ok(Some(dot_git)) } else { Self::link_in(&dot_git, "gitdir:") }
    }

    /// Follows one of git's one-line link files. Its path is relative to the file's folder.
    pub fn link_in(file: &Path, label: &str) -> Result<Option<PathBuf>> {
        let Some(bytes) = store::found(fs::read(file), file)? else { return Ok(None) };
        let line = String::from_utf8_lossy(&bytes);
        let target =
            line.strip_prefix(label).map(|rest| rest.trim_start().trim_end_matches(['\r', '\n']));
        Ok(target.map(|target| file.with_file_name(target)))
    }

    fn of_linked(top: &Path, common: PathBuf) -> Result<Self> {
        if let Some(root) = common.parent().filter(|_| common.ends_with(".git")) {
            return Ok(Self { root: root.into(), common });
        }
        // A submodule's or a bare repository's git directory does not lie in a root checkout.
        let mut repository = Self { root: top.into(), common };
        if let Some(Link { root }) = store::read(&repository.state().join("root.json"))? {
            repository.root = if root.join(".git").exists() { root } else { repository.root };
        }
        Ok(repository)
    }

    /// What grid keeps about the repository itself. Two stations that share the repository must
    /// share its locks, so this does not move with the station's home.
    pub fn state(&self) -> PathBuf {
        self.common.join("grid-repo")
    }

    /// Lets tools that start in any worktree of this repository find their way to `station`.
    pub fn point_to(&self, station: &Repository) -> Result<()> {
        let links = [
            ("root.json", &self.root, self.common != self.root.join(".git")),
            ("station.json", &station.root, self != station),
        ];
        for (name, root, _) in links.into_iter().filter(|(.., needed)| *needed) {
            let path = self.state().join(name);
            if store::read::<Link>(&path)?.is_none_or(|link| link.root != *root) {
                store::write(&path, &Link { root: root.clone() })?;
            }
        }
        Ok(())
    }

    /// The repository whose settings govern this one: itself, unless it serves another's station.
    pub(crate) fn governor(self) -> Result<Self> {
        let has_settings = |root: &Path| root.join(settings::FILE_NAME).exists();
        match store::read(&self.state().join("station.json"))? {
            Some(Link { root }) if !has_settings(&self.root) && has_settings(&root) => {
                Self::around(&root)
            }
            _ => Ok(self),
        }
    }
}
