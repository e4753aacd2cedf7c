//! Making a job of what the station knows, so that an id can stand for one. No ledger is asked.

use anyhow::Result;
use grid_lifecycle::{BeadRecord, current_error};
use grid_model::report::{Exit, JobError, Land, Pr, Reap, Session};
use grid_model::{BeadId, Code, Job};
use grid_runtime::Attempt;
use grid_station::{Place, Station};

use crate::observe::Observed;
use crate::store::read;

/// The job that a bead's id stands for, or a session's.
pub fn job_for(station: &Station, id: &BeadId) -> Result<Job> {
    let mut attempt = Attempt::latest(station, id)?;
    let record = read(station, attempt.as_ref().map_or(id, Attempt::bead))?;
    if let (None, Some(session)) = (&attempt, &record.session) {
        attempt = Attempt::latest(station, session)?;
    }
    let mut job = Job::new(&record.bead);
    set_record(&mut job, &record, &station.place(&record.bead)?);
    match (&attempt, record.session) {
        (Some(attempt), _) => set_attempt(&mut job, attempt)?,
        (None, Some(session)) => job.set(&Session::named(session)),
        (None, None) => {}
    }
    Ok(job)
}

fn set_record(job: &mut Job, record: &BeadRecord, place: &Place) {
    job.set(&record.bead_for_agent());
    if let Some(worktree) = grid_git::noted_worktree(place) {
        job.set(&worktree);
    }
    job.set_or_remove::<Land>(record.land.as_ref());
    job.set_or_remove::<Pr>(record.pr.as_ref());
    match record.stack_report() {
        Some(stack) => job.set_key("stack", &stack),
        None => job.remove_key("stack"),
    }
    if record.is_merged_by_hand {
        job.set_key("merged_by_hand", &true);
    }
}

/// Sets the job's `session` and `exit` to those of an attempt.
pub fn set_attempt(job: &mut Job, attempt: &Attempt) -> Result<()> {
    job.set_session(attempt.record());
    job.set_or_remove::<Exit>(attempt.exit()?.as_ref());
    Ok(())
}

/// The attempt that a job is about: the one that it names, or else its session's latest.
pub fn attempt_of(station: &Station, job: &Job) -> Result<Attempt> {
    let id = job.id()?;
    let session = match job.get::<Session>()? {
        Some(given) => Some(given),
        None => read(station, &id)?.session.map(Session::named),
    };
    if let Some(Session { id: session, attempt_id, .. }) = session {
        for attempt in Attempt::all(station, &session)?.into_iter().rev() {
            if *attempt.bead() == id && attempt_id.is_none_or(|named| attempt.id() == named) {
                return Ok(attempt);
            }
        }
    }
    let problem = Code::NoSession.error(format!("no agent has been started for {id}"));
    Err(problem.hint("`grid-spawn list` shows the sessions").into())
}

impl Observed {
    /// The job for the bead's next step.
    pub fn job(&self) -> Result<Job> {
        let mut job = Job::new(&self.record.bead);
        self.refresh(&mut job)?;
        Ok(job)
    }

    /// Makes a job fit for the bead's next step. Keys that the record knows nothing of stay.
    pub fn refresh(&self, job: &mut Job) -> Result<()> {
        set_record(job, &self.record, &self.place);
        job.remove::<Reap>();
        job.remove::<JobError>();
        match (self.latest(), &self.session) {
            (Some(attempt), _) => set_attempt(job, attempt)?,
            (None, Some(session)) => job.set(&Session::named(session.clone())),
            (None, None) => {}
        }
        Ok(())
    }

    /// Makes a job what a pipeline of all the steps so far would have printed, with its error.
    pub fn refresh_with_outcome(&self, job: &mut Job) -> Result<()> {
        self.refresh(job)?;
        job.set_or_remove(self.record.reap.as_ref());
        job.set_or_remove(current_error(&self.record, &self.facts));
        Ok(())
    }
}
