//! An agent that its provider refuses: pausing it, and telling that from one bead's own trouble.

use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::{PauseCause, Remedy};
use grid_model::report::{Exit, ExitOutcome, FailureClass, word};
use grid_model::settings::AgentKind;
use grid_model::{Versioned, text};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alike;
use super::pause::Pause;
use super::timed::{self, FailedTry};

/// A bead that is refused this often in a row lets others try first. If it happens after the agent
/// has worked for another bead, the trouble is this bead's own.
const REFUSALS_IN_A_ROW: usize = 2;
/// How much of an agent's output a pause quotes.
const QUOTED_BYTES: usize = 300;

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

fn health_path(station: &Station, agent: AgentKind) -> PathBuf {
    station.home.join(format!("cache/witness/{}.json", word(agent)))
}

/// Why the provider refused the agent, if it did. Every other bead would be refused as well.
fn refusal_of(exit: &Exit) -> Option<PauseCause> {
    match Remedy::for_exit(exit) {
        Remedy::Pause(cause) if exit.cap.is_none() => Some(cause),
        _ => None,
    }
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
    if !timed::path(station, Some(latest.agent())).exists() {
        return Ok(None);
    }
    if latest.has_failed_alike() {
        return Ok(Some(latest.epoch() as usize));
    }
    let count = refusals_in_a_row(station, latest)?.len();
    Ok((count >= REFUSALS_IN_A_ROW).then_some(count))
}

/// Begins, extends or ends an agent's pause, as an attempt's exit says. Gives the pause that it
/// began or extended.
pub fn note_attempt(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<Option<Pause>> {
    let agent = Some(attempt.agent());
    let path = timed::path(station, agent);
    let is_of_interest = refusal_of(exit).is_some()
        || path.exists()
        || health_path(station, attempt.agent()).exists()
        || alike::concerns(station, attempt, exit);
    if !is_of_interest {
        return Ok(None);
    }
    let _lock = timed::lock(station)?;
    alike::note_attempt(station, attempt, exit, has_worked(exit))?;
    let stored = timed::stored(station, agent);
    // An attempt that was already running at the last refusal says nothing new of the pause. A
    // refusal that seems to lie ahead was before the clock stepped back.
    let is_news = stored.as_ref().is_none_or(|stored| {
        attempt.began().at >= stored.failed_at || stored.failed_at > Timestamp::now()
    });
    let ends_pause = has_worked(exit) && is_news && stored.is_some();
    let health = update_health(station, attempt, exit, ends_pause)?;
    if ends_pause {
        store::remove(&path)?;
    }

    let mut reason = exit.reason.clone().unwrap_or_default();
    let cause = match refusal_of(exit) {
        Some(cause) => cause,
        None if attempt.has_failed_alike() => {
            let output = text::head(exit.output_head.as_deref().unwrap_or(""), QUOTED_BYTES);
            reason = format!("it has failed alike for several beads: {reason}. {output}");
            PauseCause::FailingAlike
        }
        None => return Ok(None),
    };
    let at = exit.ended_at.unwrap_or_default();
    let is_outdated = !is_news || (at..=Timestamp::now()).contains(&health.cleared_at);
    if is_outdated || is_refused_alone(station, attempt)? {
        return Ok(None);
    }
    let failed = FailedTry { cause, agent, reason: &reason, at, resets_at: exit.resets_at };
    timed::extend(station, failed).map(Some)
}

fn has_worked(exit: &Exit) -> bool {
    let has_answer = exit.usage.is_some() || exit.class == Some(FailureClass::Blocked);
    refusal_of(exit).is_none() && (exit.outcome == ExitOutcome::Succeeded || has_answer)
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
