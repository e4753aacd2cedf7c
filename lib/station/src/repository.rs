//! Finding a git repository from any of its folders, and the repository that holds its settings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::{Code, Versioned, settings};
use grid_sys::store;
use serde::{Deserialize, Serialize};

/// The [`Link`] to the repository's own root checkout, where git's files do not lead there.
const ROOT_LINK: &str = "root.json";
/// The [`Link`] to the station's root checkout, in a repository that is another one's substation.
const STATION_LINK: &str = "station.json";

/// A git repository, seen from its root checkout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub root: PathBuf,
    /// git's common directory, which all of its worktrees share.
    pub common: PathBuf,
}

/// A file in a repository's state that names a root checkout.
#[derive(Serialize, Deserialize)]
struct Link {
    root: PathBuf,
}

impl Versioned for Link {
    const VERSION: u64 = 1;
}

impl Repository {
    /// Finds the repository around `dir` from its files alone, so `GIT_DIR` cannot mislead it.
    pub fn around(dir: &Path) -> Result<Self> {
        let not_a_repository = |why: &str| {
            Code::NotARepository
                .error(format!("{} {why}", dir.display()))
                .hint("run grid inside a clone, or name one with -C DIR")
        };
        let start = dir
            .canonicalize()
            .map_err(|error| not_a_repository(&format!("cannot be entered: {error}")))?;
        for top in start.ancestors() {
            let Some(repository) = Self::of_checkout(top)? else { continue };
            if repository.root.to_str().is_none() || repository.common.to_str().is_none() {
                bail!(not_a_repository(
                    "has a path that is not UTF-8, which job records cannot hold"
                ));
            }
            return Ok(repository);
        }
        bail!(not_a_repository("is not in a git repository"))
    }

    /// The repository of which `top` is the root checkout or a worktree, if it is either.
    fn of_checkout(top: &Path) -> Result<Option<Self>> {
        let Some(git_dir) = Self::git_dir_of(top)? else { return Ok(None) };
        if !git_dir.join("HEAD").exists() {
            return Ok(None);
        }
        let repository = match Self::link_in(&git_dir.join("commondir"), "")? {
            Some(common) => Self::of_linked_worktree(top, common.canonicalize()?)?,
            None => Self { root: top.into(), common: git_dir.canonicalize()? },
        };
        Ok(Some(repository))
    }

    fn of_linked_worktree(top: &Path, common: PathBuf) -> Result<Self> {
        if common.ends_with(".git")
            && let Some(root) = common.parent()
        {
            return Ok(Self { root: root.into(), common });
        }
        // A submodule's or a bare repository's git directory does not lie in a root checkout.
        let mut repository = Self { root: top.into(), common };
        if let Some(root) = repository.read_link(ROOT_LINK)?
            && root.join(".git").exists()
        {
            repository.root = root;
        }
        Ok(repository)
    }

    /// Where the `.git` in `top` leads, whether or not anything is there.
    pub fn git_dir_of(top: &Path) -> Result<Option<PathBuf>> {
        let dot_git = top.join(".git");
        if dot_git.is_dir() { Ok(Some(dot_git)) } else { Self::link_in(&dot_git, "gitdir: ") }
    }

    /// Follows one of git's one-line link files: `label`, then a path relative to the file's folder.
    /// As in git, a further blank is part of the path.
    pub fn link_in(file: &Path, label: &str) -> Result<Option<PathBuf>> {
        let Some(bytes) = store::found(fs::read(file), file)? else { return Ok(None) };
        let line = String::from_utf8_lossy(&bytes);
        let Some(target) = line.strip_prefix(label) else { return Ok(None) };
        Ok(Some(file.with_file_name(target.trim_end_matches(['\r', '\n']))))
    }

    /// The folder for what grid keeps about the repository itself. Two stations that share the
    /// repository must share its locks, so this does not move with the station's home.
    pub fn state(&self) -> PathBuf {
        self.common.join("grid-repo")
    }

    /// Lets tools that start in any worktree of this repository find their way to `station`.
    pub fn point_to(&self, station: &Repository) -> Result<()> {
        if self.common != self.root.join(".git") {
            self.write_link(ROOT_LINK, &self.root)?;
        }
        if self != station {
            self.write_link(STATION_LINK, &station.root)?;
        }
        Ok(())
    }

    /// The repository whose settings apply here. That is this one, unless it has no settings of its
    /// own and is a substation of another.
    pub(crate) fn station_repository(self) -> Result<Self> {
        let has_settings = |root: &Path| root.join(settings::FILE_NAME).exists();
        if let Some(station_root) = self.read_link(STATION_LINK)?
            && !has_settings(&self.root)
            && has_settings(&station_root)
        {
            return Self::around(&station_root);
        }
        Ok(self)
    }

    fn read_link(&self, name: &str) -> Result<Option<PathBuf>> {
        let link: Option<Link> = store::read(&self.state().join(name))?;
        Ok(link.map(|link| link.root))
    }

    fn write_link(&self, name: &str, root: &Path) -> Result<()> {
        if self.read_link(name)?.as_deref() != Some(root) {
            store::write(&self.state().join(name), &Link { root: root.into() })?;
        }
        Ok(())
    }
}
