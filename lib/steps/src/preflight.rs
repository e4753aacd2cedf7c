//! Finding out before an agent is paid for that its work could not be landed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_git::{Base, Repo};
use grid_model::settings::AgentKind;
use grid_model::{Cause, Code, Problem};
use grid_station::{Place, Station, Substation};
use grid_sys::Run;

const SHELL_TIMEOUT: Duration = Duration::from_secs(60);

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
        let base = repo.fetch(station.settings.worktree.fetch_age.0)?;
        ensure_may_land(station, &repo, substation, &base)?;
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

/// Checks that a branch can be pushed, and that `land.verify` can be run.
pub fn ensure_may_land(
    station: &Station,
    repo: &Repo,
    substation: &Substation,
    base: &Base,
) -> Result<()> {
    repo.ensure_room_for_branches()?;
    let place = substation.place(format!("{}-preflight", substation.name).parse()?);
    repo.ensure_may_push(base, &station.settings.worktree.branch_prefix.branch(&place.bead, 0))?;
    ensure_verify_can_run(station, &place)
}

/// Finds a mistake in the syntax of `land.verify`, and a first program that is not installed. A path
/// may be of a file that set-up or a bead is to make.
fn ensure_verify_can_run(station: &Station, place: &Place) -> Result<()> {
    let Some(command) = &station.settings.land.verify else { return Ok(()) };
    let env = station.command_env(place);
    let has_folder_in_worktree = env
        .get("PATH")
        .is_some_and(|path| std::env::split_paths(path).any(|folder| folder.is_relative()));
    let shell = Run::new("/bin/sh", Path::new("/"), env, SHELL_TIMEOUT).named("land.verify");
    shell.clone().args(["-n", "-c", command]).checked(Code::BadSettings)?;

    let program = command.split_whitespace().next().unwrap_or("");
    let is_plain_name = program.chars().all(|c| c.is_alphanumeric() || "-_+.".contains(c));
    // Set-up may install it, and a line like `lint || true` does without.
    let may_be_elsewhere = station.settings.worktree.setup.is_some() || has_folder_in_worktree;
    let may_be_missing = command.contains("||") || command.contains("()");
    if program.is_empty() || !is_plain_name || may_be_elsewhere || may_be_missing {
        return Ok(());
    }
    if !shell.args(["-c", r#"command -v -- "$1""#, "sh", program]).output()?.status.success() {
        let problem =
            Code::ProgramMissing.error(format!("land.verify runs {program}, which was not found"));
        bail!(problem.because(Cause::CommandNotFound).hint("install it, or mend land.verify"));
    }
    Ok(())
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
