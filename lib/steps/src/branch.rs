//! Getting a bead's branch ready for a step: its name, and where it begins.

use anyhow::Result;
use grid_git::Repo;
use grid_lifecycle::{BeadEvent, BeadRecord};
use grid_model::Job;
use grid_station::{Occupancy, Station};

/// Gives the bead's branch the prefix of the settings, unless anything of it has been published.
pub(crate) fn follow_prefix(station: &Station, job: &Job, record: &BeadRecord) -> Result<()> {
    let wanted = &station.settings.worktree.branch_prefix;
    let is_published = record.pushed_head().is_some() || record.stack.base.is_some();
    if record.prefix == *wanted || is_published {
        return Ok(());
    }
    let place = station.place(&job.bead()?)?;
    let step = place.begin_step(station)?;
    let repo = Repo::open(station, &place.substation)?;
    if place.occupancy()? == Occupancy::Vacant
        && repo.change_prefix(&place, &record.prefix, wanted, &step)?
    {
        grid_records::update(station, &record.id, &[BeadEvent::PrefixChanged(wanted.clone())])?;
    }
    Ok(())
}

/// A bead that is opened again after its merge begins from today's base, whatever branch is left.
pub(crate) fn begin_anew_if_merged(station: &Station, record: &BeadRecord) -> Result<()> {
    let is_merged_and_closed = record.is_merged() && record.claim.is_none();
    let (Some(head), true) = (record.published_head(), is_merged_and_closed) else { return Ok(()) };
    let place = station.place(&record.bead)?;
    let step = place.begin_step(station)?;
    // A worktree that was kept holds work that came after the merge.
    if place.path.exists() {
        return Ok(());
    }
    Repo::open(station, &place.substation)?.restart_branch(&place, head, &step)
}
