//! The end of a session, in the station.

use anyhow::Result;
use grid_model::{Bead, BeadId};
use grid_records::Heartbeat;
use grid_runtime::{Attempt, Closure, Liveness, Roster, session_started};
use grid_station::{Occupancy, Station};
use grid_trajectory::{About, EffectOutcome, Entry, Kind, Topic, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use crate::worktrees::kept_entry;

/// Notes that grid has closed a session's bead. What cannot be finished now is left to a tick.
pub(super) fn note_closed(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    reason: &str,
) -> Result<()> {
    let at = Timestamp::now();
    let closure = Closure { bead: bead.clone(), at, reason: reason.into(), is_found: false };
    Roster(station).close(session, &closure)?;
    let _ = finish_session(station, bead, session, Some(&closure));
    Ok(())
}

/// Notes that someone else has closed or deleted a session's bead, if they have.
pub(super) fn note_if_found_closed(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    session_bead: Option<&Bead>,
) -> Result<()> {
    let mut reason = "it was deleted";
    let mut at = Timestamp::now();
    if let Some(found) = session_bead {
        if !is_session_closed(found) {
            return Ok(());
        }
        reason = match found.text("close_reason") {
            "" => "no reason was given",
            given => given,
        };
        at = found.text("closed_at").parse().unwrap_or(at).min(at);
    }
    let closure = Closure { bead: bead.clone(), at, reason: reason.into(), is_found: true };
    Roster(station).close(session, &closure)
}

pub(crate) fn is_session_closed(session_bead: &Bead) -> bool {
    session_bead.is_closed() || session_bead.meta("state") == "closed"
}

/// Completes a session's trajectory and takes it off the roster, unless one of its processes lives.
/// Says whether it did. A session that never had a bead has no closure.
pub(crate) fn finish_session(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    closure: Option<&Closure>,
) -> Result<bool> {
    let trajectory = Trajectory::of(station);
    let about = About::session(bead, session);
    let attempts = Attempt::all(station, session)?;
    let mut entries = Vec::new();
    for attempt in &attempts {
        if attempt.liveness()? != Liveness::Ended {
            return Ok(false);
        }
        attempt.conclude()?;
        entries.extend(attempt.history()?);
    }
    if let Some(closure) = closure
        && attempts.is_empty()
    {
        entries.push(session_started(bead, session, ""));
        entries.push(terminal_without_attempt(session, &about, closure));
    }
    for intent in trajectory.unacknowledged(&about)? {
        if intent.session_id.as_deref() == Some(session.as_str()) {
            let basis =
                "its step was cut short, and the session ended before any step looked again";
            entries.push(intent.acknowledgement(EffectOutcome::Unknown, basis));
        }
    }
    let place = station.place(&Bead::named(bead.as_str()))?;
    if let Some(closure) = closure
        && !attempts.is_empty()
        && trajectory.opened(Topic::Held, bead.as_str())?.is_none()
        && place.occupancy()? == Occupancy::Vacant
    {
        let reason = format!("its session is closed: {}", closure.reason);
        entries.extend(kept_entry(&trajectory, &place, &about, &reason));
    }
    trajectory.set_mark(&Heartbeat::mark_name(session), None::<&Heartbeat>, &entries)?;
    Roster(station).remove(session)?;
    Ok(true)
}

fn terminal_without_attempt(session: &BeadId, about: &About, closure: &Closure) -> Entry {
    let reason = format!("no agent was started: {}", closure.reason);
    let payload = json!({ "outcome": "cancelled", "reason": reason });
    let terminal = Entry::new(Kind::Terminal, session, about, payload);
    if closure.is_found { terminal.reconstructed("the session's bead is closed") } else { terminal }
}
