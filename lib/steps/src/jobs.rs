//! Giving a job its bead's text, for the steps that write a prompt or a pull request.

use anyhow::Result;
use grid_ledger::Ledger;
use grid_lifecycle::{BeadEvent, BeadRecord};
use grid_model::{Bead, BeadId, Job};
use grid_station::Station;

/// The job that an id stands for, with its bead as the ledger has it now.
pub fn job_with_text(station: &Station, id: &BeadId) -> Result<Job> {
    let mut job = grid_records::job_for(station, id)?;
    job.set(&current_bead(station, &job.id()?)?);
    Ok(job)
}

/// Gives a job that holds only its bead's id the rest of the bead.
pub fn add_missing_text(station: &Station, job: &mut Job) -> Result<()> {
    if job.bead()?.has_only_id() {
        job.set(&current_bead(station, &job.id()?)?);
    }
    Ok(())
}

fn current_bead(station: &Station, id: &BeadId) -> Result<Bead> {
    let record = grid_records::read(station, id)?;
    let Some(bead) = bead_in_ledger(station, &record)? else { return Ok(record.bead_for_agent()) };
    if record.claim.is_none() {
        return Ok(bead);
    }
    // The record must know this text, or it would take the text for a script's edit.
    Ok(grid_records::update(station, id, &[BeadEvent::BeadRead(bead)])?.bead_for_agent())
}

fn bead_in_ledger(station: &Station, record: &BeadRecord) -> Result<Option<Bead>> {
    if station.settings.substation.is_empty() && station.bd_workspace().is_none() {
        return Ok(None);
    }
    match Ledger::of(station).get(&record.id) {
        // The git and process tools need no ledger for an id that is not ours.
        Err(_) if station.settings.owner(&record.bead).is_none() => Ok(None),
        found => found,
    }
}
