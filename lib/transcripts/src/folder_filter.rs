//! A query's filters on the folder in which a session worked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use grid_station::{Repository, resolved};
use serde::Deserialize;

/// The value of `workspace_subtree` or `workspace_family`.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Scope {
    /// Whether the filter applies to the query's `workspace`.
    OfWorkspace(bool),
    Folder(PathBuf),
}

pub(crate) struct FolderFilter<'a> {
    /// The session must have worked in exactly this folder.
    exact: Option<PathBuf>,
    /// The session must have worked in this folder or below it.
    subtree: Option<PathBuf>,
    family: Option<Family>,
    /// The result for each folder so far, since many sessions share one.
    results: HashMap<&'a str, bool>,
}

enum Family {
    /// The session must have worked in a checkout of this repository.
    Repository(Repository),
    /// The folder is in no repository, so the session must have worked in it or below it.
    Folder(PathBuf),
}

impl Family {
    fn of(folder: PathBuf) -> Self {
        match Repository::around(&folder) {
            Ok(repository) => Self::Repository(repository),
            Err(_) => Self::Folder(folder),
        }
    }

    fn contains(&self, cwd: &Path) -> bool {
        match self {
            Self::Folder(folder) => cwd.starts_with(folder),
            Self::Repository(repository) => match Repository::around(cwd) {
                Ok(other) => repository.common == other.common,
                // A worktree that has been reaped can be recognised only by where it was.
                Err(_) => cwd.starts_with(&repository.root),
            },
        }
    }
}

impl<'a> FolderFilter<'a> {
    pub(crate) fn new(
        workspace: Option<&Path>,
        subtree: Option<&Scope>,
        family: Option<&Scope>,
    ) -> Self {
        let folder_of = |scope: &Scope| match scope {
            Scope::OfWorkspace(true) => workspace.map(real_path),
            Scope::OfWorkspace(false) => None,
            Scope::Folder(folder) => Some(real_path(folder)),
        };
        let is_widened =
            [subtree, family].iter().any(|scope| matches!(scope, Some(Scope::OfWorkspace(true))));
        Self {
            exact: if is_widened { None } else { workspace.map(real_path) },
            subtree: subtree.and_then(folder_of),
            family: family.and_then(folder_of).map(Family::of),
            results: HashMap::new(),
        }
    }

    /// Whether a session that worked in `cwd` passes all filters.
    pub(crate) fn accepts(&mut self, cwd: Option<&'a str>) -> bool {
        if self.exact.is_none() && self.subtree.is_none() && self.family.is_none() {
            return true;
        }
        let Some(cwd) = cwd else { return false };
        *self.results.entry(cwd).or_insert_with(|| {
            let cwd = resolved(Path::new(cwd));
            self.exact.as_ref().is_none_or(|exact| cwd == *exact)
                && self.subtree.as_ref().is_none_or(|top| cwd.starts_with(top))
                && self.family.as_ref().is_none_or(|family| family.contains(&cwd))
        })
    }
}

fn real_path(path: &Path) -> PathBuf {
    resolved(&std::path::absolute(path).unwrap_or(path.into()))
}
