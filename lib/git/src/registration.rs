//! git's registrations of linked worktrees.
//!
//! A registration is a folder under `.git/worktrees`. It is the worktree's own git directory, with
//! its `HEAD`, index and reflog, and it names the path at which the worktree should be.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::{Code, Problem, text};
use grid_station::{Place, Repository};
use grid_sys::store;

use crate::files;

/// The reason with which a worktree is locked until its checkout is complete.
pub(crate) const BEING_MADE: &str = "grid is making this worktree";

/// The folder that holds all of a repository's registrations.
pub(crate) fn folder(repository: &Repository) -> PathBuf {
    repository.common.join("worktrees")
}

/// The registrations for a bead's path.
pub(crate) fn for_place(repository: &Repository, place: &Place) -> Result<Vec<PathBuf>> {
    let folder = folder(repository);
    let mut found = Vec::new();
    for name in store::names(&folder)? {
        // git names a registration after the path, and adds a number if that name is taken.
        let Some(suffix) = name.strip_prefix(place.bead.as_str()) else { continue };
        let git_dir = folder.join(&name);
        if suffix.bytes().all(|byte| byte.is_ascii_digit())
            && worktree_path(&git_dir)?.as_ref() == Some(&place.path)
        {
            found.push(git_dir);
        }
    }
    Ok(found)
}

/// The paths at which the repository's linked worktrees should be.
pub(crate) fn worktree_paths(repository: &Repository) -> Result<Vec<PathBuf>> {
    let folder = folder(repository);
    let mut paths = Vec::new();
    for name in store::names(&folder)? {
        if let Some(path) = worktree_path(&folder.join(name))? {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// The path at which one registration's worktree should be.
pub(crate) fn worktree_path(git_dir: &Path) -> Result<Option<PathBuf>> {
    match Repository::link_in(&git_dir.join("gitdir"), "")? {
        Some(dot_git) if dot_git.ends_with(".git") => {
            Ok(dot_git.parent().map(grid_station::resolved))
        }
        _ => Ok(None),
    }
}

/// The reason that was given to `git worktree lock`, if the worktree is locked. It may be empty.
pub(crate) fn lock_reason(git_dir: &Path) -> Result<Option<String>> {
    let path = git_dir.join("locked");
    let reason = store::found(fs::read(&path), &path)?;
    Ok(reason.map(|reason| text::one_line(&String::from_utf8_lossy(&reason))))
}

pub(crate) fn unlock(git_dir: &Path) -> Result<()> {
    store::remove(&git_dir.join("locked"))?;
    // A lock that came back after a power cut would make the worktree look half made.
    store::sync(git_dir)
}

/// Whether grid began the worktree's first checkout, and has not finished it.
pub(crate) fn is_being_made(git_dir: &Path) -> bool {
    lock_reason(git_dir).is_ok_and(|reason| reason.as_deref() == Some(BEING_MADE))
}

/// The refusal to remove a worktree that someone has locked.
pub(crate) fn worktree_locked(place: &Place, reason: &str) -> Problem {
    let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    Code::WorktreeLocked
        .error(format!("someone has locked the worktree of {}{reason}", place.bead))
        .hint(format!("run `git worktree unlock` on {}", place.path.display()))
}

/// Deletes a registration. The caller holds the repository's lock.
pub(crate) fn delete(git_dir: &Path) -> Result<()> {
    // Without this file git skips the folder, whatever state a kill leaves the rest in.
    store::remove(&git_dir.join("gitdir"))?;
    files::delete(git_dir)
}

/// Deletes the registrations that a killed `git worktree add` left so incomplete that git fails on
/// them, and returns their number. The caller holds the repository's lock, so none is being
/// written.
pub(crate) fn delete_incomplete(repository: &Repository) -> Result<usize> {
    let folder = folder(repository);
    let mut deleted = 0;
    for name in store::names(&folder)? {
        let git_dir = folder.join(name);
        if is_being_made(&git_dir)
            && (is_unwritten(&git_dir.join("HEAD")) || is_unwritten(&git_dir.join("commondir")))
        {
            delete(&git_dir)?;
            deleted += 1;
        }
    }
    Ok(deleted)
}

/// Whether a file is missing, is empty, or holds the id of zeros that git writes as a placeholder.
fn is_unwritten(file: &Path) -> bool {
    fs::read_to_string(file).unwrap_or_default().trim().bytes().all(|byte| matches!(byte, b'0' | 0))
}
