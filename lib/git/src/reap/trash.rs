//! The trash. A reaped worktree is moved there at once, and deleted while the caller goes on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_station::{Station, Substation};
use grid_sys::{Lock, random_hex, store};

use super::salvage::expired;
use crate::provision::{pool_of, surplus_spares};
use crate::repo::Repo;
use crate::{files, parallel};

/// The first argument with which `grid-reap` empties the trash of the substation named next.
pub const SWEEP_ROLE: &str = "--internal-sweep";

fn trash_folder(substation: &Substation) -> PathBuf {
    substation.worktrees.join(".trash").join(substation.repository_key())
}

/// All that is in the trash, and the spares in the folders that no longer get new worktrees.
fn discarded(substation: &Substation) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for one in substation.in_each_folder() {
        let trash = trash_folder(&one);
        found.extend(store::names(&trash)?.iter().map(|name| trash.join(name)));
        if one.worktrees != substation.worktrees {
            found.extend(files::if_exists(pool_of(&one)));
        }
    }
    Ok(found)
}

/// Starts a process that does [`Repo::sweep`] and ends, if there is anything to sweep.
pub fn sweep_later(station: &Station, substation: &Substation) -> Result<()> {
    if discarded(substation)?.is_empty()
        && surplus_spares(station, substation)?.is_empty()
        && expired(station, &substation.repository)?.is_empty()
    {
        return Ok(());
    }
    let mut sweeper = station
        .detached("grid-reap", SWEEP_ROLE, &substation.name)
        .spawn()
        .context("cannot start emptying the trash")?;
    // A caller that lives on must not collect zombies.
    std::thread::spawn(move || sweeper.wait());
    Ok(())
}

impl Repo<'_> {
    pub(super) fn new_place_in_trash(&self) -> Result<PathBuf> {
        Ok(trash_folder(&self.substation).join(random_hex()?))
    }

    /// Moves a file or a folder of grid's own to the trash, if it exists.
    pub(crate) fn move_to_trash(&self, path: &Path) -> Result<()> {
        if store::exists(path)? {
            store::rename(path, &self.new_place_in_trash()?)?;
        }
        Ok(())
    }

    /// Empties the trash, and deletes surplus spares and expired salvage.
    pub fn sweep(&self) -> Result<()> {
        let _lock = Lock::take(&self.state_dir().join("locks/trash"))?;
        for spare in surplus_spares(self.station, &self.substation)? {
            // This fails if `add` has just taken the spare.
            let _ = self.move_to_trash(&spare);
        }
        let folders = discarded(&self.substation)?;
        let deletions = parallel::map(&folders, |folder| files::delete(folder));
        // A folder that cannot be deleted must not keep salvage from expiring.
        for entry in expired(self.station, self.repository())? {
            self.delete_salvage(&entry)?;
        }
        deletions.into_iter().collect()
    }
}
