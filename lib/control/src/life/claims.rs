//! Making and ending this station's claims.

use anyhow::{Result, bail};
use grid_ledger::{CloseCause, Ledger};
use grid_model::report::{Exit, Land, Pr, Reap, Session};
use grid_model::{Bead, BeadId, Code, Job};
use grid_runtime::{Attempt, Roster, session_started};
use grid_station::{Pipeline, Station};
use grid_trajectory::{About, Effect, Trajectory};
use serde_json::json;

use super::gates::{self, Closing, Decision};
use super::sessions::note_closed;
use super::{Claim, Claimant};

/// How a claim is given back.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub reason: &'a str,
    /// Whether to refuse once an agent has been started.
    pub only_unstarted: bool,
}

/// Does a write to the ledger as an effect of that name.
pub(super) fn effect<T>(
    station: &Station,
    name: &'static str,
    about: &About,
    reason: &str,
    write: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let trajectory = Trajectory::of(station);
    trajectory.acknowledge(
        name,
        about,
        grid_trajectory::EffectOutcome::Unknown,
        "its step was cut short, and is being done again",
    );
    trajectory.effect(&Effect::new(name, about), json!({ "reason": reason }), write, |_| json!({}))
}

/// Claims the job's bead and mints its session.
pub fn claim(station: &Station, job: &mut Job, by: Claimant) -> Result<()> {
    let (id, trajectory) = (job.id()?, Trajectory::of(station));
    // An id alone does not show that a bead is ours by its rig.
    let given = job.bead()?;
    let known = match station.settings.owner(&given) {
        Some(_) => given,
        None => Ledger::of(station).get(&id)?.unwrap_or(given),
    };
    let session = grid_runtime::new_session_id(&station.place(&known)?.substation.name)?;
    let claim = Claim::new(id.clone(), session.clone(), by, Pipeline::current(station));
    let (ledger, claiming) =
        (Ledger::holding(station, &[&id, &session])?, Effect::new("claim", &claim.about()));
    let mut has_begun = false;
    let claimed = ledger.claim(&id, &session, |bead| {
        station.place(bead)?.ensure_vacant()?;
        // Its maker was killed, or a person has opened the bead again.
        if let Some(earlier) = Claim::of(station, &id)? {
            void(station, &ledger, &earlier, "its bead was claimed anew")?;
        }
        has_begun = true;
        claim.save(station)?;
        trajectory.append_best_effort([claiming.intent(json!({ "by": by }))]);
        station.remember(&id, |known| {
            *known = Job::new(bead);
            known.set(&Session::named(session.clone()));
        })
    });
    let bead = claimed.inspect_err(|error| {
        if has_begun {
            trajectory.append_best_effort([claiming.failed(&grid_model::Problem::of(error))]);
            // If even this fails, the note stays, and the claim goes when its lease runs out.
            let _ = give_back(
                station,
                &ledger,
                &id,
                &session,
                "open",
                &format!("the claim failed: {error}"),
            );
        }
    })?;
    trajectory.append_best_effort([
        claiming.done(json!({})),
        session_started(&id, &session, bead.text("title")),
    ]);
    job.set(&bead);
    job.set(&Session::named(session));
    job.remove::<Exit>();
    job.remove::<Land>();
    job.remove::<Pr>();
    job.remove::<Reap>();
    Ok(())
}

/// Ends a claim whose bead is no longer held for it.
pub(super) fn void(station: &Station, ledger: &Ledger, claim: &Claim, reason: &str) -> Result<()> {
    close_gate(station, ledger, claim, Closing::SessionTerminal)?;
    effect(station, "void", &claim.about(), reason, || ledger.void(&claim.session, reason))?;
    end(station, &claim.bead, &claim.session, reason)
}

pub(super) fn close_gate(
    station: &Station,
    ledger: &Ledger,
    claim: &Claim,
    why: Closing,
) -> Result<()> {
    if claim.gate.is_some() { gates::close(station, ledger, claim, None, why) } else { Ok(()) }
}

/// The claim goes last, so that whoever is killed here leaves something to be found.
pub(super) fn end(station: &Station, bead: &BeadId, session: &BeadId, reason: &str) -> Result<()> {
    note_closed(station, bead, session, reason)?;
    Claim::forget(station, bead, session)
}

fn give_back(
    station: &Station,
    ledger: &Ledger,
    id: &BeadId,
    session: &BeadId,
    status: &str,
    reason: &str,
) -> Result<Bead> {
    let about = About::session(id, session);
    let bead =
        effect(station, "release", &about, reason, || ledger.release(id, session, status, reason))?;
    station.remember(id, |known| {
        if known.get::<Session>().is_ok_and(|known| known.is_some_and(|known| known.id == *session))
        {
            known.remove::<Session>();
        }
    })?;
    end(station, id, session, reason).map(|()| bead)
}

/// The ledger, holding a bead and the session of its claim, and that claim as it is under the lock.
pub(super) fn hold<'a>(station: &'a Station, id: &BeadId) -> Result<(Ledger<'a>, Option<Claim>)> {
    let seen = Claim::of(station, id)?;
    let ids: Vec<_> = [id].into_iter().chain(seen.as_ref().map(|claim| &claim.session)).collect();
    Ok((Ledger::holding(station, &ids)?, Claim::of(station, id)?))
}

/// Gives back a bead that this station has claimed. Its worktree and branch stay.
pub fn release(station: &Station, job: &mut Job, how: Release) -> Result<()> {
    release_as(station, job, how, None)
}

/// A bead that a person gives up is left blocked. Open, it would be claimed again; closed, it would
/// free the beads that depend on it.
pub(super) fn release_as(
    station: &Station,
    job: &mut Job,
    how: Release,
    decision: Option<Decision>,
) -> Result<()> {
    let (id, named) = (job.id()?, job.get::<Session>()?.map(|session| session.id));
    // A job that failed before it had a session must not undo the claim of whoever beat it.
    if named.is_none() && job.error().is_some() {
        return Ok(());
    }
    let place = station.place(&job.bead()?)?;
    let _step = place.begin_step(station)?;
    let (ledger, claim) = hold(station, &id)?;
    let bead = match (ledger.get(&id)?, &claim) {
        (None, Some(claim)) => return void(station, &ledger, claim, "its bead was deleted"),
        _ => ledger.require(&id)?,
    };
    ledger.ensure_owned(&bead)?;
    let held = ledger.session_of(&bead)?;
    let is_anothers = held.is_none() && !bead.text("assignee").is_empty();
    if is_anothers || held.as_ref().zip(named.as_ref()).is_some_and(|(held, named)| held != named) {
        if let Some(claim) = claim.filter(|claim| Some(&claim.session) != held.as_ref()) {
            void(station, &ledger, &claim, "its bead is someone else's now")?;
        }
        bail!(
            Code::NotOurClaim
                .error(format!("{id} is not held for this job by this station"))
                .hint("only a station's own claims are released")
        );
    }
    let Some(session) = held.or(named).or(claim.as_ref().map(|claim| claim.session.clone())) else {
        return Ok(());
    };
    Roster(station).fence(&session)?;
    station.place(&bead)?.ensure_vacant()?;
    if how.only_unstarted && Attempt::count(station, &session)? > 0 {
        bail!(Code::GuardMismatch.error(format!("an agent has been started for {id}")));
    }
    let (why, status) = decision.map_or((Closing::SessionTerminal, "open"), |decision| {
        (Closing::Adjudicated(decision), "blocked")
    });
    claim.iter().try_for_each(|claim| close_gate(station, &ledger, claim, why))?;
    job.set(&give_back(station, &ledger, &id, &session, status, how.reason)?);
    Ok(())
}

pub(super) fn close_held(
    station: &Station,
    ledger: &Ledger,
    id: &BeadId,
    claim: Option<&Claim>,
    reason: &str,
    cause: CloseCause,
) -> Result<Bead> {
    let about = claim.map_or_else(|| About::bead(id), Claim::about);
    claim
        .into_iter()
        .try_for_each(|claim| close_gate(station, ledger, claim, Closing::WorkBeadClosed))?;
    let bead = effect(station, "close", &about, reason, || ledger.close(id, reason, cause))?;
    if let Some(claim) = claim {
        // Whoever took the bead over has left this session open.
        ledger.void(&claim.session, reason)?;
        end(station, id, &claim.session, reason)?;
    }
    Ok(bead)
}
