//! Reading and writing records. Each is one file, replaced whole under one lock.

use anyhow::Result;
use grid_lifecycle::{BeadEvent, BeadRecord, Beneath, apply};
use grid_model::{BeadId, Job};
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::{Lock, store};

use crate::{file, migrate};

/// A bead that a dispatcher or a person has something to do with.
pub struct ActiveRecord {
    pub id: BeadId,
    /// A record that cannot be read hides none of the others.
    pub record: Result<BeadRecord>,
}

/// The bead's record, which is blank if no step has worked on the bead.
pub fn read(station: &Station, bead: &BeadId) -> Result<BeadRecord> {
    migrate::run_if_needed(station)?;
    load(station, bead)
}

/// Supervisors never write a record, so the attempts that have started are taken in as it is read.
fn load(station: &Station, bead: &BeadId) -> Result<BeadRecord> {
    let stored = store::read::<BeadRecord>(&station.record_path(bead))?;
    let Some(record) = stored else { return Ok(BeadRecord::new(bead.clone())) };
    match &record.session {
        Some(session) if Attempt::count(station, session)? != record.epoch => {
            let seen = latest_attempt_seen(session, Attempt::latest(station, session)?.as_ref());
            Ok(apply(record, seen))
        }
        _ => Ok(record),
    }
}

pub(crate) fn latest_attempt_seen(session: &BeadId, latest: Option<&Attempt>) -> BeadEvent {
    BeadEvent::LatestAttemptSeen {
        session: session.clone(),
        epoch: latest.map_or(0, Attempt::epoch),
        is_by_hand: latest.is_some_and(Attempt::is_by_hand),
    }
}

/// Applies events to a bead's record, all or none, and gives the record as it then is. Events that
/// change nothing write nothing.
pub fn update(station: &Station, bead: &BeadId, events: &[BeadEvent]) -> Result<BeadRecord> {
    let with_events = |record: &BeadRecord| events.iter().cloned().fold(record.clone(), apply);
    let unlocked = read(station, bead)?;
    if with_events(&unlocked) == unlocked {
        return Ok(unlocked);
    }
    let _lock = Lock::take(&station.home.join(format!("locks/{bead}.record")))?;
    let record = with_events(&load(station, bead)?);
    file::write(station, &record)?;
    Ok(record)
}

/// The records that are active, by their ids.
pub fn active(station: &Station) -> Result<Vec<ActiveRecord>> {
    migrate::run_if_needed(station)?;
    let mut all = Vec::new();
    for name in store::names(&station.active_dir())? {
        let Ok(id) = name.parse::<BeadId>() else { continue };
        let record = load(station, &id);
        // A writer that was killed may have left the mark behind.
        if record.as_ref().map_or(true, BeadRecord::is_active) {
            all.push(ActiveRecord { id, record });
        }
    }
    Ok(all)
}

/// The records of the beads that this one is stacked on.
pub fn beneath(station: &Station, record: &BeadRecord) -> Result<Beneath> {
    Beneath::gather(&record.stack.layers, &|bead| read(station, bead))
}

/// Lets a bead's id stand for the job's bead, and for the session that is about to start an attempt.
pub fn note_session(station: &Station, job: &Job, session: &BeadId) -> Result<()> {
    let mut events =
        vec![BeadEvent::BeadGiven(job.bead()?), BeadEvent::SessionChosen(session.clone())];
    if station.settings.land.verify.is_some() {
        events.push(BeadEvent::VerifySeen);
    }
    update(station, &job.id()?, &events)?;
    Ok(())
}
