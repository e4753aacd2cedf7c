//! Going on after an attempt whose files a power cut may have torn.

use anyhow::Result;
use grid_model::{BeadId, text};
use grid_station::{Place, Station};
use grid_sys::{Lock, MountId};
use jiff::Timestamp;

use crate::attempt::Attempt;

const WARNING: &str = "The machine lost power during your last run, so your latest changes to \
    files may be missing or incomplete. Read each file that you changed before you rely on it.";

/// Takes back the files that look torn, if the power went during the session's latest attempt.
/// Returns what the agent must be told then, since it may remember having written them.
pub(super) fn recover(
    station: &Station,
    place: &Place,
    session: &BeadId,
    step: &Lock,
) -> Result<Option<String>> {
    let Some(since) = unsynced_since(station, place, session)? else { return Ok(None) };
    let names = grid_git::discard_torn_files(station, place, since, step)?;
    if names.is_empty() {
        return Ok(Some(WARNING.into()));
    }
    let names = text::some_of(&names);
    Ok(Some(format!("{WARNING} Your changes to these were lost, and must be made again: {names}.")))
}

/// A supervisor syncs the worktree before it records an exit. This is when the attempts since the
/// last such exit began, if the worktree's filesystem has been mounted anew after them.
fn unsynced_since(station: &Station, place: &Place, session: &BeadId) -> Result<Option<Timestamp>> {
    let Some(latest) = Attempt::latest(station, session)? else { return Ok(None) };
    let Some(mount) = &latest.plan.mount else { return Ok(None) };
    if latest.is_batch_job() || *mount == MountId::of(&place.path)? {
        return Ok(None);
    }
    let mut since = None;
    for attempt in Attempt::all(station, session)?.iter().rev() {
        if attempt.exit()?.is_some_and(|exit| !exit.inferred) {
            break;
        }
        since = Some(attempt.began().at);
    }
    Ok(since)
}
