//! The one way in which a worktree is deleted.
//!
//! The worktree's files go to the trash or the pool, then its branch is deleted, and then its registration. A
//! kill in between leaves the registration, by which the next run finds the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Salvage;
use grid_station::Place;
use grid_sys::store;

use super::gates::Inspection;
use crate::repo::{Repo, branch_ref};
use crate::status::Status;
use crate::tree::Tree;
use crate::{parallel, registration};

/// What git still has of a worktree whose files are gone.
pub(super) struct Removal<'a> {
    pub(super) place: &'a Place,
    pub(super) registrations: Vec<PathBuf>,
    /// If this is set, the bead's branch is deleted too, provided that it is still at this commit.
    pub(super) branch_at: Option<String>,
}

impl<'a> Removal<'a> {
    pub(super) fn of(tree: &'a Tree, inspection: &Inspection) -> Self {
        let mut branch_at = None;
        // A branch that another worktree has checked out stays.
        if let Some(tip) = &inspection.branch
            && tip.worktree.as_ref().is_none_or(|path| *path == tree.place.path)
        {
            branch_at = Some(tip.sha.clone());
        }
        Self { place: &tree.place, registrations: vec![tree.git_dir.clone()], branch_at }
    }
}

impl Tree<'_> {
    /// Salvages what exists only here, and moves the worktree's files to the trash or, if
    /// they are wanted as a spare and can be one, to the pool.
    pub(super) fn save_and_move_away(
        &self,
        inspection: &Inspection,
        is_wanted_as_spare: bool,
    ) -> Result<Option<Salvage>> {
        // The gates waited for the remote, and an editor takes no lock, so this looks once more.
        let status = self.status()?;
        if self.has_changed_since(inspection, &status)? {
            let bead = &self.place.bead;
            bail!(
                Code::Busy
                    .error(format!("the worktree of {bead} changed while it was being looked at"))
                    .hint("reap again when nobody is working there")
            );
        }
        let salvage = self.save_unique(&status, inspection)?;
        if is_wanted_as_spare && self.can_become_spare(&status) {
            let folder = self.repo.spare_in_transit(&self.place);
            self.repo.move_to_trash(&folder)?;
            move_worktree(&self.place, &folder.join("tree"))?;
            if self.become_spare(&folder, &status).is_err() {
                self.repo.move_to_trash(&folder)?;
            }
        } else {
            move_worktree(&self.place, &self.repo.new_place_in_trash()?)?;
        }
        Ok(salvage)
    }

    /// Whether `HEAD` has moved, or there is work that the gates did not see.
    fn has_changed_since(&self, inspection: &Inspection, now: &Status) -> Result<bool> {
        let Some(then) = &inspection.status else { return Ok(true) };
        if then.head != now.head || then.branch != now.branch {
            return Ok(true);
        }
        let seen: HashSet<&String> = inspection.findings.uncommitted.iter().flatten().collect();
        Ok(self.classify(now)?.work.iter().any(|entry| !seen.contains(&entry.name())))
    }
}

/// Moves a worktree's folder away, after checking once more that it is grid's own.
fn move_worktree(place: &Place, to: &Path) -> Result<()> {
    let path = &place.path;
    let goes_through_link = path.canonicalize()? != *path;
    if goes_through_link || place.parent().parent() != Some(&place.substation.worktrees) {
        let message = format!("{} is not under the worktrees folder", path.display());
        bail!(Code::OutOfScope.error(message));
    }
    store::rename(path, to)
}

impl Repo<'_> {
    /// Deletes the branches, and then the registrations, of worktrees whose files are gone.
    pub(super) fn unregister(&self, removals: &[Removal]) -> Result<()> {
        if removals.is_empty() {
            return Ok(());
        }
        // A folder that came back after a power cut, without its registration, would be nobody's.
        let parents: HashSet<&Path> = removals.iter().map(|it| it.place.parent()).collect();
        store::sync_all(parents.into_iter().map(PathBuf::from))?;
        let _lock = self.lock()?;
        // One branch that has moved fails the whole transaction, so then each is tried alone. The
        // branch that has moved holds new work, and stays.
        if self.delete_branches(removals).is_err() {
            for removal in removals {
                let _ = self.delete_branches(std::slice::from_ref(removal));
            }
        }
        let git_dirs = removals.iter().flat_map(|removal| &removal.registrations);
        parallel::map(git_dirs, |git_dir| registration::delete(git_dir)).into_iter().collect()
    }

    /// Deletes the branches in one transaction, and then their sections of git's configuration.
    fn delete_branches(&self, removals: &[Removal]) -> Result<()> {
        let mut commands = String::new();
        let mut sections = Vec::new();
        for removal in removals {
            let Some(commit) = &removal.branch_at else { continue };
            let branch = &removal.place.branch;
            commands += &format!("delete {} {commit}\n", branch_ref(branch));
            if self.config.has_any_under(&format!("branch.{branch}.")) {
                sections.push(format!("branch.{branch}"));
            }
        }
        if !commands.is_empty() {
            self.git().without_hooks().subcommand("update-ref --stdin").stdin(commands).run()?;
        }
        for section in sections {
            // A section that stays does no harm, so the exit status is ignored.
            self.git().subcommand("config --remove-section").arg(section).output()?;
            store::sync(&self.common_dir().join("config"))?;
        }
        Ok(())
    }

    /// Removes a worktree that holds nobody's work. If a branch was made for the worktree,
    /// `new_branch_at` is that branch's commit, and the branch is deleted too.
    pub(crate) fn undo_add(&self, place: &Place, new_branch_at: Option<&str>) -> Result<()> {
        if store::exists(&place.path)? {
            move_worktree(place, &self.new_place_in_trash()?)?;
        }
        self.unregister(&[Removal {
            place,
            registrations: registration::for_place(self.repository(), place)?,
            branch_at: new_branch_at.map(String::from),
        }])?;
        self.move_to_trash(&self.spare_in_transit(place))?;
        self.sweep()
    }
}
