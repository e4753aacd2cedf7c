//! Finding out before an agent is paid for that its work could not be landed.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use grid_git::Repo;
use grid_model::{Code, Job, Problem};
use grid_station::{Station, Substation};

use crate::life::{Claim, Claimant};

/// Remembers the substations that have passed, and whether each has a forge.
#[derive(Default)]
pub struct Preflight(Mutex<HashMap<String, bool>>);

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

    /// Says whether the substation has a forge.
    pub(crate) fn check(&self, station: &Station, substation: &Substation) -> Result<bool> {
        let mut passed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !passed.contains_key(&substation.name) {
            // A start waits for a cluster that is only away.
            let checked = grid_runtime::check_provider(station).err();
            checked
                .filter(|error| Problem::of(error).code != Code::SlurmUnavailable)
                .map_or(Ok(()), Err)?;
            let repo = Repo::open(station, substation)?;
            repo.fetch(station.settings.worktree.fetch_age.0)?;
            repo.ensure_room_for_branches()?;
            repo.identity()?;
            let forge = grid_forge::choose(station, &repo.urls()?)?;
            // One that limits requests is there, and landing waits for it.
            let checked = forge.as_ref().and_then(|forge| forge.check().err());
            checked
                .filter(|error| Problem::of(error).code != Code::ForgeRateLimited)
                .map_or(Ok(()), Err)?;
            passed.insert(substation.name.clone(), forge.is_some());
        }
        Ok(passed[&substation.name])
    }
}

pub(crate) fn has_forge(station: &Station, substation: &Substation) -> Result<bool> {
    Ok(grid_forge::choose(station, &Repo::open(station, substation)?.urls()?)?.is_some())
}
