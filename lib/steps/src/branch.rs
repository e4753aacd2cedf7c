//! Getting a bead's branch ready for a step: its name, and where it begins.

use anyhow::{Result, bail};
use grid_git::{GateName, Repo};
use grid_ledger::Ledger;
use grid_lifecycle::{BeadEvent, BeadRecord, EndCause};
use grid_model::{Code, Job};
use grid_station::{Occupancy, Station};

use crate::reap::{ReapOptions, reap};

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

/// A bead that is opened again, after its merge or after it was given up, begins from today's base.
pub(crate) fn begin_anew_if_ended(station: &Station, record: &BeadRecord) -> Result<()> {
    if record.claim.is_some() {
        return Ok(());
    }
    if record.claim_end.as_ref().is_some_and(|end| end.cause == EndCause::GivenUp) {
        // A claim that is going to be refused must change nothing.
        let bead = Ledger::of(station).get(&record.id)?;
        let is_open_again = bead.is_some_and(|bead| bead.text("status") == "open");
        return if is_open_again { begin_afresh(station, record) } else { Ok(()) };
    }
    let (Some(head), true) = (record.published_head(), record.is_merged()) else { return Ok(()) };
    let place = station.place(&record.bead)?;
    let step = place.begin_step(station)?;
    // A worktree that was kept holds work that came after the merge.
    if !place.path.exists() {
        Repo::open(station, &place.substation)?.restart_branch(&place, Some(head), &step)?;
    }
    Ok(())
}

/// Salvages what only the bead's worktree has, and gives its branch the files of the base.
pub(crate) fn begin_afresh(station: &Station, record: &BeadRecord) -> Result<()> {
    let allow = &[GateName::Uncommitted, GateName::Unpushed, GateName::Stashed];
    let options = ReapOptions { dry_run: false, allow, is_patient: true };
    if let Some(problem) =
        reap(station, &mut [&mut Job::new(&record.bead)], options).pop().flatten()
    {
        bail!(problem);
    }
    let place = station.place(&record.bead)?;
    let step = place.begin_step(station)?;
    if !Repo::open(station, &place.substation)?.restart_branch(&place, None, &step)? {
        let branch = &place.branch;
        let message =
            format!("{branch} is checked out, or has commits that are saved nowhere else");
        let hint = format!("keep them with `git branch -m {branch} mine-{}`", record.id);
        bail!(Code::ForeignWork.error(message).hint(hint));
    }
    Ok(())
}
