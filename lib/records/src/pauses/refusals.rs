//! An agent that its provider refuses: pausing it, and telling that from one bead's own trouble.

use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::{PauseCause, refusal_of};
use grid_model::report::{Exit, ExitOutcome, word};
use grid_model::settings::AgentKind;
use grid_model::{Versioned, text, time};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pause::Pause;

/// A bead that is refused this often in a row lets others try first. If it happens after the agent
/// has worked for another bead, the trouble is this bead's own.
const REFUSALS_IN_A_ROW: usize = 2;

/// An agent's pause. It is kept after its time, until the agent has worked again.
#[derive(Serialize, Deserialize)]
struct StoredPause {
    pause: Pause,
    /// How many tries in a row have failed.
    failures: u32,
    /// When the latest of those did.
    failed_at: Timestamp,
}

impl Versioned for StoredPause {
    const VERSION: u64 = 1;
}

/// What an agent's attempts have shown since it was first refused.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct AgentHealth {
    /// When the refusals last spread to a bead that had not just been refused.
    spread_at: Timestamp,
    /// When the agent first worked after that.
    worked_at: Option<Timestamp>,
    /// When a success last ended its pause. A refusal from before then begins no new one.
    cleared_at: Timestamp,
}

impl Versioned for AgentHealth {
    const VERSION: u64 = 1;
}

fn pauses_dir(station: &Station) -> PathBuf {
    station.home.join("pauses")
}

fn pause_path(station: &Station, agent: AgentKind) -> PathBuf {
    pauses_dir(station).join(format!("{}.json", word(agent)))
}

fn health_path(station: &Station, agent: AgentKind) -> PathBuf {
    station.home.join(format!("cache/witness/{}.json", word(agent)))
}

/// When each of the session's attempts ended that were refused in a row, back from this one. Only
/// the earliest of them may have got any answer.
fn refusals_in_a_row(station: &Station, attempt: &Attempt) -> Result<Vec<Timestamp>> {
    let mut ends = Vec::new();
    let all = Attempt::all(station, attempt.session())?;
    for earlier in all.iter().rev().filter(|earlier| earlier.epoch() <= attempt.epoch()) {
        let Some(exit) = earlier.exit()?.filter(|exit| refusal_of(exit).is_some()) else { break };
        ends.push(exit.ended_at.unwrap_or_default());
        if exit.usage.is_some_and(|used| used.tokens() > 0) {
            break;
        }
    }
    Ok(ends)
}

/// Whether this attempt was refused for something about its own bead.
pub(crate) fn is_refused_alone(station: &Station, attempt: &Attempt) -> Result<bool> {
    let health = store::read_cache::<AgentHealth>(&health_path(station, attempt.agent()));
    let Some(worked_at) = health.and_then(|health| health.worked_at) else { return Ok(false) };
    let refusals = refusals_in_a_row(station, attempt)?;
    Ok(refusals.iter().filter(|at| **at > worked_at).count() >= REFUSALS_IN_A_ROW)
}

/// How often a bead has been refused, if another bead should be the next to try its paused agent.
pub fn refusals_to_yield_for(station: &Station, latest: &Attempt) -> Result<Option<usize>> {
    if !pause_path(station, latest.agent()).exists() {
        return Ok(None);
    }
    let count = refusals_in_a_row(station, latest)?.len();
    Ok((count >= REFUSALS_IN_A_ROW).then_some(count))
}

/// Begins, extends or ends an agent's pause, as an attempt's exit says. Gives the pause that it
/// began or extended.
pub fn note_attempt(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<Option<Pause>> {
    let refusal = refusal_of(exit);
    let path = pause_path(station, attempt.agent());
    if refusal.is_none() && !path.exists() && !health_path(station, attempt.agent()).exists() {
        return Ok(None);
    }
    let _lock = Lock::take(&station.home.join("locks/pauses"))?;
    let stored = store::read_cache::<StoredPause>(&path);
    // An attempt that was already running at the last refusal says nothing new of the pause.
    let is_news = stored.as_ref().is_none_or(|stored| attempt.began().at >= stored.failed_at);
    let ends_pause = has_worked(exit) && is_news && stored.is_some();
    let health = update_health(station, attempt, exit, ends_pause)?;
    if ends_pause {
        store::remove(&path)?;
    }

    let Some(cause) = refusal else { return Ok(None) };
    let is_outdated = !is_news || exit.ended_at.unwrap_or_default() <= health.cleared_at;
    if is_outdated || is_refused_alone(station, attempt)? {
        return Ok(None);
    }
    let longer = extended(station, stored, cause, attempt.agent(), exit);
    store::write(&path, &longer)?;
    Ok(Some(longer.pause))
}

fn has_worked(exit: &Exit) -> bool {
    refusal_of(exit).is_none() && (exit.outcome == ExitOutcome::Succeeded || exit.usage.is_some())
}

fn update_health(
    station: &Station,
    attempt: &Attempt,
    exit: &Exit,
    ends_pause: bool,
) -> Result<AgentHealth> {
    let path = health_path(station, attempt.agent());
    let ended_at = exit.ended_at.unwrap_or_default();
    let before = store::read_cache::<AgentHealth>(&path).unwrap_or_default();
    let mut health = before;
    if ended_at > health.spread_at {
        if has_worked(exit) {
            health.worked_at.get_or_insert(ended_at);
        } else if refusals_in_a_row(station, attempt)?.len() == 1 {
            health.spread_at = ended_at;
            health.worked_at.take_if(|at| *at <= ended_at);
        }
    }
    if ends_pause {
        health.cleared_at = ended_at;
    }
    if health != before {
        store::write_cache(&path, &health)?;
    }
    Ok(health)
}

/// The pause after one more refusal. Each refusal for the same cause doubles it.
fn extended(
    station: &Station,
    stored: Option<StoredPause>,
    cause: PauseCause,
    agent: AgentKind,
    exit: &Exit,
) -> StoredPause {
    let failed_at = exit.ended_at.unwrap_or_default();
    let same = stored.filter(|stored| stored.pause.cause == cause);
    let since = same.as_ref().map_or(failed_at, |same| same.pause.since);
    let failures = same.map_or(1, |same| same.failures + 1);
    let until = failed_at.saturating_add(time::doubling(station.settings.budget.pause.0, failures));
    let reason = text::one_line(exit.reason.as_deref().unwrap_or(&word(cause)));
    let pause = Pause { cause, agent: Some(agent), reason, since, until: until.ok() };
    StoredPause { pause, failures, failed_at }
}

fn stored_pauses(station: &Station) -> Result<Vec<StoredPause>> {
    let dir = pauses_dir(station);
    Ok(store::names(&dir)?.iter().filter_map(|name| store::read_cache(&dir.join(name))).collect())
}

/// Lets the paused agents be tried again now, and says which those were.
pub fn lift(station: &Station) -> Result<Vec<AgentKind>> {
    let now = Some(Timestamp::now());
    let mut lifted = Vec::new();
    for mut stored in stored_pauses(station)? {
        if let Some(agent) = stored.pause.agent
            && stored.pause.until > now
        {
            stored.pause.until = now;
            store::write(&pause_path(station, agent), &stored)?;
            lifted.push(agent);
        }
    }
    Ok(lifted)
}

/// The agents' pauses that hold at that time.
pub(super) fn current(station: &Station, now: Timestamp) -> Result<Vec<Pause>> {
    let pauses = stored_pauses(station)?.into_iter().map(|stored| stored.pause);
    Ok(pauses.filter(|pause| pause.until > Some(now)).collect())
}
