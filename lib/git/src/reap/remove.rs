//! The one way in which a worktree is deleted.
//!
//! Its files go to the trash, then its branch goes, then git's folder for it. A kill in between
//! leaves a registration, by which the next run finds the rest.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Salvage;
use grid_station::Place;
use grid_sys::{random_hex, store};

use super::gates::Inspection;
use super::trash::trash;
use crate::repo::branch_ref;
use crate::tree::Tree;
use crate::{Repo, files, parallel};

/// What git still has of a worktree whose files are gone.
pub(super) struct Removal<'a> {
    pub(super) place: &'a Place,
    pub(super) admins: Vec<PathBuf>,
    /// The branch goes too, if it is still at this commit.
    pub(super) branch_at: Option<String>,
}

impl<'a> Removal<'a> {
    pub(super) fn of(tree: &'a Tree, seen: &Inspection) -> Self {
        let branch = seen
            .branch
            .as_ref()
            .filter(|tip| tip.worktree.as_ref().is_none_or(|path| *path == tree.place.path));
        Self {
            place: &tree.place,
            admins: vec![tree.admin.clone()],
            branch_at: branch.map(|tip| tip.sha.clone()),
        }
    }
}

impl Tree<'_> {
    /// The gates waited for the remote, and an editor takes no lock. So this looks once more.
    pub(super) fn save_and_trash(
        &self,
        seen: &Inspection,
        may_be_spare: bool,
    ) -> Result<Option<Salvage>> {
        let (status, known) = (self.status()?, seen.findings.uncommitted());
        let is_same = seen
            .status
            .as_ref()
            .is_some_and(|then| (&then.head, &then.branch) == (&status.head, &status.branch));
        if !is_same
            || self.classify(&status)?.work.iter().any(|entry| !known.contains(&entry.name()))
        {
            bail!(
                Code::Busy
                    .error(format!(
                        "the worktree of {} changed while it was being looked at",
                        self.place.bead
                    ))
                    .hint("reap again when nobody is working there")
            );
        }
        let salvage = self.save_unique(&status, seen)?;
        let folder = trash(&self.place.substation).join(random_hex()?);
        move_out(&self.place, &if may_be_spare { folder.join("tree") } else { folder.clone() })?;
        if may_be_spare {
            // Without this it is deleted like any other.
            let _ = self.offer_as_spare(&folder);
        }
        Ok(salvage)
    }
}

fn move_out(place: &Place, to: &Path) -> Result<()> {
    let path = &place.path;
    if path.canonicalize()? != *path || place.parent().parent() != Some(&place.substation.worktrees)
    {
        bail!(
            Code::OutOfScope.error(format!("{} is not under the worktrees folder", path.display()))
        );
    }
    store::rename(path, to)
}

impl Repo<'_> {
    pub(super) fn unregister(&self, removals: &[Removal]) -> Result<()> {
        if removals.is_empty() {
            return Ok(());
        }
        let _lock = self.lock()?;
        // One branch that has moved fails the whole transaction. It is kept: it holds new work.
        if self.delete_branches(removals).is_err() {
            removals.chunks(1).for_each(|one| drop(self.delete_branches(one)));
        }
        parallel::map(removals.iter().flat_map(|removal| &removal.admins), |admin| {
            delete_registration(admin)
        })
        .into_iter()
        .collect()
    }

    fn delete_branches(&self, removals: &[Removal]) -> Result<()> {
        let branches = || {
            removals
                .iter()
                .filter_map(|removal| Some((&removal.place.branch, removal.branch_at.as_ref()?)))
        };
        let commands: String = branches()
            .map(|(branch, at)| format!("delete {} {at}\n", branch_ref(branch)))
            .collect();
        if !commands.is_empty() {
            self.git().without_hooks().subcommand("update-ref --stdin").stdin(commands).run()?;
        }
        for section in branches().map(|(branch, _)| format!("branch.{branch}")) {
            if self.config.under(&format!("{section}.")).next().is_some() {
                self.git().subcommand("config --remove-section").arg(section).output()?;
            }
        }
        Ok(())
    }

    /// Takes back a worktree that holds nobody's work, and the branch that was made for it.
    pub(crate) fn undo(&self, place: &Place, new_branch_at: Option<&str>) -> Result<()> {
        if store::exists(&place.path)? {
            move_out(place, &trash(&self.substation).join(random_hex()?))?;
        }
        self.unregister(&[Removal {
            place,
            admins: self.registrations(place)?,
            branch_at: new_branch_at.map(String::from),
        }])?;
        files::delete(&self.taken_for(place))?;
        self.sweep()
    }
}

/// The caller holds the repository's lock.
pub(super) fn delete_registration(admin: &Path) -> Result<()> {
    // Without this file git skips the folder, whatever state a kill leaves it in.
    store::remove(&admin.join("gitdir")).and_then(|()| files::delete(admin))
}
