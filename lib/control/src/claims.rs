//! This station's claims, from the note that precedes each one to its release.

use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_core::record::{Exit, Land, Pr, Reap, Session};
use grid_core::{Bead, BeadId, Code, Job, Lock, Occupancy, Station, store};
use grid_ledger::Ledger;
use grid_runtime::Attempt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Who carries a claimed bead on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claimant {
    Script,
    /// A dispatcher that starts takes over what the last one left.
    Dispatcher,
}

/// Written before the ledger is, so that a claim whose maker was killed can be found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) bead: BeadId,
    pub(crate) session: BeadId,
    pub(crate) claimed_at: Timestamp,
    pub(crate) by: Claimant,
    /// Whether the session bead has been told how the job ended.
    pub(crate) is_settled: bool,
}

impl Claim {
    fn path(station: &Station, bead: &BeadId) -> PathBuf {
        station.home.join(format!("claims/{bead}.json"))
    }

    pub(crate) fn of(station: &Station, bead: &BeadId) -> Result<Option<Self>> {
        store::read(&Self::path(station, bead))
    }

    pub(crate) fn unsettled(station: &Station) -> Result<Vec<Self>> {
        let dir = station.home.join("claims");
        let all = store::names(&dir)?
            .into_iter()
            .filter_map(|name| store::read::<Self>(&dir.join(name)).transpose());
        all.filter(|claim| claim.as_ref().map_or(true, |claim| !claim.is_settled)).collect()
    }

    pub(crate) fn has_attempt(&self, station: &Station) -> Result<bool> {
        Ok(Attempt::latest(station, &self.session)?.is_some())
    }

    /// Whether a tool or an agent is at work on the bead.
    pub(crate) fn is_attended(&self, station: &Station) -> Result<bool> {
        let place = station.place(&Bead::named(self.bead.as_str()))?;
        Ok(Lock::is_held(&place.step_lock())? || place.occupancy()? != Occupancy::Vacant)
    }

    fn forget(station: &Station, bead: &BeadId, session: &BeadId) -> Result<()> {
        if Self::of(station, bead)?.is_some_and(|claim| claim.session == *session) {
            store::remove(&Self::path(station, bead))?;
        }
        Ok(())
    }
}

/// Claims the job's bead and mints its session.
pub fn claim(station: &Station, job: &mut Job, by: Claimant) -> Result<()> {
    let (ledger, id) = (Ledger::of(station), job.id()?);
    // An id alone does not show that a bead is ours by its rig.
    let given = job.bead()?;
    let known = if station.settings.owner(&given).is_some() {
        given
    } else {
        ledger.get(&id)?.unwrap_or(given)
    };
    let session = grid_runtime::new_session_id(&station.place(&known)?.substation.name)?;
    let mut has_begun = false;
    let claimed = ledger.claim(&id, &session, |bead| {
        station.place(bead)?.ensure_vacant()?;
        // Its maker was killed, or a person has opened the bead again.
        if let Some(earlier) = Claim::of(station, &id)? {
            ledger.void(&earlier.session, "its bead was claimed anew")?;
        }
        has_begun = true;
        let claim = Claim {
            bead: id.clone(),
            session: session.clone(),
            claimed_at: Timestamp::now(),
            by,
            is_settled: false,
        };
        store::write(&Claim::path(station, &id), &claim)?;
        station.remember(&id, |known| {
            *known = Job::new(bead);
            known.set(&Session::named(session.clone()));
        })
    });
    // If even this fails, the note stays, and the claim goes when its lease runs out.
    let undo = |error: &anyhow::Error| {
        drop(
            has_begun
                .then(|| give_back(station, &id, &session, &format!("the claim failed: {error}"))),
        )
    };
    job.set(&claimed.inspect_err(undo)?);
    job.set(&Session::named(session));
    job.remove::<Exit>();
    job.remove::<Land>();
    job.remove::<Pr>();
    job.remove::<Reap>();
    Ok(())
}

fn give_back(station: &Station, id: &BeadId, session: &BeadId, reason: &str) -> Result<Bead> {
    let bead = Ledger::of(station).release(id, session, reason)?;
    station.remember(id, |known| {
        if known.get::<Session>().is_ok_and(|known| known.is_some_and(|known| known.id == *session))
        {
            known.remove::<Session>();
        }
    })?;
    Claim::forget(station, id, session).map(|()| bead)
}

/// Ends the claim on a bead that is no longer in the ledger, and says whether there was one.
fn forget_deleted(station: &Station, id: &BeadId) -> Result<bool> {
    let Some(claim) = Claim::of(station, id)? else { return Ok(false) };
    Ledger::of(station).void(&claim.session, "its bead was deleted")?;
    Claim::forget(station, id, &claim.session).map(|()| true)
}

/// Gives back a bead that this station has claimed. Its worktree and branch stay.
pub fn release(station: &Station, job: &mut Job, reason: &str) -> Result<()> {
    let (ledger, id) = (Ledger::of(station), job.id()?);
    let named = job.get::<Session>()?.map(|session| session.id);
    // A job that failed before it had a session must not undo the claim of whoever beat it.
    if named.is_none() && job.error().is_some() {
        return Ok(());
    }
    let Some(bead) = ledger.get(&id)? else {
        return if forget_deleted(station, &id)? { Ok(()) } else { ledger.require(&id).map(drop) };
    };
    ledger.ensure_owned(&bead)?;
    let held = ledger.session_of(&bead)?;
    let is_anothers = held.is_none() && !bead.text("assignee").is_empty();
    if is_anothers || held.as_ref().zip(named.as_ref()).is_some_and(|(held, named)| held != named) {
        named.iter().try_for_each(|named| Claim::forget(station, &id, named))?;
        bail!(
            Code::NotOurClaim
                .error(format!("{id} is not held for this job by this station"))
                .hint("only a station's own claims are released")
        );
    }
    let Some(session) = held.or(named).or(Claim::of(station, &id)?.map(|claim| claim.session))
    else {
        return Ok(());
    };
    let place = station.place(&bead)?;
    let _step = place.begin_step(station)?;
    place.ensure_vacant()?;
    job.set(&give_back(station, &id, &session, reason)?);
    Ok(())
}

/// Closes a bead, and the session that this station has for it.
pub fn close(station: &Station, job: &mut Job, reason: &str) -> Result<()> {
    let id = job.id()?;
    job.set(&Ledger::of(station).close(&id, reason)?);
    store::remove(&Claim::path(station, &id))
}

/// Deletes a bead, unless an agent is at work on it.
pub fn delete(station: &Station, job: &mut Job) -> Result<()> {
    let id = job.id()?;
    station.place(&job.bead()?)?.ensure_vacant()?;
    job.set(&Ledger::of(station).delete(&id)?);
    store::remove(&Claim::path(station, &id))
}

/// Brings the session bead up to date with the job. A job that failed before any attempt is released.
pub fn sync_session(station: &Station, job: &mut Job) -> Result<()> {
    let (ledger, error) = (Ledger::of(station), job.error());
    let session = if error.is_some() { job.get::<Session>()? } else { station.session_of(job)? };
    let Some(Session { id: session, attempt_id, .. }) = session else { return Ok(()) };
    let id = job.id()?;
    // A session that was started without a claim is in the station alone.
    let is_owned = station.settings.owner(&job.bead()?).is_some();
    let Some(before) = is_owned.then(|| ledger.get(&session)).transpose()?.flatten() else {
        return Ok(());
    };
    let latest = Attempt::latest(station, &session)?;
    if let Some(attempt) = latest.as_ref().filter(|_| attempt_id.is_none() && error.is_none()) {
        crate::with_attempt(job, attempt)?;
    }
    let after = ledger.record(&session, job)?;
    if let Some(error) = error.as_ref().filter(|_| latest.is_none()) {
        return release(station, job, &error.message);
    }
    let claim = Claim::of(station, &id)?.filter(|claim| claim.session == session);
    let is_under_way = claim.as_ref().is_some_and(|claim| {
        !claim.is_settled || before.meta("attempt_id") != after.meta("attempt_id")
    });
    let bead = match ledger.get(&id)? {
        Some(bead) if bead.text("status") != "in_progress" && is_under_way => {
            ledger.hold_open(&id, &session)?
        }
        Some(bead) => bead,
        None => return forget_deleted(station, &id).map(drop),
    };
    job.set(&bead);
    if bead.is_closed() && !is_under_way {
        return close(station, job, "its bead was closed");
    }
    let is_settled =
        job.get::<Exit>()?.is_some() && (error.is_some() || job.get::<Land>()?.is_some());
    match claim.filter(|claim| claim.is_settled != is_settled) {
        Some(claim) => store::write(&Claim::path(station, &id), &Claim { is_settled, ..claim }),
        None => Ok(()),
    }
}
