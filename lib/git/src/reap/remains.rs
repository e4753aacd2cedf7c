//! Clearing away what is left of a worktree that was never finished, or whose folder has vanished.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::report::Salvage;
use grid_station::{Place, Station, Substation};
use grid_sys::store;

use super::history;
use super::remove::{Removal, delete_registration};
use super::salvage::Contents;
use crate::Repo;
use crate::repo::branch_ref;
use crate::status::ScratchIndex;
use crate::tree::{Found, is_being_made, lock_reason, locked, registered_paths};

impl Repo<'_> {
    /// Leaves the bead's path free and unregistered. Its branch stays.
    pub(crate) fn clear_remains(&self, place: &Place, found: &Found) -> Result<Option<Salvage>> {
        let (admins, mut salvage) = (self.registrations(place)?, None);
        for admin in &admins {
            let contents = match lock_reason(admin)? {
                Some(_) if is_being_made(admin) => self.written_into(place)?,
                Some(reason) => bail!(locked(place, &reason)),
                None => self.orphaned_by(admin, place)?,
            };
            if !contents.commits.is_empty()
                || !contents.files.is_empty()
                || contents.modules.is_some()
            {
                salvage = Some(self.save(place, contents)?);
            }
        }
        if !admins.is_empty() || matches!(found, Found::HalfMade) {
            self.undo(place, None)?;
        }
        Ok(salvage)
    }

    /// The files of half a checkout that are not its commit's: cut short, or somebody's.
    fn written_into(&self, place: &Place) -> Result<Contents> {
        let mut names = store::found(fs::read_dir(&place.path), &place.path)?.into_iter().flatten();
        if names.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git")) {
            return Ok(Contents::default());
        }
        let git = self
            .git_at(&place.path)
            .env("GIT_DIR", self.common())
            .env("GIT_WORK_TREE", &place.path);
        let (scratch, head) =
            (ScratchIndex::of(git, &self.state())?, self.commit_of(&branch_ref(&place.branch))?);
        head.iter()
            .try_for_each(|head| scratch.git.clone().subcommand("read-tree").arg(head).run())?;
        let mut files =
            scratch.git.clone().subcommand("ls-files -z --others --modified").path_list()?;
        files.retain(|path| place.path.join(path).symlink_metadata().is_ok());
        Ok(Contents { branch: head.clone(), head, files, ..Contents::default() })
    }

    /// What only git's folder for a vanished worktree keeps alive.
    fn orphaned_by(&self, admin: &Path, place: &Place) -> Result<Contents> {
        let named = self
            .git()
            .subcommand("rev-list --no-walk --branches --remotes --tags --glob=refs/grid")
            .lines()?
            .into_iter()
            .collect();
        let remembered = self.remembered(admin, &place.branch)?;
        let orphans = history::beyond(self.git(), &remembered, &named)?;
        Ok(Contents {
            head: self
                .git()
                .env("GIT_DIR", admin)
                .subcommand("rev-parse -q --verify HEAD")
                .optional_text()?,
            commits: remembered.into_iter().filter(|commit| orphans.contains(commit)).collect(),
            modules: Some(admin.join("modules")).filter(|modules| modules.exists()),
            ..Contents::default()
        })
    }

    /// Deletes the registrations that a killed `git worktree add` left so torn that git fails on
    /// them. The caller holds the repository's lock, so none is being written. Says if there were any.
    pub(crate) fn drop_torn_registrations(&self) -> Result<bool> {
        let is_blank = |file: PathBuf| {
            fs::read_to_string(file).unwrap_or_default().trim().bytes().all(|byte| byte == b'0')
        };
        let admins = store::names(&self.admins())?.into_iter().map(|name| self.admins().join(name));
        let torn: Vec<_> = admins
            .filter(|admin| {
                is_being_made(admin)
                    && (is_blank(admin.join("HEAD")) || is_blank(admin.join("commondir")))
            })
            .collect();
        torn.iter().try_for_each(|admin| delete_registration(admin)).map(|()| !torn.is_empty())
    }

    /// For a bead with no worktree: its branch goes too, if the remote holds all of it.
    pub(super) fn finish_off(&self, place: &Place, found: &Found) -> Result<Option<Salvage>> {
        let salvage = self.clear_remains(place, found)?;
        let name = branch_ref(&place.branch);
        if let Some(tip) =
            self.tips([name.clone()])?.remove(&name).filter(|tip| tip.worktree.is_none())
        {
            let logged =
                self.git().subcommand("rev-list --walk-reflogs").args([&name, "--"]).lines()?;
            let commits = logged.into_iter().chain([tip.sha.clone()]).collect();
            if self
                .published()
                .and_then(|published| self.unpublished(&commits, published))
                .is_ok_and(|found| found.is_empty())
            {
                self.unregister(&[Removal {
                    place,
                    admins: Vec::new(),
                    branch_at: Some(tip.sha),
                }])?;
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
