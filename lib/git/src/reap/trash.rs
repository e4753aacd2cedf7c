//! The trash. A reaped worktree is moved there at once, and deleted while the caller goes on.

use std::path::PathBuf;

use anyhow::{Context, Result};
use grid_station::{Station, Substation};
use grid_sys::{Lock, store};

use super::salvage::expired;
use crate::{Repo, files, parallel};

/// The first argument with which `grid-reap` empties the trash of the substation named next.
pub const SWEEP_ROLE: &str = "--internal-sweep";

pub(super) fn trash(substation: &Substation) -> PathBuf {
    substation.worktrees.join(".trash").join(substation.repository_key())
}

/// Starts a process that does [`Repo::sweep`] and ends, if there is anything to do.
pub fn sweep_later(station: &Station, substation: &Substation) -> Result<()> {
    if !store::names(&trash(substation))?.is_empty()
        || !expired(station, &substation.repository)?.is_empty()
    {
        let mut sweeper = station
            .detached(SWEEP_ROLE, &substation.name)
            .spawn()
            .context("cannot start emptying the trash")?;
        std::thread::spawn(move || sweeper.wait());
    }
    Ok(())
}

impl Repo<'_> {
    /// Empties the trash, keeping what the pool of spares lacks, and drops expired salvage.
    pub fn sweep(&self) -> Result<()> {
        let (_sweeping, trash) =
            (Lock::take(&self.state().join("locks/trash"))?, trash(&self.substation));
        let names = store::names(&trash)?;
        let folders: Vec<_> = names.iter().map(|name| trash.join(name)).collect();
        // One that cannot become a spare is deleted like the rest.
        folders.iter().for_each(|folder| drop(self.recycle(folder)));
        let deleted: Result<()> =
            parallel::map(&folders, |folder| files::delete(folder)).into_iter().collect();
        expired(self.station, &self.substation.repository)?
            .iter()
            .try_for_each(|entry| self.discard(entry))
            .and(deleted)
    }
}
