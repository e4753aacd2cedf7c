//! What people and scripts do to beads, and what follows for the station's claims.

use anyhow::{Result, bail};
use grid_ledger::{Change, CloseCause, Draft, Ledger, Transition};
use grid_lifecycle::{BeadEvent, BeadState, Claim, EndCause};
use grid_model::{Bead, BeadId, Code, Job};
use grid_station::Station;
use grid_trajectory::About;

use super::gates::GateClosing;
use super::locked::{LockedRecord, write_ledger};
use super::session::update_session;
use crate::merges::{release_all_commits, release_unneeded_commits};

pub fn create(station: &Station, id: &BeadId, draft: Draft) -> Result<Bead> {
    write_ledger(station, "create", &About::bead(id), "", || Ledger::of(station).create(id, draft))
}

pub fn update(
    station: &Station,
    job: &mut Job,
    change: &Change,
    transition: Option<Transition>,
    expected: &[(&str, &str)],
) -> Result<()> {
    let id = job.id()?;
    let changed = write_ledger(station, "update", &About::bead(&id), "", || {
        Ledger::of(station).update(&id, change, transition, expected)
    })?;
    job.set(&changed);
    if transition.is_none() {
        return Ok(());
    }
    let claim = follow_session_bead(station, &changed)?;
    let followed = Ledger::of(station).require(&id)?;
    if followed.meta("state") != changed.meta("state")
        && claim.is_some_and(|claim| *claim.state() == BeadState::InReview)
    {
        let message = format!("{id} stays asleep, since its work is in review");
        bail!(Code::InvalidTransition.error(message));
    }
    job.set(&followed);
    Ok(())
}

/// If the changed bead is the session of a claim, takes the change in and gives that claim.
fn follow_session_bead(station: &Station, changed: &Bead) -> Result<Option<Claim>> {
    let Ok(bead) = changed.meta("work_bead").parse::<BeadId>() else { return Ok(None) };
    let observed = grid_records::observe_session(station, &bead, &changed.id()?)?;
    if observed.record.claim.is_none() {
        return Ok(None);
    }
    update_session(station, &mut observed.job()?)?;
    Ok(grid_records::read(station, &bead)?.claim)
}

/// Closes a bead, and the session that this station has for it. With `CloseCause::Merged`, a person
/// vouches that its change is in the base.
pub fn close(station: &Station, job: &mut Job, reason: &str, cause: CloseCause) -> Result<()> {
    let id = job.id()?;
    let locked = LockedRecord::lock(station, &id)?;
    let is_by_its_agent = locked.ledger.is_run_by_agent_of(id.as_str());
    let closed = if is_by_its_agent {
        // An agent's own close means "finished". Its session goes on, and its work lands.
        let close = || locked.ledger.close_alone(&id, reason);
        write_ledger(station, "close", &About::bead(&id), reason, close)?;
        locked.ledger.require(&id)?
    } else if cause == CloseCause::Merged {
        locked.ledger.ensure_owned(&locked.ledger.require(&id)?)?;
        grid_records::update(station, &id, &[BeadEvent::MergedByHand])?;
        locked.close(&format!("merged by hand: {reason}"), cause)?
    } else {
        undo_agents_close(&locked)?;
        locked.close(reason, cause)?
    };
    if locked.record.claim.is_none() && locked.record.land.is_some() && !is_by_its_agent {
        let _ = release_unneeded_commits(station, &id);
    }
    job.set(&closed);
    forget_failure_to_begin(&locked)?;
    drop(locked);
    follow_session_bead(station, &closed)?;
    Ok(())
}

/// A closed bead keeps its first reason, but an agent's must give way to a person's.
fn undo_agents_close(locked: &LockedRecord) -> Result<()> {
    if let Some(claim) = &locked.record.claim
        && let Some(work) = locked.ledger.get(locked.id())?
        && work.is_closed()
        && locked.ledger.intervention(Some(&work), claim.claimed_at)?.is_none()
    {
        locked.ledger.hold_open(locked.id(), &claim.session)?;
    }
    Ok(())
}

/// Deletes a bead, unless an agent is at work on it.
pub fn delete(station: &Station, job: &mut Job) -> Result<()> {
    let id = job.id()?;
    station.place(&job.bead()?)?.ensure_vacant()?;
    let locked = LockedRecord::lock(station, &id)?;
    locked.close_gate(GateClosing::WorkBeadClosed)?;
    job.set(&write_ledger(station, "delete", &About::bead(&id), "", || locked.ledger.delete(&id))?);
    if let Some(claim) = &locked.record.claim {
        locked.end_claim(&claim.session, EndCause::Lost, "its bead was deleted", None)?;
    }
    if locked.record.land.is_some() {
        let _ = release_all_commits(station, &locked.record);
    }
    forget_failure_to_begin(&locked)
}

/// A bead that is closed or gone is never begun again.
fn forget_failure_to_begin(locked: &LockedRecord) -> Result<()> {
    if locked.record.claim.is_none() {
        grid_records::update(locked.station, locked.id(), &[BeadEvent::TriesGranted])?;
    }
    Ok(())
}
