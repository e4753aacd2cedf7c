//! The end of a session, in the station.

use anyhow::Result;
use grid_model::{Bead, BeadId};
use grid_runtime::{Attempt, Closure, Liveness, Roster, session_started};
use grid_station::{Occupancy, Station};
use grid_trajectory::{About, Entry, Kind, Topic, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use crate::pulse::Beat;

/// Notes that grid has closed a session's bead. What cannot be finished now is left to a tick.
pub(super) fn note_closed(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    reason: &str,
) -> Result<()> {
    let closure = Closure {
        bead: bead.clone(),
        at: Timestamp::now(),
        reason: reason.into(),
        is_found: false,
    };
    Roster(station).close(session, &closure)?;
    let _ = finish_with(station, bead, session, Some(&closure));
    Ok(())
}

/// Completes a session's records and strikes it off, unless a process of it lives. Says whether it
/// did. A session that never had a bead has no closure.
pub(crate) fn finish_with(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    closure: Option<&Closure>,
) -> Result<bool> {
    let (trajectory, about) = (Trajectory::of(station), About::session(bead, session));
    let (attempts, mut entries) = (Attempt::all(station, session)?, Vec::new());
    for attempt in &attempts {
        if attempt.liveness()? != Liveness::Ended {
            return Ok(false);
        }
        attempt.conclude()?;
        entries.extend(attempt.history()?);
    }
    if let Some(Closure { reason, is_found, .. }) = closure.filter(|_| attempts.is_empty()) {
        let payload =
            json!({ "outcome": "cancelled", "reason": format!("no agent was started: {reason}") });
        let terminal = Entry::new(Kind::Terminal, session, &about, payload);
        entries.push(session_started(bead, session, ""));
        entries.push(if *is_found {
            terminal.reconstructed("the session's bead is closed")
        } else {
            terminal
        });
    }
    let is_ours =
        |intent: &&grid_trajectory::Record| intent.session_id.as_deref() == Some(session.as_str());
    let unanswered = trajectory.unacknowledged(&about)?;
    entries.extend(unanswered.iter().filter(is_ours).map(|intent| {
        intent.acknowledgement(
            grid_trajectory::EffectOutcome::Unknown,
            "its step was cut short, and the session ended before any step looked again",
        )
    }));
    let why = format!("its session is closed: {}", closure.map_or("", |closure| &closure.reason));
    let place = station.place(&Bead::named(bead.as_str()))?;
    let is_said = trajectory.opened(Topic::Held, bead.as_str())?.is_some();
    if closure.is_some()
        && !attempts.is_empty()
        && !is_said
        && place.occupancy()? == Occupancy::Vacant
    {
        entries.extend(crate::worktrees::held(&trajectory, &place, &about, &why));
    }
    trajectory.set_mark(&Beat::name(session), None::<&Beat>, &entries)?;
    Roster(station).remove(session).map(|()| true)
}
