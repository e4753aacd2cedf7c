//! `grid-beadw session`: deciding what follows from a job, and telling the ledger.

use anyhow::Result;
use grid_core::clock::Moment;
use grid_core::record::{Land, Session};
use grid_core::{Bead, BeadId, Job, Station};
use grid_ledger::Ledger;
use grid_runtime::{Attempt, Closure, Liveness, Roster};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde_json::json;

use super::claims::{self, Release};
use super::decide::{End, Facts, crashes, decide};
use super::{Claim, Course, Hold, Standing};
use crate::Detail;

/// Brings the session bead up to date with the job, and adds `standing`. A job that failed before
/// any attempt is released.
pub fn sync_session(station: &Station, job: &mut Job) -> Result<()> {
    let (id, error) = (job.id()?, job.error());
    let session = if error.is_some() { job.get::<Session>()? } else { station.session_of(job)? };
    let Some(Session { id: session, attempt_id, .. }) = session else { return Ok(()) };
    // A session that was started without a claim is in the station alone.
    if station.settings.owner(&job.bead()?).is_none() && Claim::of(station, &id)?.is_none() {
        return Ok(());
    }
    let ledger = Ledger::holding(station, &[&id, &session])?;
    let latest = Attempt::latest(station, &session)?;
    if let Some(attempt) = latest.as_ref().filter(|_| attempt_id.is_none() && error.is_none()) {
        crate::with_attempt(job, attempt)?;
    }
    let claim = Claim::of(station, &id)?.filter(|claim| claim.session == session);
    match (claim, latest, error) {
        (Some(claim), Some(latest), _) => follow_attempt(station, &ledger, claim, &latest, job)?,
        _ if ledger.get(&session)?.is_none() => return Ok(()),
        (_, None, Some(error)) => {
            ledger.record(&session, job, &[])?;
            drop(ledger);
            return claims::release(
                station,
                job,
                Release { reason: &error.message, only_unstarted: true },
            );
        }
        (claim, ..) => {
            let told = ledger.record(&session, job, &[])?;
            claim.as_ref().map(|claim| notice_closed(station, claim, Some(&told))).transpose()?;
            match (ledger.get(&id)?, claim) {
                (None, Some(claim)) => {
                    claims::void(station, &ledger, &claim, "its bead was deleted")?
                }
                (bead, _) => bead.iter().for_each(|bead| job.set(bead)),
            }
        }
    }
    job.set_key("standing", &Standing::of_session(station, &id, &session)?);
    Ok(())
}

/// Follows a change that was made to a session bead by hand.
pub(super) fn follow_session(station: &Station, changed: &Bead) -> Result<()> {
    let Ok(bead) = changed.meta("work_bead").parse::<BeadId>() else { return Ok(()) };
    if Claim::of(station, &bead)?.is_none_or(|claim| claim.session.as_str() != changed.text("id")) {
        return Ok(());
    }
    let session = changed.id()?;
    let mut job = crate::jobs::of_session(
        station,
        &bead,
        &session,
        Attempt::latest(station, &session)?.as_ref(),
    )?;
    sync_session(station, &mut job)
}

/// Why the session is closed, if it is. One that someone else closed is noted as found.
fn notice_closed(station: &Station, claim: &Claim, bead: Option<&Bead>) -> Result<Option<String>> {
    if bead.is_some_and(|bead| !bead.is_closed() && bead.meta("state") != "closed") {
        return Ok(Roster(station).closure(&claim.session)?.map(|closure| closure.reason));
    }
    let reason = bead.map_or("it was deleted", |bead| bead.text("close_reason"));
    let reason = if reason.is_empty() { "no reason was given" } else { reason };
    let closed_at = bead.and_then(|bead| bead.text("closed_at").parse().ok());
    let at = closed_at.unwrap_or(Timestamp::MAX).min(Timestamp::now());
    let closure = Closure { bead: claim.bead.clone(), at, reason: reason.into(), is_found: true };
    Roster(station).close(&claim.session, &closure).map(|()| Some(closure.reason))
}

fn follow_attempt(
    station: &Station,
    ledger: &Ledger,
    before: Claim,
    latest: &Attempt,
    job: &mut Job,
) -> Result<()> {
    let (id, session) = (&before.bead, &before.session);
    let session_bead = ledger.get(session)?;
    let closed = notice_closed(station, &before, session_bead.as_ref())?;
    let work = match ledger.get(id)? {
        None => return claims::void(station, ledger, &before, "its bead was deleted"),
        // Until its job has been seen to end, a bead that is closed or opened was its agent's doing.
        Some(_) if !before.is_settled() && closed.is_none() => ledger.hold_open(id, session)?,
        Some(work) if work.is_closed() => {
            job.set(&claims::close_held(
                station,
                ledger,
                id,
                Some(&before),
                "its bead was closed",
            )?);
            return Ok(());
        }
        Some(work) => work,
    };
    job.set(&work);
    if before.is_settled() && ledger.session_of(&work)?.as_ref() != Some(session) {
        return claims::void(station, ledger, &before, "its bead is no longer this station's");
    }

    // The files tell how the attempt stands now. A job from an earlier one has nothing to add.
    let named = job.get::<Session>()?.and_then(|session| session.attempt_id);
    let mut current = match named {
        Some(named) if named != latest.id() => crate::job_for(station, id, Detail::Noted)?,
        _ => job.clone(),
    };
    let ends = ends(station, session)?;
    crate::with_attempt(&mut current, latest)?;
    let state = session_bead.as_ref().map_or("", |bead| bead.meta("state"));
    let facts = Facts {
        ends,
        land: current.get::<Land>()?.map(|land| land.outcome),
        is_released: state == "spawning",
        is_quarantined: state == "quarantined",
        closed,
        now: Timestamp::now(),
    };
    let rules = &station.settings.recovery;
    let after = decide(&Claim { error: current.error(), ..before.clone() }, &facts, rules);
    if after.course != before.course {
        record(station, &after, latest)?;
    }
    if after.forgiven != before.forgiven {
        latest.lift_halt()?;
    }
    if session_bead.is_some() {
        ledger.record(session, &current, &metadata(station, &after, &facts, latest)?)?;
        facts.closed.as_ref().map(|reason| ledger.void(session, reason)).transpose()?;
    }
    if after != before { after.save(station) } else { Ok(()) }
}

fn ends(station: &Station, session: &BeadId) -> Result<Vec<End>> {
    let (boot, mut ends) = (Moment::now()?.boot, Vec::new());
    for attempt in Attempt::all(station, session)? {
        if attempt.liveness()? == Liveness::Ended {
            ends.push(End {
                epoch: attempt.epoch(),
                exit: attempt.conclude()?,
                is_halted: attempt.halted()?.is_some(),
                is_of_earlier_boot: attempt.began().boot != boot,
            });
        }
    }
    Ok(ends)
}

/// A restart or a quarantine takes effect only once its record is on the disk.
fn record(station: &Station, claim: &Claim, attempt: &Attempt) -> Result<()> {
    let (decision, reason) = match &claim.course {
        Course::UnderWay => return Ok(()),
        Course::Restart { reason, .. } => ("restart", &**reason),
        Course::Review => ("park", "the agent exited cleanly, and its work has landed"),
        Course::Hold { cause: Hold::Quarantine, reason, .. } => ("quarantine", &**reason),
        Course::Hold { reason, .. } => ("hold", &**reason),
    };
    let mut payload = json!(claim.course);
    (payload["decision"], payload["reason"]) = (decision.into(), reason.into());
    if decision == "quarantine" {
        payload["cycle"] = claim.quarantines.into();
        payload["output_head"] = attempt.exit()?.and_then(|exit| exit.output_head).into();
    }
    let cause = payload["cause"].as_str().unwrap_or("");
    let subject = format!("{}:{decision}:{cause}:{}", attempt.id(), claim.forgiven);
    let mut entries = attempt.history()?;
    entries.push(Entry::new(Kind::Decided, subject, &attempt.about(), payload.clone()));
    let trajectory = Trajectory::of(station);
    if claim.course.held_for().is_some() {
        let place = claim.place(station)?;
        let about = About { attempt: None, ..attempt.about() };
        entries.extend(crate::worktrees::held(&trajectory, &place, &about, reason));
    }
    if ["restart", "quarantine"].contains(&decision) {
        return trajectory.decide(&entries).map(drop);
    }
    trajectory.tell(entries);
    Ok(())
}

/// What the session bead says of the decision.
fn metadata(
    station: &Station,
    claim: &Claim,
    facts: &Facts,
    latest: &Attempt,
) -> Result<Vec<(&'static str, String)>> {
    let crashes = crashes(claim, facts, &station.settings.recovery);
    let end = facts.ends.last().filter(|end| end.epoch == claim.epoch);
    let is_quarantined = claim.course.held_for() == Some(Hold::Quarantine);
    let state = match end {
        None if latest.halted()?.is_some() => "draining",
        None => "active",
        Some(_) if is_quarantined => "quarantined",
        Some(_) => "asleep",
    };
    let (reason, until) = match &claim.course {
        Course::Hold { reason, until, .. } => (reason.clone(), *until),
        Course::Restart { reason, .. } => (reason.clone(), None),
        Course::UnderWay | Course::Review => (String::new(), None),
    };
    let head = end.filter(|_| is_quarantined).and_then(|end| end.exit.output_head.as_deref());
    let is_restarting = matches!(claim.course, Course::Restart { .. });
    Ok(vec![
        ("state", state.into()),
        ("state_reason", reason),
        ("restart_requested", if is_restarting { "true".into() } else { String::new() }),
        ("crash_count", crashes.len().to_string()),
        ("crash_reason", crashes.first().map_or("", |end| end.reason()).into()),
        (
            "quarantine_cycle",
            if claim.quarantines > 0 { claim.quarantines.to_string() } else { String::new() },
        ),
        ("quarantined_until", until.map(|until| format!("{until:.0}")).unwrap_or_default()),
        ("output_head", grid_core::text::inert(head.unwrap_or(""))),
    ])
}
