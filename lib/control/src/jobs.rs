//! Making a job of an id, from what the station and the ledger know.

use anyhow::Result;
use grid_ledger::Ledger;
use grid_model::report::{Exit, Session};
use grid_model::{Bead, BeadId, Code, Job};
use grid_runtime::Attempt;
use grid_station::Station;

/// How much a step needs to know of a bead.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The id alone.
    Bare,
    /// What the station has noted. A ledger that is down cannot get in the way.
    Noted,
    /// Also its text, from the ledger.
    Text,
}

/// The job that a bead's id, or a session's, stands for.
pub fn job_for(station: &Station, id: &BeadId, detail: Detail) -> Result<Job> {
    if detail == Detail::Bare {
        return Ok(Job::new(&Bead::named(id.as_str())));
    }
    let named = Attempt::latest(station, id)?;
    let bead = named.as_ref().map_or(id, Attempt::bead);
    let mut job = station.recall(bead)?.unwrap_or_else(|| Job::new(&Bead::named(bead.as_str())));
    if detail == Detail::Text {
        look_up(station, &mut job)?;
    }
    if let Some(worktree) = grid_git::noted_worktree(&station.place(&job.bead()?)?) {
        job.set(&worktree);
    }
    let attempt = match (named, job.get::<Session>()?) {
        (None, Some(session)) => Attempt::latest(station, &session.id)?,
        (named, _) => named,
    };
    attempt.map(|attempt| with_attempt(&mut job, &attempt)).transpose()?;
    Ok(job)
}

/// The job of one of a bead's sessions. What is noted of a later session is left out.
pub(crate) fn of_session(
    station: &Station,
    bead: &BeadId,
    session: &BeadId,
    latest: Option<&Attempt>,
) -> Result<Job> {
    let mut job = job_for(station, bead, Detail::Noted)?;
    if job.get::<Session>()?.is_none_or(|noted| noted.id != *session) {
        job = Job::new(&job.bead()?);
        job.set(&Session::named(session.clone()));
        latest.map(|attempt| with_attempt(&mut job, attempt)).transpose()?;
    }
    Ok(job)
}

/// Gives a job that holds only its bead's id the rest of the bead.
pub fn with_text(station: &Station, job: &mut Job) -> Result<()> {
    if job.bead()?.0.len() == 1 {
        station.recall(&job.id()?)?.inspect(|known| job.copy::<Bead>(known));
        look_up(station, job)?;
    }
    Ok(())
}

fn look_up(station: &Station, job: &mut Job) -> Result<()> {
    if station.settings.substation.is_empty() && station.bd_workspace().is_none() {
        return Ok(());
    }
    match Ledger::of(station).get(&job.id()?) {
        Ok(found) => found.iter().for_each(|bead| job.set(bead)),
        // The git and process tools need no ledger for an id that is not ours.
        Err(_) if station.settings.owner(&job.bead()?).is_none() => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Sets the job's `session` and `exit` to those of an attempt.
pub fn with_attempt(job: &mut Job, attempt: &Attempt) -> Result<()> {
    job.set_session(attempt.record());
    match attempt.exit()? {
        Some(exit) => job.set(&exit),
        None => job.remove::<Exit>(),
    }
    Ok(())
}

/// The attempt that a job is about: the one that it names, or else its session's latest.
pub fn attempt_of(station: &Station, job: &Job) -> Result<Attempt> {
    let (id, session) = (job.id()?, station.session_of(job)?);
    let mut attempts = session
        .as_ref()
        .map(|session| Attempt::all(station, &session.id))
        .transpose()?
        .unwrap_or_default();
    let named = session.and_then(|session| session.attempt_id);
    attempts.retain(|attempt| {
        *attempt.bead() == id
            && named.is_none_or(|named| attempt.record().attempt_id == Some(named))
    });
    let unknown = || {
        Code::NoSession
            .error(format!("no agent has been started for {id}"))
            .hint("`grid-spawn list` shows the sessions")
    };
    Ok(attempts.pop().ok_or_else(unknown)?)
}
