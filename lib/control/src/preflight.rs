//! Finding out before an agent is paid for that its work could not be landed.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use grid_core::{Job, Station, Substation};
use grid_git::Repo;

use crate::life::{Claim, Claimant};

/// Remembers the substations that have passed.
#[derive(Default)]
pub struct Preflight(Mutex<HashSet<String>>);

impl Preflight {
    /// Checks for a job that a script has claimed. A dispatcher checks before it claims, and an
    /// unclaimed job may not be meant to land.
    pub fn check_claimed(&self, station: &Station, job: &Job) -> Result<()> {
        if Claim::of(station, &job.id()?)?
            .is_some_and(|claim| claim.by == Claimant::Script || claim.is_settled())
        {
            let place = station.place(&job.bead()?)?;
            // A slow remote must not make the claim look abandoned.
            let _step = place.begin_step(station)?;
            self.check(station, &place.substation)?;
        }
        Ok(())
    }

    pub(crate) fn check(&self, station: &Station, substation: &Substation) -> Result<()> {
        let mut passed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !passed.contains(&substation.name) {
            let repo = Repo::open(station, substation)?;
            repo.fetch(station.settings.worktree.fetch_age.0)?;
            repo.ensure_room_for_branches()?;
            repo.identity()?;
            grid_forge::choose(station, &repo.urls()?)?.map(|forge| forge.check()).transpose()?;
            passed.insert(substation.name.clone());
        }
        Ok(())
    }
}
