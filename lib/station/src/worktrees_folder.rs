//! Where a repository's worktrees go.
//!
//! They stay out of every checkout. Inside one, programs that look upwards find that checkout's
//! packages, its test runs find the agents' files, and `git clean` deletes running work.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use grid_model::text;
use nix::unistd::{AccessFlags, access};

use crate::place::resolved;
use crate::repository::Repository;
use crate::station::Station;

/// The worktrees folders of each root checkout and `worktree.dir`. Finding them takes about forty
/// system calls, and they are needed for each look at each bead.
pub(crate) type KnownFolders = Arc<Mutex<HashMap<(PathBuf, Option<PathBuf>), Vec<PathBuf>>>>;

impl Station {
    /// The folder for new worktrees, and then the others in which there may be some from before.
    pub(crate) fn worktrees_folders(&self, repository: &Repository) -> Vec<PathBuf> {
        let key = (repository.root.clone(), self.settings.worktree.dir.clone());
        let mut known = self.known_folders.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(key).or_insert_with(|| self.find_worktrees_folders(&repository.root)).clone()
    }

    fn find_worktrees_folders(&self, root: &Path) -> Vec<PathBuf> {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let beside = root.with_file_name(format!("{name}.grid"));
        let in_state = self.user_state_dir().map(|state| {
            let digest = text::digest(root.as_os_str().as_encoded_bytes()).unwrap_or_default();
            state.join(format!("grid/worktrees/{name}-{}", text::head(&digest, 8)))
        });
        let chosen = match (&self.settings.worktree.dir, &in_state) {
            (Some(dir), _) => root.join(dir),
            (None, Some(in_state)) if !is_usable(&beside) => in_state.clone(),
            (None, _) => beside.clone(),
        };
        let mut folders = Vec::new();
        let all = [Some(chosen), Some(beside), in_state, Some(root.join(".grid/worktrees"))];
        for folder in all.iter().flatten().map(|folder| resolved(folder)) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    fn user_state_dir(&self) -> Option<PathBuf> {
        match self.env.get("XDG_STATE_HOME").map(Path::new) {
            Some(dir) if dir.is_absolute() => Some(dir.into()),
            _ => Some(Path::new(self.env.get("HOME")?).join(".local/state")),
        }
    }
}

/// Whether the folder can be written or made, and lies in no checkout.
fn is_usable(folder: &Path) -> bool {
    let written = if folder.exists() { folder } else { folder.parent().unwrap_or(folder) };
    written.is_dir()
        && access(written, AccessFlags::W_OK).is_ok()
        && !folder.ancestors().any(|above| above.join(".git").exists())
}
