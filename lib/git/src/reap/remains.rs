//! Clearing away what is left of a worktree that was never finished, or whose folder has vanished.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::report::Salvage;
use grid_station::{Place, Station, Substation};
use grid_sys::store;

use super::history;
use super::remove::Removal;
use super::salvage::SalvageContents;
use crate::index::ScratchIndex;
use crate::repo::{Repo, branch_ref};
use crate::tree::AtPath;
use crate::{files, registration};

impl Repo<'_> {
    /// Leaves the bead's path free and unregistered, after saving what only the remains hold. The
    /// bead's branch stays.
    pub(crate) fn clear_remains(&self, place: &Place, remains: &AtPath) -> Result<Option<Salvage>> {
        self.move_to_trash(&self.spare_in_transit(place))?;
        let registrations = registration::for_place(self.repository(), place)?;
        let mut salvage = None;
        for git_dir in &registrations {
            let contents = match registration::lock_reason(git_dir)?.as_deref() {
                Some(registration::BEING_MADE) => self.unique_in_half_made(place)?,
                Some(reason) => bail!(registration::worktree_locked(place, reason)),
                None => {
                    self.take_over_from_sandbox(place, git_dir)?;
                    self.unique_in_vanished(git_dir, place)?
                }
            };
            if !contents.commits.is_empty()
                || !contents.files.is_empty()
                || contents.submodule_repositories.is_some()
            {
                salvage = Some(self.save_salvage(place, contents)?);
            }
        }
        if !registrations.is_empty() || matches!(remains, AtPath::HalfMade) {
            self.undo_add(place, None)?;
        }
        Ok(salvage)
    }

    /// The files of an unfinished checkout that differ from its commit. Each was either cut short
    /// or written by somebody.
    fn unique_in_half_made(&self, place: &Place) -> Result<SalvageContents> {
        if !has_files(&place.path)? {
            return Ok(SalvageContents::default());
        }
        let git = self
            .git_at(&place.path)
            .env("GIT_DIR", self.common_dir())
            .env("GIT_WORK_TREE", &place.path);
        // grid's own folder has no index, so the scratch index starts empty.
        let scratch = ScratchIndex::copy_of(git, &self.state_dir())?;
        let head = self.commit_of(&branch_ref(&place.branch))?;
        if let Some(head) = &head {
            scratch.git().subcommand("read-tree").arg(head).run()?;
        }
        let mut files = scratch.git().subcommand("ls-files -z --others --modified").path_list()?;
        // git also lists as modified the files that were never written.
        files.retain(|path| place.path.join(path).symlink_metadata().is_ok());
        Ok(SalvageContents { branch: head.clone(), head, files, ..SalvageContents::default() })
    }

    /// What only the git directory of a vanished worktree keeps alive.
    fn unique_in_vanished(&self, git_dir: &Path, place: &Place) -> Result<SalvageContents> {
        let ref_tips: HashSet<String> = self
            .git()
            .subcommand("rev-list --no-walk --branches --remotes --tags --glob=refs/grid/salvage")
            .lines()?;
        let visited = self.visited_commits(git_dir, &place.branch)?;
        let orphans = history::not_reachable_from(self.git(), &visited, &ref_tips)?;
        let head = self
            .git()
            .env("GIT_DIR", git_dir)
            .subcommand("rev-parse -q --verify HEAD")
            .optional_text()?;
        Ok(SalvageContents {
            head,
            commits: visited.into_iter().filter(|commit| orphans.contains(commit)).collect(),
            submodule_repositories: files::if_exists(git_dir.join("modules")),
            ..SalvageContents::default()
        })
    }

    /// Reaps a bead that has no worktree. Its branch is deleted too, if the remote holds every
    /// commit that the branch has been at.
    pub(super) fn reap_remains(&self, place: &Place, remains: &AtPath) -> Result<Option<Salvage>> {
        let salvage = self.clear_remains(place, remains)?;
        let Some(tip) = self.branch_tip(&place.branch)? else { return Ok(salvage) };
        if tip.worktree.is_some() {
            return Ok(salvage);
        }
        let mut commits: BTreeSet<String> = self
            .git()
            .subcommand("rev-list --walk-reflogs")
            .args([&branch_ref(&place.branch), "--"])
            .lines()?;
        commits.insert(tip.sha.clone());
        // If the remote cannot be asked, the branch simply stays.
        let unpublished = self.published_tips().and_then(|tips| self.unpublished(&commits, tips));
        if unpublished.is_ok_and(|commits| commits.is_empty()) {
            let removal = Removal { place, registrations: Vec::new(), branch_at: Some(tip.sha) };
            self.unregister(&[removal])?;
        }
        Ok(salvage)
    }
}

/// Whether a folder may hold anything but `.git`.
fn has_files(folder: &Path) -> Result<bool> {
    let Some(mut entries) = store::found(fs::read_dir(folder), folder)? else { return Ok(false) };
    Ok(!entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git")))
}

/// The beads whose worktree git still lists though its folder is gone.
pub fn vanished(station: &Station, substation: &Substation) -> Result<Vec<Place>> {
    let paths = registration::worktree_paths(&substation.repository)?;
    let folders = substation.in_each_folder();
    let mut places = Vec::new();
    for path in paths.iter().filter(|path| !path.exists()) {
        places.extend(folders.iter().find_map(|one| place_at(station, &one.worktrees, path)));
    }
    Ok(places)
}

/// The place whose path this is. Such a path is `WORKTREES/SUBSTATION/BEAD`.
fn place_at(station: &Station, worktrees: &Path, path: &Path) -> Option<Place> {
    let (substation, bead) = path.strip_prefix(worktrees).ok()?.to_str()?.split_once('/')?;
    Some(station.substation(substation).ok()?.place(bead.parse().ok()?))
}
