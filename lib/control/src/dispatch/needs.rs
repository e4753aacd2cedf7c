//! What each claim needs next, going by the station's files alone.

use anyhow::Result;
use grid_core::record::Land;
use grid_core::{BeadId, Station};
use grid_runtime::{Attempt, Liveness, Mode};
use jiff::Timestamp;

use super::plan::Task;
use crate::life::{Claim, Claimant, Course, is_transient};

/// The claim's next task and when it is due, whoever is to do it.
pub(super) fn next_task(station: &Station, claim: &Claim) -> Option<(Task, Option<Timestamp>)> {
    match &claim.course {
        _ if !claim.has_attempt() => Some((Task::GiveBack, None)),
        Course::UnderWay => Some((Task::CarryOn, None)),
        Course::Restart { at, .. } => Some((Task::Restart(claim.epoch), Some(*at))),
        Course::Hold { until: Some(until), .. } if station.settings.recovery.auto_release => {
            Some((Task::Restart(claim.epoch), Some(*until)))
        }
        // Its worktree could not be reaped.
        Course::Review if claim.error.as_ref().is_some_and(is_transient) => {
            Some((Task::CarryOn, None))
        }
        Course::Review | Course::Hold { .. } => None,
    }
}

/// Whether a script or a person still has the bead in hand.
pub(super) fn is_anothers(station: &Station, claim: &Claim) -> Result<bool> {
    let Some(attempt) = Attempt::latest(station, &claim.session)? else {
        // That is for its lease to decide.
        return Ok(claim.by == Claimant::Script);
    };
    let is_in_use = attempt.mode() != Mode::OneTurn && attempt.liveness()? == Liveness::Running;
    Ok(is_in_use || claim.is_in_pipeline(station)?)
}

/// What a bead's tries are spent on. A new attempt or a new commit earns new ones.
pub(super) fn identity(station: &Station, bead: &BeadId) -> String {
    let Some(claim) = Claim::of(station, bead).ok().flatten().filter(Claim::has_attempt) else {
        return "unstarted".into();
    };
    let head = station.recall_part::<Land>(bead).ok().flatten().and_then(|land| land.head);
    format!("{} {} {}", claim.session, claim.epoch, head.unwrap_or_default())
}
