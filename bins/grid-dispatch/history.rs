//! What a bead usually takes on this station.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use grid_model::report::{ExitOutcome, Usage};
use grid_model::time;
use grid_runtime::Attempt;
use grid_station::Station;

const LATEST_SESSIONS: usize = 50;

/// The means over the latest sessions whose agent finished, with all their rounds.
pub(crate) struct Usual {
    pub(crate) sessions: usize,
    pub(crate) time: Duration,
    pub(crate) tokens: u64,
    pub(crate) usd: Option<f64>,
}

pub(crate) fn usual(station: &Station) -> Result<Option<Usual>> {
    let mut sessions = Attempt::sessions(station)?;
    let changed_at =
        |name: &str| station.home.join("sessions").join(name).metadata().ok()?.modified().ok();
    sessions.sort_by_cached_key(|session| Reverse(changed_at(session.as_str())));
    let mut count = 0;
    let mut took = Duration::ZERO;
    let mut used = Usage::default();
    for session in sessions.iter().take(LATEST_SESSIONS) {
        let attempts = Attempt::all(station, session)?;
        let Some(latest) = attempts.last().filter(|latest| !latest.is_by_hand()) else { continue };
        if latest.exit()?.is_none_or(|exit| exit.outcome != ExitOutcome::Succeeded) {
            continue;
        }
        // What a critic or a child takes is a part of what its bead takes.
        count +=
            usize::from(latest.parent().is_none() && !latest.bead().as_str().ends_with(".critic"));
        for attempt in &attempts {
            let Some(exit) = attempt.exit()? else { continue };
            took += time::since(attempt.began().at, exit.ended_at.unwrap_or_default());
            used = used + exit.usage.unwrap_or_default();
        }
    }
    if count == 0 {
        return Ok(None);
    }
    Ok(Some(Usual {
        sessions: count,
        time: took / count as u32,
        tokens: used.tokens() / count as u64,
        usd: used.cost_usd.map(|usd| usd / count as f64),
    }))
}
