//! Knowing by its name a file that belongs on one machine, whether or not git ignores it.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::objects::path_in;
use crate::status::{EntryKind, Status};
use crate::tree::Tree;

/// Folders that a package manager or a tool fills, and can fill again.
const DEPENDENCY_FOLDERS: &str = "node_modules bower_components jspm_packages .pnpm-store .venv \
    __pycache__ .tox .nox .mypy_cache .pytest_cache .ruff_cache .gradle .terraform .dart_tool \
    .next .nuxt .svelte-kit .turbo .parcel-cache .zig-cache .stack-work";

/// Further folders that are caches where git ignores them. Some projects commit these.
const CACHE_FOLDERS: &str = ".cache .ccache .angular .nyc_output .sass-cache .eggs .hypothesis \
    Pods DerivedData dist-newstyle elm-stuff";

/// A folder with one of these files is a virtualenv or CMake's, or says itself that it is a cache.
const CACHE_MARKS: [&str; 3] = ["pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"];

/// What a virtualenv has at its top, with what careless packages put there.
const PARTS_OF_VIRTUALENV: &str = "pyvenv.cfg .gitignore .lock CACHEDIR.TAG bin lib lib64 include \
    share etc man Scripts Lib Include pip-selfcheck.json README LICENSE .DS_Store";

/// Below a folder with one of these in its name, any file may be a test's input or a sample.
const SAMPLE_FOLDERS: [&str; 7] =
    ["fixture", "__tests__", "testdata", "test-data", "test_data", "example", "template"];

/// An env file with one of these after a dot is meant to be shared.
const SHARED_ENV_FILES: &str = "example examples sample template tpl dist default defaults schema \
    test testing ci development";

/// Whether a name is one of a list's words.
pub(crate) fn is_listed(name: Option<&OsStr>, list: &str) -> bool {
    list.split_whitespace().any(|listed| name == Some(listed.as_ref()))
}

fn is_sample(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path).to_string_lossy().to_lowercase();
    SAMPLE_FOLDERS.iter().any(|word| folder.contains(word))
}

/// Whether a file is named like `.env` or `.env.local`.
pub(crate) fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_shared = name.split('.').any(|part| is_listed(Some(part.as_ref()), SHARED_ENV_FILES));
    (name == ".env" || name.starts_with(".env."))
        && (!is_shared || name.ends_with(".local"))
        && !is_sample(path)
}

pub(crate) fn has_dependency_name(folder: &Path) -> bool {
    is_listed(folder.file_name(), DEPENDENCY_FOLDERS)
}

/// Whether a package manager or a build has filled this folder on the disk.
pub(crate) fn is_filled_by_tool(folder: &Path) -> bool {
    has_dependency_name(folder)
        || is_listed(folder.file_name(), CACHE_FOLDERS)
        || CACHE_MARKS.iter().any(|mark| folder.join(mark).is_file())
}

/// The mark among a folder's `names`, if a tool has left it beside somebody's files, as `cmake .`
/// and `python -m venv .` do.
pub(crate) fn mark_beside_source(names: &HashSet<&OsStr>) -> Option<&'static str> {
    let has = |name: &str| names.contains(OsStr::new(name));
    if has("pyvenv.cfg") && names.iter().any(|name| !is_listed(Some(name), PARTS_OF_VIRTUALENV)) {
        Some("pyvenv.cfg")
    } else if has("CMakeCache.txt") && has("CMakeLists.txt") {
        Some("CMakeCache.txt")
    } else {
        None
    }
}

/// Whether a folder on the disk, which a tool has filled, may also hold source.
fn may_hold_source(folder: &Path) -> bool {
    if has_dependency_name(folder) {
        return false;
    }
    let Ok(entries) = fs::read_dir(folder) else { return true };
    let names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name()));
    mark_beside_source(&names.iter().map(|name| name.as_os_str()).collect()).is_some()
}

/// Whether an ignored folder on the disk is known to hold nothing that cannot be made again.
pub(crate) fn is_cache(folder: &Path) -> bool {
    is_filled_by_tool(folder) && !may_hold_source(folder)
}

/// pytest, uv and others put a `.gitignore` into their folder, and git then lists that folder's
/// contents in its place. This makes each such cache one ignored folder, like any other.
pub(crate) fn join_caches_that_ignore_themselves(status: &mut Status, top: &Path) {
    let mut caches = HashSet::new();
    for entry in status.entries_of(EntryKind::Ignored) {
        if entry.path.ends_with(".gitignore")
            && let Some(folder) = entry.path.parent()
            && folder != Path::new("")
            && is_cache(&top.join(folder))
        {
            caches.insert(folder.to_owned());
        }
    }
    let is_in_cache = |path: &Path| path.ancestors().any(|folder| caches.contains(folder));
    status.entries.retain(|entry| entry.kind != EntryKind::Ignored || !is_in_cache(&entry.path));
    status.ignored_folders.retain(|folder| !is_in_cache(folder));
    status.ignored_folders.extend(caches);
}

/// The outermost dependency folder around each of these files that has one. A link with the name of
/// such a folder counts as one.
pub(crate) fn dependency_folders_of(files: &[&Path]) -> BTreeSet<PathBuf> {
    let is_mark = |file: &&&Path| CACHE_MARKS.iter().any(|mark| file.ends_with(mark));
    let marked: HashSet<&Path> =
        files.iter().filter(is_mark).filter_map(|it| it.parent()).collect();
    let mut folders = BTreeSet::new();
    for file in files {
        let around = file.ancestors().filter(|folder| !folder.as_os_str().is_empty());
        let outermost = around.filter(|it| has_dependency_name(it) || marked.contains(it)).last();
        if let Some(folder) = outermost
            && !folders.contains(folder)
            && !is_sample(folder)
        {
            folders.insert(folder.to_owned());
        }
    }
    folders
}

impl Tree<'_> {
    /// The dependency folders that have untracked files, and that the branch does not track. One that
    /// also holds source is work, which the guard sends back to the agent to be sorted out.
    pub(crate) fn dependency_folders(&self, status: &Status) -> Result<BTreeSet<PathBuf>> {
        let untracked: Vec<&Path> =
            status.entries_of(EntryKind::Untracked).map(|entry| entry.path.as_path()).collect();
        let mut folders = dependency_folders_of(&untracked);
        folders.retain(|folder| !may_hold_source(&self.place.path.join(folder)));
        if let Some(head) = &status.head {
            let tracked = self.repo.object_ids(folders.iter().map(|it| path_in(head, it)))?;
            folders.retain(|folder| !tracked.contains_key(&path_in(head, folder)));
        }
        Ok(folders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_env_file_is_told_from_one_that_is_meant_to_be_shared() {
        for name in [".env", "web/.env.local", ".env.production", ".env.test.local", ".env.bak"] {
            assert!(is_env_file(name.as_ref()), "{name}");
        }
        for name in [
            ".env.example",
            ".env.local.sample",
            ".envrc",
            "env.rs",
            "tests/fixtures/.env",
            "src/__tests__/env/.env",
        ] {
            assert!(!is_env_file(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn a_dependency_folder_is_known_by_its_name_or_its_mark() {
        let files = [
            "web/node_modules/a/node_modules/b/index.js",
            "py/pyvenv.cfg",
            "py/bin/python",
            "src/venv/main.py",
            "tests/fixtures/node_modules/a.js",
        ];
        let expected = ["py", "web/node_modules"].map(PathBuf::from);
        assert_eq!(dependency_folders_of(&files.map(Path::new)), expected.into());
    }
}
