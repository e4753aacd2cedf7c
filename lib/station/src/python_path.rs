//! Keeping Python from importing the root checkout's code in a worktree.
//!
//! `pip install -e .` writes the root's path into an environment that may lie anywhere. Python
//! searches `PYTHONPATH` first, so that gets the worktree's folder for each of the root's.

use std::fs;
use std::path::{Path, PathBuf};

use grid_sys::Env;

use crate::place::Place;

pub(crate) fn prefer_worktree(env: &mut Env, place: &Place) {
    let root = &place.substation.repository.root;
    let mut folders = Vec::new();
    for programs in std::env::split_paths(env.get("PATH").unwrap_or_default()) {
        if !programs.join("python3").exists() || programs.starts_with("/usr") {
            continue;
        }
        for library in paths_in(&programs.with_file_name("lib")) {
            for file in paths_in(&library.join("site-packages")) {
                let installed = editable_folders(&file);
                let in_root = installed.iter().filter_map(|folder| folder.strip_prefix(root).ok());
                folders.extend(in_root.map(|folder| place.path.join(folder)));
            }
        }
    }
    if folders.is_empty() {
        return;
    }
    folders.dedup();
    folders.extend(env.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths));
    if let Ok(joined) = std::env::join_paths(folders) {
        env.set("PYTHONPATH", joined);
    }
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders from which this file of an installation makes Python import.
fn editable_folders(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = || fs::read_to_string(file).unwrap_or_default();
    if name.ends_with(".pth") {
        text().lines().map(PathBuf::from).collect()
    } else if name.starts_with("__editable__") && name.ends_with("_finder.py") {
        // setuptools maps each package to its folder: `MAPPING = {'app': '/code/app'}`.
        let text = text();
        let mapping = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or("");
        mapping.split('\'').filter_map(|it| Path::new(it).parent()).map(PathBuf::from).collect()
    } else {
        Vec::new()
    }
}
