//! The records of removals whose remover was killed, or was not grid.

use anyhow::{Context, Result};
use grid_model::Bead;
use grid_station::{Place, Station};
use grid_sys::process::Identity;
use grid_sys::{Lock, store};
use grid_trajectory::{Record, Topic};
use serde_json::json;

use super::Pass;
use crate::worktrees::reaped;

/// Whether the worktree that a record names is gone. Gives nothing while a step is at work there.
fn is_gone(station: &Station, record: &Record) -> Result<Option<(Place, bool)>> {
    let bead = record.about().bead.context("a worktree's record names no bead")?;
    let place = station.place(&Bead::named(bead.as_str()))?;
    // The settings may have moved the worktrees folder since, and the worktree has not gone with it.
    let place = Place { path: record.text("path").into(), ..place };
    let is_gone = match grid_git::noted_worktree(&place) {
        Some(now) => now.id != record.text("id"),
        None => !store::exists(&place.path)?,
    };
    Ok((!Lock::is_held(&place.step_lock())?).then_some((place, is_gone)))
}

pub(super) fn backfill(pass: &mut Pass) -> Result<()> {
    let mut intents = pass.trajectory.open(Topic::Effect)?;
    intents.retain(|intent| intent.text("effect") == "reap");
    // A reaper that lives will write the records itself.
    let is_at_work = |intent: &Record| {
        serde_json::from_value::<Identity>(intent.payload["by"].clone())
            .is_ok_and(|by| by.is_alive().unwrap_or(true))
    };
    let (at_work, abandoned): (Vec<_>, Vec<_>) = intents.into_iter().partition(is_at_work);
    let mut worktrees = pass.trajectory.open(Topic::Worktree)?;
    worktrees
        .retain(|worktree| at_work.iter().all(|intent| intent.text("id") != worktree.text("id")));
    pass.each(abandoned.into_iter().chain(worktrees), |pass, record| {
        let Some((place, is_gone)) = is_gone(pass.station, &record)? else { return Ok(false) };
        let basis = if is_gone {
            "that worktree is no longer at its path"
        } else {
            "the worktree is still there"
        };
        let mut entries = Vec::new();
        if !record.text("effect").is_empty() {
            entries.push(record.acknowledgement(is_gone.into(), basis));
        }
        if is_gone {
            entries.push(
                reaped(&place, record.text("id"), &record.about(), json!(null)).inferred(basis),
            );
        }
        Ok(pass.trajectory.append(&entries)? > 0)
    })
}
