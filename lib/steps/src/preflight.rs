//! Finding out before an agent is paid for that its work could not be landed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use grid_git::Repo;
use grid_model::settings::AgentKind;
use grid_model::{Code, Problem};
use grid_station::{Station, Substation};

/// Remembers the substations that have passed, and whether each has a forge.
#[derive(Default)]
pub struct Preflight {
    substations: Mutex<HashMap<String, bool>>,
    has_sandbox: AtomicBool,
}

impl Preflight {
    /// Starts a sandbox if this agent needs one, unless one has started before.
    pub fn check_sandbox(&self, station: &Station, agent: AgentKind) -> Result<()> {
        if station.contains(agent) && !self.has_sandbox.load(Ordering::Relaxed) {
            station.ensure_sandbox_can_start()?;
            self.has_sandbox.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Checks a substation unless it has passed before, and says whether it has a forge.
    pub fn check(&self, station: &Station, substation: &Substation) -> Result<bool> {
        let mut passed = self.substations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(has_forge) = passed.get(&substation.name) {
            return Ok(*has_forge);
        }
        grid_agents::prompt_template(station)?;
        // A start waits for a cluster that is only away.
        tolerating(Code::SlurmUnavailable, grid_runtime::check_provider(station))?;
        let repo = Repo::open(station, substation)?;
        repo.fetch(station.settings.worktree.fetch_age.0)?;
        repo.ensure_room_for_branches()?;
        repo.identity()?;
        let forge = grid_forge::choose(station, &repo.urls()?)?;
        if let Some(forge) = &forge {
            // A forge that limits requests is there, and a landing waits for it.
            tolerating(Code::ForgeRateLimited, forge.check())?;
        }
        passed.insert(substation.name.clone(), forge.is_some());
        Ok(forge.is_some())
    }
}

fn tolerating<T>(code: Code, result: Result<T>) -> Result<()> {
    match result {
        Err(error) if Problem::of(&error).code != code => Err(error),
        _ => Ok(()),
    }
}

/// Whether the substation has a forge. The forge is not asked.
pub fn has_forge(station: &Station, substation: &Substation) -> Result<bool> {
    Ok(grid_forge::choose(station, &Repo::open(station, substation)?.urls()?)?.is_some())
}
