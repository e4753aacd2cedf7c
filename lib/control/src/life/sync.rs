//! `grid-beadw session`: deciding what follows from a job, and telling the ledger.

use anyhow::Result;
use grid_ledger::{CloseCause, Ledger};
use grid_model::report::{JobError, Session};
use grid_model::{Bead, BeadId, Code, Job, text};
use grid_runtime::{Attempt, Closure, Liveness, Roster};
use grid_station::Station;
use grid_sys::clock::Moment;
use jiff::Timestamp;

use super::claims::{self, Release};
use super::crashes::End;
use super::decide::{Facts, decide};
use super::gates::{self, Closing, Decision};
use super::{Claim, Claimant, Course, Standing, telling};
use crate::Detail;

const VERIFY_TAIL_BYTES: usize = 8 << 10;

/// Brings the session bead up to date with the job, and adds `standing`. A job that failed before
/// any attempt is released.
pub fn sync_session(station: &Station, job: &mut Job) -> Result<()> {
    sync(station, job, None)
}

/// `retry` is the note of a person who says to try again.
pub(super) fn sync(station: &Station, job: &mut Job, retry: Option<&str>) -> Result<()> {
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
    let mut claim = Claim::of(station, &id)?;
    // The ledger is the authority on a claim whose note has been lost.
    let is_held = |work: &Bead| {
        !work.is_closed()
            && ledger.session_of(work).is_ok_and(|held| held.as_ref() == Some(&session))
    };
    if claim.is_none() && ledger.get(&id)?.is_some_and(|work| is_held(&work)) {
        Claim::new(id.clone(), session.clone(), Claimant::Script, None).save(station)?;
        claim = Claim::of(station, &id)?;
    }
    let claim = claim.filter(|claim| claim.session == session);
    match (claim, latest, error) {
        (Some(claim), Some(latest), _) => {
            follow_attempt(station, &ledger, claim, &latest, job, retry)?
        }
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
    retry: Option<&str>,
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
                CloseCause::Other,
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
    let mut ends = ends(station, session)?;
    crate::with_attempt(&mut current, latest)?;
    let mut end = ends.last_mut().filter(|end| end.epoch == before.epoch);
    if let Some(end) = &mut end {
        crate::note_exit(station, latest, &end.exit)?;
        end.is_lone = crate::pause::is_lone(station, latest)?;
    }
    // A step that lost a race, or only looked, tells nothing of how the job ended.
    let tells = |error: &JobError| {
        error.tool != "grid-pr"
            && ![Code::AgentRunning, Code::GuardMismatch]
                .iter()
                .any(|code| code.name() == error.code)
    };
    let error = current.error().filter(|error| end.is_some() && tells(error));
    let log = error
        .as_ref()
        .filter(|error| error.code == Code::VerifyFailed.name())
        .map(|_| std::fs::read(station.log_path(id, "verify")));
    let state = session_bead.as_ref().map_or("", |bead| bead.meta("state"));
    let retry = retry
        .or((state == "spawning" && before.course.held_for().is_some()).then_some(""))
        .filter(|_| closed.is_none());
    let facts = Facts {
        ends,
        land: current.get()?,
        verify_tail: text::tail(
            &String::from_utf8_lossy(&log.and_then(Result::ok).unwrap_or_default()),
            VERIFY_TAIL_BYTES,
        )
        .into(),
        pr: current.get()?,
        retry: retry.map(String::from),
        is_quarantined: state == "quarantined",
        closed,
        now: Timestamp::now(),
    };
    let mut after = decide(&Claim { error, ..before.clone() }, &facts, &station.settings);
    if after.course != before.course {
        telling::record(station, &before, &after, latest)?;
    }
    if after.course == Course::Merged {
        let name = facts.pr.and_then(|pr| pr.name());
        let place = name.map(|name| format!(" in {name}")).unwrap_or_default();
        job.set(&claims::close_held(
            station,
            ledger,
            id,
            Some(&before),
            &format!("merged{place}"),
            CloseCause::Merged,
        )?);
        return Ok(());
    }
    if retry.is_some() {
        latest.lift_halt()?;
    }
    let why = match (&facts.closed, retry, &after.course) {
        (Some(_), ..) => Closing::SessionTerminal,
        (_, Some(note), _) => Closing::Adjudicated(Decision::Retry(note)),
        (.., Course::Hold { .. }) => Closing::Unclassified,
        _ => Closing::SupersededRound,
    };
    follow_gate(
        station,
        ledger,
        &before,
        &mut after,
        session_bead.as_ref().filter(|_| facts.closed.is_none()),
        why,
    )?;
    if session_bead.is_some() {
        ledger.record(
            session,
            &current,
            &telling::metadata(station, &after, &facts.ends, latest)?,
        )?;
        facts.closed.as_ref().map(|reason| ledger.void(session, reason)).transpose()?;
    }
    if after != before { after.save(station) } else { Ok(()) }
}

/// Leaves the one gate open that the new course needs, if any. `session` is absent if it is closed.
fn follow_gate(
    station: &Station,
    ledger: &Ledger,
    before: &Claim,
    after: &mut Claim,
    session: Option<&Bead>,
    why: Closing,
) -> Result<()> {
    let session = session.filter(|_| after.course.needs_gate());
    after.is_gate_pending = false;
    after.gate = before.gate.clone().filter(|_| session.is_some() && after.course == before.course);
    if before.gate.is_some() {
        gates::close(station, ledger, before, after.gate.as_ref(), why)?;
    }
    let Some(session) = session.filter(|_| after.gate.is_none() || before.is_gate_pending) else {
        return Ok(());
    };
    let gate =
        after.gate.clone().map_or_else(|| BeadId::generate(session.meta("rig"), "g", 7), Ok)?;
    after.gate = Some(gate.clone());
    Claim { is_gate_pending: true, ..after.clone() }.save(station)?;
    gates::open(station, ledger, after, &gate, session)
}

fn ends(station: &Station, session: &BeadId) -> Result<Vec<End>> {
    let (now, mut ends) = (Moment::now()?, Vec::new());
    for attempt in Attempt::all(station, session)? {
        if attempt.liveness()? == Liveness::Ended {
            let exit = attempt.conclude()?;
            ends.push(End {
                epoch: attempt.epoch(),
                is_lone: false,
                estimate: crate::cost::estimate(attempt.agent(), &exit, &station.settings),
                exit,
                is_halted: attempt.halted()?.is_some(),
                is_of_earlier_boot: attempt.is_of_earlier_boot(&now),
            });
        }
    }
    Ok(ends)
}
