//! The one function that deletes a worktree, and clearing away what is left of a vanished one.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_core::record::Salvage;
use grid_core::{Place, Problem, Station, Substation, random_hex, store};

use super::gates::Inspection;
use super::history;
use super::salvage::Contents;
use crate::repo::local;
use crate::tree::{Found, Tree, is_being_made, lock_reason, locked, registered_paths};
use crate::{Repo, files};

/// A worktree that has been judged, or that holds nobody's work.
pub(super) struct Removal<'a> {
    place: &'a Place,
    admins: Vec<PathBuf>,
    /// The branch goes too, if it is still at this commit.
    branch_at: Option<String>,
    recyclable: Option<&'a Tree<'a>>,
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
            recyclable: Some(tree),
        }
    }
}

impl Repo<'_> {
    /// Moves the files to the trash, then deletes the branch, then git's folder. A kill in between
    /// leaves a registration, by which the next run finds the rest.
    pub(super) fn remove(&self, removals: &[Removal]) -> Vec<Result<()>> {
        if removals.is_empty() {
            return Vec::new();
        }
        let (_lock, lacks_spares) =
            match self.lock().and_then(|lock| Ok((lock, self.lacks_spares()?))) {
                Ok(ready) => ready,
                Err(error) => {
                    return removals.iter().map(|_| Err(Problem::of(&error).into())).collect();
                }
            };
        let moved: Vec<_> =
            removals.iter().map(|removal| self.move_to_trash(removal, lacks_spares)).collect();
        let gone: Vec<_> = removals
            .iter()
            .zip(&moved)
            .filter(|(_, moved)| moved.is_ok())
            .map(|(removal, _)| removal)
            .collect();
        // One branch that has moved fails the whole transaction. It is kept: it holds new work.
        if self.delete_branches(&gone).is_err() {
            gone.chunks(1).for_each(|one| drop(self.delete_branches(one)));
        }
        let unregister = |removal: &Removal| {
            // Without this file git skips the folder, whatever state a kill leaves it in.
            removal.admins.iter().try_for_each(|admin| {
                store::remove(&admin.join("gitdir")).and_then(|()| files::delete(admin))
            })
        };
        removals
            .iter()
            .zip(moved)
            .map(|(removal, moved)| moved.and_then(|()| unregister(removal)))
            .collect()
    }

    fn move_to_trash(&self, removal: &Removal, lacks_spares: bool) -> Result<()> {
        let path = &removal.place.path;
        if !store::exists(path)? {
            return Ok(());
        }
        let is_in_scope = path.canonicalize()? == *path
            && path.parent().and_then(|dir| dir.parent()) == Some(&self.substation.worktrees);
        anyhow::ensure!(
            is_in_scope,
            grid_core::Code::OutOfScope
                .error(format!("{} is not under the worktrees folder", path.display()))
        );
        let folder = super::trash::trash(&self.substation).join(random_hex()?);
        match removal.recyclable.filter(|_| lacks_spares) {
            Some(tree) => store::rename(path, &folder.join("tree"))
                .and_then(|()| tree.offer_as_spare(&folder)),
            None => store::rename(path, &folder),
        }
    }

    fn delete_branches(&self, removals: &[&Removal]) -> Result<()> {
        let branches = || {
            removals
                .iter()
                .filter_map(|removal| Some((&removal.place.branch, removal.branch_at.as_ref()?)))
        };
        let commands: String =
            branches().map(|(branch, at)| format!("delete {} {at}\n", local(branch))).collect();
        if !commands.is_empty() {
            self.git().without_hooks().verb("update-ref --stdin").stdin(commands).run()?;
        }
        for section in branches().map(|(branch, _)| format!("branch.{branch}")) {
            if self.config.under(&format!("{section}.")).next().is_some() {
                self.git().verb("config --remove-section").arg(section).output()?;
            }
        }
        Ok(())
    }

    /// Takes back a worktree that this very run failed to provision, and the branch that it made.
    pub(crate) fn undo(&self, place: &Place, new_branch_at: Option<&str>) -> Result<()> {
        let removal = Removal {
            place,
            admins: self.registrations(place)?,
            branch_at: new_branch_at.map(String::from),
            recyclable: None,
        };
        self.remove(&[removal]).into_iter().collect::<Result<()>>()?;
        files::delete(&self.taken_for(place))?;
        self.sweep()
    }

    /// Clears away a checkout that never finished, or the registration of a folder that is gone.
    pub(crate) fn clear_remains(&self, place: &Place, found: &Found) -> Result<Option<Salvage>> {
        let (admins, mut salvage) = (self.registrations(place)?, None);
        for admin in admins.iter().filter(|admin| !is_being_made(admin)) {
            if let Some(reason) = lock_reason(admin)? {
                bail!(locked(place, &reason));
            }
            let named = self
                .git()
                .verb("rev-list --no-walk --branches --remotes --tags --glob=refs/grid")
                .lines()?
                .into_iter()
                .collect();
            let remembered = self.remembered(admin, &place.branch)?;
            let orphans = history::beyond(self.git(), &remembered, &named)?;
            let commits: Vec<_> =
                remembered.into_iter().filter(|commit| orphans.contains(commit)).collect();
            let modules = Some(admin.join("modules")).filter(|modules| modules.exists());
            if !commits.is_empty() || modules.is_some() {
                let head = self
                    .git()
                    .env("GIT_DIR", admin)
                    .verb("rev-parse -q --verify HEAD")
                    .maybe_text()?;
                salvage = Some(
                    self.save(place, Contents { head, commits, modules, ..Contents::default() })?,
                );
            }
        }
        if matches!(found, Found::Nothing) {
            store::found(fs::remove_dir(&place.path), &place.path)?;
        }
        if !admins.is_empty() {
            self.undo(place, None)?;
        }
        Ok(salvage)
    }

    /// For a bead with no worktree: its branch goes too, if the remote holds all of it.
    pub(super) fn finish_off(&self, place: &Place, found: &Found) -> Result<Option<Salvage>> {
        let salvage = self.clear_remains(place, found)?;
        let name = local(&place.branch);
        if let Some(tip) =
            self.tips([name.clone()])?.remove(&name).filter(|tip| tip.worktree.is_none())
        {
            let logged = self.git().verb("rev-list --walk-reflogs").args([&name, "--"]).lines()?;
            let commits = logged.into_iter().chain([tip.sha.clone()]).collect();
            if self
                .published()
                .and_then(|published| self.unpublished(&commits, published))
                .is_ok_and(|found| found.is_empty())
            {
                let removal = Removal {
                    place,
                    admins: Vec::new(),
                    branch_at: Some(tip.sha),
                    recyclable: None,
                };
                self.remove(&[removal]).into_iter().collect::<Result<()>>()?;
            }
        }
        Ok(salvage)
    }
}

/// The beads whose worktree git still lists though its folder is gone.
pub fn vanished(station: &Station, substation: &Substation) -> Result<Vec<Place>> {
    let paths = registered_paths(&substation.repository)?;
    let ours = paths.iter().filter(|path| !path.exists()).filter_map(|path| {
        path.strip_prefix(&substation.worktrees).ok()?.to_str()?.split_once('/')
    });
    Ok(ours
        .filter_map(|(name, bead)| Some(station.substation(name).ok()?.place(bead.parse().ok()?)))
        .collect())
}
