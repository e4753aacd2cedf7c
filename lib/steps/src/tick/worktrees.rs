//! Noting the removal of worktrees whose remover was killed, or was not grid.

use anyhow::{Context, Result};
use grid_model::Bead;
use grid_station::Place;
use grid_sys::process::Identity;
use grid_sys::{Lock, store};
use grid_trajectory::{Record, Topic};

use super::pass::Pass;
use crate::worktrees::reaped_entry;

pub(super) fn note_removals(pass: &mut Pass) -> Result<()> {
    let mut abandoned = Vec::new();
    let mut worktrees = pass.trajectory.open(Topic::Worktree)?;
    for intent in pass.trajectory.open(Topic::Effect)? {
        if intent.text("effect") != "reap" {
            continue;
        }
        // A reaper that lives will write the trajectory itself.
        if is_reaper_alive(&intent) {
            worktrees.retain(|worktree| worktree.text("id") != intent.text("id"));
        } else {
            abandoned.push(intent);
        }
    }
    pass.each(abandoned.into_iter().chain(worktrees), note_removal)
}

fn is_reaper_alive(intent: &Record) -> bool {
    let reaper = serde_json::from_value::<Identity>(intent.payload["by"].clone());
    reaper.is_ok_and(|reaper| reaper.is_alive().unwrap_or(true))
}

/// `record` is an intent to reap, or says that a worktree was made.
fn note_removal(pass: &mut Pass, record: Record) -> Result<bool> {
    let about = record.about();
    let bead = about.bead.as_ref().context("a worktree's record names no bead")?;
    let place = pass.station.place(&Bead::named(bead.as_str()))?;
    // The settings may have moved the worktrees folder since, and the worktree has not gone with it.
    let place = Place { path: record.text("path").into(), ..place };
    let is_gone = match grid_git::noted_worktree(&place) {
        Some(worktree) => worktree.id != record.text("id"),
        None => !store::exists(&place.path)?,
    };
    if Lock::is_held(&place.step_lock())? {
        return Ok(false);
    }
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
        entries.push(reaped_entry(&place, record.text("id"), &about, None).inferred(basis));
    }
    Ok(pass.trajectory.append(&entries)? > 0)
}
