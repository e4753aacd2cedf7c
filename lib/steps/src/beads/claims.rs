//! Claiming a bead, and giving it back.

use anyhow::{Result, bail};
use grid_ledger::Ledger;
use grid_lifecycle::{BeadEvent, Claim, Claimant, EndCause, StackEvent, Step};
use grid_model::report::{Exit, Land, Pr, Reap, Session};
use grid_model::{Bead, BeadId, Code, Job, Problem};
use grid_runtime::{Attempt, Roster, session_started};
use grid_station::Station;
use grid_trajectory::{Effect, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use super::gates::{GateClosing, GateDecision};
use super::locked::LockedRecord;
use crate::outcome::run_step;
use crate::stack::beginning::layers_for_claim;

/// How a claim is given back.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub reason: &'a str,
    /// Whether to refuse once an agent has been started.
    pub only_unstarted: bool,
}

/// Claims the job's bead, and makes its session.
pub fn claim(station: &Station, job: &mut Job, by: &Claimant) -> Result<()> {
    match by {
        Claimant::Dispatcher { .. } => {
            run_step(station, Step::Claim, job, |job, _| claim_for_job(station, job, by))
        }
        // A script's claim that fails leaves nothing for anyone to try again.
        Claimant::Script { .. } => claim_for_job(station, job, by),
    }
}

fn claim_for_job(station: &Station, job: &mut Job, by: &Claimant) -> Result<()> {
    let id = job.id()?;
    let mut known = job.bead()?;
    // An id alone does not show that a bead is ours by its rig.
    if station.settings.owner(&known).is_none()
        && let Some(in_ledger) = Ledger::of(station).get(&id)?
    {
        known = in_ledger;
    }
    let session = grid_runtime::new_session_id(&station.place(&known)?.substation.name)?;
    Ledger::of(station).await_import()?;
    let stacked_on = layers_for_claim(station, &id)?;
    crate::branch::begin_anew_if_ended(station, &grid_records::read(station, &id)?)?;
    let locked = LockedRecord::lock_with(station, &id, &session)?;
    let claim = Claim::new(session.clone(), by.clone(), Timestamp::now());
    let bead = write_claim(&locked, claim, &stacked_on)?;

    job.set(&bead);
    job.set(&Session::named(session));
    job.remove::<Exit>();
    job.remove::<Land>();
    job.remove::<Pr>();
    job.remove::<Reap>();
    Ok(())
}

/// Stores the claim, and then writes it to the ledger.
fn write_claim(locked: &LockedRecord, claim: Claim, stacked_on: &[BeadId]) -> Result<Bead> {
    let station = locked.station;
    let id = locked.id();
    let session = claim.session.clone();
    let trajectory = Trajectory::of(station);
    let effect = Effect::new("claim", &locked.about(&session));
    let mut has_begun = false;
    let claimed = locked.ledger.claim(id, &session, stacked_on, |bead| {
        station.place(bead)?.ensure_vacant()?;
        // An earlier claim's maker was killed, or a person has opened the bead again.
        locked.void("its bead was claimed anew")?;
        has_begun = true;
        let by = if claim.is_by_script() { "script" } else { "dispatcher" };
        let claimed = BeadEvent::Claimed { claim: Box::new(claim), bead: bead.clone() };
        let stacked = BeadEvent::Stack(StackEvent::ClaimedOn(stacked_on.into()));
        grid_records::update(station, id, &[claimed, stacked])?;
        trajectory.append_best_effort([effect.intent(json!({ "by": by }))]);
        Ok(())
    });
    let confirmed = claimed.and_then(|bead| {
        let events =
            [BeadEvent::BeadRead(bead.clone()), BeadEvent::ClaimConfirmed(session.clone())];
        grid_records::update(station, id, &events)?;
        Ok(bead)
    });
    match &confirmed {
        Ok(bead) => {
            let started = session_started(id, &session, bead.text("title"));
            trajectory.append_best_effort([effect.done(json!({})), started]);
        }
        Err(error) if has_begun => {
            trajectory.append_best_effort([effect.failed(&Problem::of(error))]);
            // If even this fails, the record keeps the claim, and `next` says to release it.
            let reason = format!("the claim failed: {error}");
            let _ = locked.give_back(&session, EndCause::Released, &reason);
        }
        Err(_) => {}
    }
    confirmed
}

/// Gives back a bead that this station has claimed. Its worktree and branch stay.
pub fn release(station: &Station, job: &mut Job, how: Release) -> Result<()> {
    // A job that failed before it had a session must not undo the claim of whoever beat it.
    if job.get::<Session>()?.is_none() && job.error().is_some() {
        return Ok(());
    }
    run_step(station, Step::Release, job, |job, _| end_claim(station, job, how, None))
}

/// Gives a held bead up for a person. It is left blocked.
pub(super) fn give_up(station: &Station, job: &mut Job, note: &str) -> Result<()> {
    let mut reason = String::from("a person gave it up");
    if !note.is_empty() {
        reason += &format!(": {note}");
    }
    let how = Release { reason: &reason, only_unstarted: false };
    end_claim(station, job, how, Some(GateDecision::GiveUp(note)))
}

fn end_claim(
    station: &Station,
    job: &mut Job,
    how: Release,
    decision: Option<GateDecision>,
) -> Result<()> {
    let id = job.id()?;
    let place = station.place(&job.bead()?)?;
    let _step = place.begin_step(station)?;
    let locked = LockedRecord::lock(station, &id)?;
    if locked.record.claim.is_some() && locked.ledger.get(&id)?.is_none() {
        return locked.void("its bead was deleted");
    }
    let bead = locked.ledger.require(&id)?;
    locked.ledger.ensure_owned(&bead)?;
    let named = job.get::<Session>()?.map(|session| session.id);
    let Some(session) = session_to_release(&locked, &bead, named)? else { return Ok(()) };

    Roster(station).fence(&session)?;
    station.place(&bead)?.ensure_vacant()?;
    if how.only_unstarted && Attempt::count(station, &session)? > 0 {
        bail!(Code::GuardMismatch.error(format!("an agent has been started for {id}")));
    }
    let cause = if decision.is_some() { EndCause::GivenUp } else { EndCause::Released };
    locked.close_gate(decision.map_or(GateClosing::SessionTerminal, GateClosing::Decided))?;
    job.set(&locked.give_back(&session, cause, how.reason)?);
    Ok(())
}

/// Refuses if the bead is someone else's, or is held for another session than the job `named`.
fn session_to_release(
    locked: &LockedRecord,
    bead: &Bead,
    named: Option<BeadId>,
) -> Result<Option<BeadId>> {
    let in_ledger = locked.ledger.session_of(bead)?;
    let in_record = locked.record.claim.as_ref().map(|claim| claim.session.clone());
    let is_anothers = match (&in_ledger, &named) {
        (None, _) => !bead.text("assignee").is_empty(),
        (Some(held), Some(named)) => held != named,
        (Some(_), None) => false,
    };
    if !is_anothers {
        return Ok(in_ledger.or(named).or(in_record));
    }
    if in_record != in_ledger {
        locked.void("its bead is someone else's now")?;
    }
    let message = format!("{} is not held for this job by this station", locked.id());
    bail!(Code::NotOurClaim.error(message).hint("only a station's own claims are released"))
}
