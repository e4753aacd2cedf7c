//! An agent that its provider turns away: pausing it, and telling that from one bead's own trouble.

use std::path::PathBuf;

use anyhow::Result;
use grid_model::report::{Exit, ExitOutcome, FailureClass, word};
use grid_model::settings::AgentKind;
use grid_model::{BeadId, text, time};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Pause, PauseCause};

/// A bead that is turned away this often running lets others try first. If that happens after the
/// agent has worked for another, the trouble is its own.
const PROBES: usize = 2;

/// An agent's pause. It is kept after its time, until the agent has worked again.
#[derive(Serialize, Deserialize)]
struct Noted {
    pause: Pause,
    /// How many tries in a row have failed, and when the latest did.
    failures: u32,
    failed_at: Timestamp,
}

impl grid_model::Versioned for Noted {
    const VERSION: u64 = 1;
}

/// What an agent's attempts have shown since it was first turned away.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Witness {
    /// When it was last turned away with a bead for which it had worked, or not been tried.
    spread_at: Timestamp,
    /// When it first worked after that.
    worked_at: Option<Timestamp>,
    /// When its last pause was ended by work. An earlier refusal begins no new one.
    cleared_at: Timestamp,
}

impl grid_model::Versioned for Witness {
    const VERSION: u64 = 1;
}

/// The trouble that every other bead would meet too, if this exit tells of one.
pub(crate) fn cause_of(exit: &Exit) -> Option<PauseCause> {
    match exit.class? {
        FailureClass::RateLimited => Some(PauseCause::RateLimited),
        FailureClass::Auth => Some(PauseCause::Auth),
        FailureClass::Budget if exit.cap.is_none() => Some(PauseCause::NoCredit),
        _ => None,
    }
}

fn dir(station: &Station) -> PathBuf {
    station.home.join("pauses")
}

fn path(station: &Station, agent: AgentKind) -> PathBuf {
    dir(station).join(format!("{}.json", word(agent)))
}

fn witness_path(station: &Station, agent: AgentKind) -> PathBuf {
    station.home.join(format!("cache/witness/{}.json", word(agent)))
}

/// When each of a session's attempts ended that were turned away in a row, back from this one. Only
/// the earliest may have got any answer.
fn streak(station: &Station, attempt: &Attempt) -> Result<Vec<Timestamp>> {
    let (session, mut ends): (BeadId, _) = (attempt.record().id, Vec::new());
    let all = Attempt::all(station, &session)?;
    for earlier in all.iter().rev().filter(|earlier| earlier.epoch() <= attempt.epoch()) {
        let Some(exit) = earlier.exit()?.filter(|exit| cause_of(exit).is_some()) else { break };
        ends.push(exit.ended_at.unwrap_or_default());
        if exit.usage.is_some_and(|used| used.tokens() > 0) {
            break;
        }
    }
    Ok(ends)
}

/// Whether this attempt was turned away for something about its own bead.
pub(crate) fn is_lone(station: &Station, attempt: &Attempt) -> Result<bool> {
    let witness = store::read_cache::<Witness>(&witness_path(station, attempt.agent()));
    let Some(worked_at) = witness.and_then(|witness| witness.worked_at) else { return Ok(false) };
    Ok(streak(station, attempt)?.iter().filter(|at| **at > worked_at).count() >= PROBES)
}

/// How often a bead has been turned away, if another should be the next to try a paused agent.
pub(crate) fn spent_probes(station: &Station, latest: &Attempt) -> Result<Option<usize>> {
    let is_in_doubt = path(station, latest.agent()).exists();
    let count = if is_in_doubt { streak(station, latest)?.len() } else { 0 };
    Ok(Some(count).filter(|count| *count >= PROBES))
}

/// Begins, extends or ends an agent's pause, as an attempt's exit says.
pub(super) fn note(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<()> {
    let (agent, cause) = (attempt.agent(), cause_of(exit));
    let (path, witness_path) = (path(station, agent), witness_path(station, agent));
    if cause.is_none() && !path.exists() && !witness_path.exists() {
        return Ok(());
    }
    let _lock = Lock::take(&station.home.join("locks/pauses"))?;
    let (noted, ended_at) = (store::read_cache::<Noted>(&path), exit.ended_at.unwrap_or_default());
    let has_worked =
        cause.is_none() && (exit.outcome == ExitOutcome::Succeeded || exit.usage.is_some());

    // Those that were already running when it failed say nothing new of the pause.
    let is_news = noted.as_ref().is_none_or(|noted| attempt.began().at >= noted.failed_at);
    let clears = has_worked && is_news && noted.is_some();

    let before = store::read_cache::<Witness>(&witness_path).unwrap_or_default();
    let mut witness = before;
    if ended_at > witness.spread_at && has_worked {
        witness.worked_at.get_or_insert(ended_at);
    } else if ended_at > witness.spread_at && streak(station, attempt)?.len() == 1 {
        witness.spread_at = ended_at;
        witness.worked_at.take_if(|at| *at <= ended_at);
    }
    witness.cleared_at = if clears { ended_at } else { witness.cleared_at };
    if witness != before {
        store::write_cache(&witness_path, &witness)?;
    }

    let Some(cause) = cause else { return if clears { store::remove(&path) } else { Ok(()) } };
    if !is_news || ended_at <= witness.cleared_at || is_lone(station, attempt)? {
        return Ok(());
    }
    let same = noted.filter(|noted| noted.pause.cause == cause);
    let (since, failures) =
        same.map_or((ended_at, 1), |noted| (noted.pause.since, noted.failures + 1));
    let until =
        ended_at.saturating_add(time::doubling(station.settings.budget.pause.0, failures)).ok();
    let reason = text::one_line(exit.reason.as_deref().unwrap_or(&word(cause)));
    let pause = Pause { cause, agent: Some(agent), reason, since, until };
    pause.announce(station);
    store::write(&path, &Noted { pause, failures, failed_at: ended_at })
}

/// Lets the paused agents be tried again now, and says which those were.
pub fn lift_pauses(station: &Station) -> Result<Vec<AgentKind>> {
    let mut lifted = Vec::new();
    for path in store::names(&dir(station))?.iter().map(|name| dir(station).join(name)) {
        if let Some(mut noted) = store::read_cache::<Noted>(&path)
            .filter(|noted| noted.pause.until > Some(Timestamp::now()))
        {
            noted.pause.until = Some(Timestamp::now());
            store::write(&path, &noted)?;
            lifted.extend(noted.pause.agent);
        }
    }
    Ok(lifted)
}

/// The agents' pauses that hold at that time.
pub(super) fn pauses(station: &Station, now: Timestamp) -> Result<Vec<Pause>> {
    let noted = store::names(&dir(station))?
        .into_iter()
        .filter_map(|name| store::read_cache::<Noted>(&dir(station).join(name)));
    Ok(noted.map(|noted| noted.pause).filter(|pause| pause.until > Some(now)).collect())
}
