//! What people and scripts do to beads, and what follows for the station's claims.

use anyhow::{Result, bail};
use grid_ledger::{Change, CloseCause, Draft, Ledger, Transition};
use grid_model::{Bead, BeadId, Code, Job};
use grid_station::Station;
use grid_trajectory::About;

use super::claims::{close_gate, close_held, effect, end, hold};
use super::gates::Closing;
use super::sync::follow_session;
use super::{Claim, Course};

pub fn create(station: &Station, id: &BeadId, draft: Draft) -> Result<Bead> {
    effect(station, "create", &About::bead(id), "", || Ledger::of(station).create(id, draft))
}

pub fn update(
    station: &Station,
    job: &mut Job,
    change: &Change,
    command: Option<Transition>,
    expected: &[(&str, &str)],
) -> Result<()> {
    let id = job.id()?;
    let bead = effect(station, "update", &About::bead(&id), "", || {
        Ledger::of(station).update(&id, change, command, expected)
    })?;
    job.set(&bead);
    if command.is_some() {
        follow_session(station, &bead)?;
        let now = Ledger::of(station).require(&id)?;
        let is_in_review = |work| {
            Claim::of(station, &work)
                .is_ok_and(|claim| claim.is_some_and(|claim| claim.course == Course::Review))
        };
        if now.meta("state") != bead.meta("state")
            && now.meta("work_bead").parse().is_ok_and(is_in_review)
        {
            bail!(
                Code::InvalidTransition
                    .error(format!("{id} stays asleep, since its work is in review"))
            );
        }
        job.set(&now);
    }
    Ok(())
}

/// Closes a bead, and the session that this station has for it. With `is_merged`, a person vouches
/// that its change is in the base.
pub fn close(station: &Station, job: &mut Job, reason: &str, is_merged: bool) -> Result<()> {
    let id = job.id()?;
    let (ledger, claim) = hold(station, &id)?;
    // An agent's own close means "finished". Its session goes on, and its work lands.
    let bead = if station.env.get("GRID_BEAD_ID").is_some_and(|own| own == id.as_str()) {
        effect(station, "close", &About::bead(&id), reason, || ledger.shut(&[&id], reason))?;
        ledger.require(&id)?
    } else if is_merged {
        ledger.ensure_owned(&ledger.require(&id)?)?;
        crate::ready::vouch_for(station, &id)?;
        close_held(
            station,
            &ledger,
            &id,
            claim.as_ref(),
            &format!("merged by hand: {reason}"),
            CloseCause::Merged,
        )?
    } else {
        close_held(station, &ledger, &id, claim.as_ref(), reason, CloseCause::Other)?
    };
    job.set(&bead);
    drop(ledger);
    follow_session(station, &bead)
}

/// Deletes a bead, unless an agent is at work on it.
pub fn delete(station: &Station, job: &mut Job) -> Result<()> {
    let id = job.id()?;
    station.place(&job.bead()?)?.ensure_vacant()?;
    let (ledger, claim) = hold(station, &id)?;
    claim
        .iter()
        .try_for_each(|claim| close_gate(station, &ledger, claim, Closing::WorkBeadClosed))?;
    job.set(&effect(station, "delete", &About::bead(&id), "", || ledger.delete(&id))?);
    claim.map_or(Ok(()), |claim| end(station, &id, &claim.session, "its bead was deleted"))
}
