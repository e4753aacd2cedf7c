//! `grid-beadw session`: taking in what people did in the ledger, deciding, and publishing that.

use anyhow::{Result, bail};
use grid_ledger::{CloseCause, Ledger};
use grid_lifecycle::{
    Action, BeadEvent, BeadRecord, BeadState, Claim, Claimant, Decisions, HoldCause, RetryWish,
    Stage, Standing, Step, apply, current_error, decide, quarantine_by_hand, retry_by_hand,
};
use grid_model::report::{JobError, Pr, Session, SessionBeadState, Worktree};
use grid_model::{Bead, BeadId, Code, Job};
use grid_records::Observed;
use grid_runtime::{Attempt, Liveness, Roster};
use grid_station::{Pipeline, Station};
use jiff::Timestamp;

use super::claims::{Release, give_up, release};
use super::closure::note_if_found_closed;
use super::decision::log_decision;
use super::gates::{GateClosing, GateDecision};
use super::locked::LockedRecord;
use super::publish::Publication;
use super::withdrawal::end_if_withdrawn;
use crate::outcome::{run_step, store_failure};
use crate::spawn::take_in_exit;

/// Decides what follows from the steps so far, tells the ledger, and adds `standing` and `next`.
/// A job that failed before any attempt is released.
pub fn update_session(station: &Station, job: &mut Job) -> Result<()> {
    run_step(station, Step::Session, job, |job, record| update(station, job, record, None))?;
    add_next(station, job)
}

/// `retry` is the wish of a person who says to try again.
fn update(
    station: &Station,
    job: &mut Job,
    record: &BeadRecord,
    retry: Option<RetryWish>,
) -> Result<()> {
    let Some(session) = session_in_ledger(station, job, record)? else { return Ok(()) };
    let latest = Attempt::latest(station, &session)?;
    store_scripts_error(station, job, record, &session, latest.as_ref())?;
    let mut locked = LockedRecord::lock_with(station, &record.id, &session)?;
    find_lost_claim(&mut locked, &session)?;
    if let Some(latest) = &latest {
        let names_attempt = job.get::<Session>()?.is_some_and(|it| it.attempt_id.is_some());
        if !names_attempt && job.error().is_none() {
            grid_records::set_attempt(job, latest)?;
        }
        if let Some(claim) = locked.record.claim_of(&session) {
            return update_after_attempt(&locked, claim, latest, job, retry);
        }
    }
    if locked.ledger.get(&session)?.is_none() {
        return Ok(());
    }
    if latest.is_none()
        && let Some(error) = failure_before_attempt(station, job, &session)?
    {
        job.set_session(Session::named(session.clone()));
        let mut failed = job.clone();
        failed.set(&error);
        locked.ledger.record(&session, &failed, &[])?;
        drop(locked);
        return release(station, job, Release { reason: &error.message, only_unstarted: true });
    }
    update_without_decision(&locked, &session, job)
}

/// The job's session, unless it has none or the ledger cannot have a bead for it.
fn session_in_ledger(station: &Station, job: &Job, record: &BeadRecord) -> Result<Option<BeadId>> {
    if record.claim.is_none() && station.settings.owner(&job.bead()?).is_none() {
        return Ok(None);
    }
    if let Some(named) = job.get::<Session>()? {
        return Ok(Some(named.id));
    }
    // A job that failed before it had a session says nothing about the claim of whoever beat it.
    if job.error().is_some() {
        return Ok(None);
    }
    if record.session.is_some() || record.claim_end.is_some() {
        return Ok(record.session.clone());
    }
    // The record may have been lost.
    let mut open = Roster(station).open()?.into_iter();
    Ok(open.find(|(_, bead)| *bead == record.id).map(|(session, _)| session))
}

/// Stores the job's error if no step has, which means that a script added it.
fn store_scripts_error(
    station: &Station,
    job: &Job,
    record: &BeadRecord,
    session: &BeadId,
    latest: Option<&Attempt>,
) -> Result<()> {
    let Some(error) = job.error() else { return Ok(()) };
    let named = job.get::<Session>()?.and_then(|session| session.attempt_id);
    let is_of_earlier_attempt = named.is_some() && named != latest.map(Attempt::id);
    let is_stored = record.failures.values().any(|failure| failure.error == error);
    if is_stored || is_of_earlier_attempt || record.claim_of(session).is_none() {
        return Ok(());
    }
    // While the agent runs, nothing has failed for good.
    if let Some(latest) = latest
        && latest.liveness()? != Liveness::Ended
    {
        return Ok(());
    }
    store_failure(station, record, Step::Script, error)
}

/// The ledger is the authority on a claim that the record has lost.
fn find_lost_claim(locked: &mut LockedRecord, session: &BeadId) -> Result<()> {
    if locked.record.claim.is_none()
        && let Some(work) = locked.ledger.get(locked.id())?
        && !work.is_closed()
        && locked.is_held_for(&work, session)?
    {
        let by = Claimant::Script { pipeline: None };
        let claim = Box::new(Claim::new(session.clone(), by, Timestamp::now()));
        let events = [BeadEvent::ClaimFound(claim), BeadEvent::BeadRead(work)];
        grid_records::update(locked.station, locked.id(), &events)?;
        locked.record = grid_records::read(locked.station, locked.id())?;
    }
    Ok(())
}

/// Why a session that has no attempt will get none, if it will not.
fn failure_before_attempt(
    station: &Station,
    job: &Job,
    session: &BeadId,
) -> Result<Option<JobError>> {
    if job.error().is_some() {
        return Ok(job.error());
    }
    let observed = observe_for_caller(station, &job.id()?, session)?;
    if observed.next(station).action != Action::Publish {
        return Ok(None);
    }
    Ok(current_error(&observed.record, &observed.facts).cloned())
}

/// For a session that has no attempt yet, or no claim any more.
fn update_without_decision(locked: &LockedRecord, session: &BeadId, job: &mut Job) -> Result<()> {
    let session_bead = locked.ledger.record(session, job, &[])?;
    let claim = locked.record.claim_of(session);
    if let Some(claim) = claim {
        note_if_found_closed(locked.station, locked.id(), session, Some(&session_bead))?;
        if end_if_withdrawn(locked, claim, job)? {
            return Ok(());
        }
    }
    match locked.ledger.get(locked.id())? {
        Some(work) if claim.is_some() => show_bead(locked, work, job)?,
        Some(work) => job.set(&work),
        None => {}
    }
    Ok(())
}

/// Stores the bead as the ledger has it, and gives it to the job with what a script had changed.
fn show_bead(locked: &LockedRecord, work: Bead, job: &mut Job) -> Result<()> {
    let record = grid_records::update(locked.station, locked.id(), &[BeadEvent::BeadRead(work)])?;
    job.set(&record.bead_for_agent());
    Ok(())
}

fn update_after_attempt(
    locked: &LockedRecord,
    claim: &Claim,
    latest: &Attempt,
    job: &mut Job,
    retry: Option<RetryWish>,
) -> Result<()> {
    let station = locked.station;
    let session_bead = locked.ledger.get(&claim.session)?;
    note_if_found_closed(station, locked.id(), &claim.session, session_bead.as_ref())?;
    if latest.liveness()? == Liveness::Ended {
        take_in_exit(station, latest, &latest.conclude()?)?;
    }
    let mut observed = grid_records::observe_session(station, locked.id(), &claim.session)?;
    let Some(work) = import_work_bead(locked, claim, job)? else { return Ok(()) };
    let Some(before) = observed.record.claim.clone() else { return Ok(()) };

    let edit = PersonsEdit::of(&before, session_bead.as_ref(), retry, &observed);
    let mut events = vec![BeadEvent::BeadRead(work)];
    events.extend(decision_events(station, &before, edit, &mut observed));
    observed.record = apply(observed.record, events[0].clone());
    job.set(&observed.record.bead_for_agent());
    let Some(after) = &observed.record.claim else { return Ok(()) };
    if after.state() != before.state() {
        log_decision(station, &observed.place, latest, &before.decisions, &after.decisions)?;
    }
    if *after.state() == BeadState::Merged {
        job.set(&locked.close(&reason_of_merge(&observed.record), CloseCause::Merged)?);
        return Ok(());
    }

    if *after.state() == BeadState::InReview && *before.state() != BeadState::InReview {
        // Whoever stopped the agent has landed its work since, and its rounds are to run.
        latest.lift_halt()?;
    }
    let gate_closing = if observed.facts.session_closed.is_some() {
        GateClosing::SessionTerminal
    } else if let Some(PersonsEdit::Retry(wish)) = edit {
        latest.lift_halt()?;
        GateClosing::Decided(GateDecision::Retry(wish))
    } else if after.state().hold_cause().is_some() {
        GateClosing::Unclassified
    } else {
        GateClosing::Superseded
    };
    let session_bead = session_bead.as_ref();
    Publication { before: &before, after, observed: &observed, session_bead, gate_closing, events }
        .publish(locked, job)
}

fn reason_of_merge(record: &BeadRecord) -> String {
    let warning = record.stack.merge_warning().map(|it| format!(", but {it}")).unwrap_or_default();
    match record.pr.as_ref().and_then(Pr::name) {
        Some(name) => format!("merged in {name}{warning}"),
        None => format!("merged{warning}"),
    }
}

/// The work bead, unless a person has withdrawn it. In that case the claim ends.
fn import_work_bead(locked: &LockedRecord, claim: &Claim, job: &mut Job) -> Result<Option<Bead>> {
    if end_if_withdrawn(locked, claim, job)? {
        return Ok(None);
    }
    let work = locked.ledger.require(locked.id())?;
    if claim.is_settled() && !work.is_closed() {
        return Ok(Some(work));
    }
    locked.ledger.hold_open(locked.id(), &claim.session).map(Some)
}

/// What a person has said about a bead, at its gate or by changing the state of its session bead.
#[derive(Clone, Copy)]
enum PersonsEdit<'a> {
    Retry(RetryWish<'a>),
    Quarantine,
}

impl<'a> PersonsEdit<'a> {
    fn of(
        claim: &Claim,
        session_bead: Option<&Bead>,
        retry: Option<RetryWish<'a>>,
        observed: &Observed,
    ) -> Option<Self> {
        if observed.facts.session_closed.is_some() {
            return None;
        }
        let published = claim.published.as_ref().map(|view| view.state);
        let is_own_quarantine = published == Some(SessionBeadState::Quarantined)
            || claim.state().hold_cause() == Some(HoldCause::Quarantine);
        match (retry, session_bead?.meta("state")) {
            (Some(wish), _) => Some(Self::Retry(wish)),
            (None, "spawning") if claim.state().hold_cause().is_some() => {
                Some(Self::Retry(RetryWish::default()))
            }
            (None, "quarantined") if !is_own_quarantine => Some(Self::Quarantine),
            (None, _) => None,
        }
    }
}

/// Decides, and applies the decision to `observed`. Gives the events that store it.
fn decision_events(
    station: &Station,
    claim: &Claim,
    edit: Option<PersonsEdit>,
    observed: &mut Observed,
) -> Vec<BeadEvent> {
    let now = Timestamp::now();
    let session = claim.session.clone();
    let decide_now = |observed: &Observed| -> Decisions {
        let claim = observed.record.claim.as_ref().unwrap_or(claim);
        decide(&observed.record, claim, &observed.facts, &station.settings, now)
    };
    let mut events = Vec::new();
    let mut decisions = decide_now(observed);
    match edit {
        Some(PersonsEdit::Retry(wish)) => {
            let retried = retry_by_hand(
                &decisions,
                &observed.record,
                &observed.facts,
                &station.settings,
                wish,
                now,
            );
            let event = BeadEvent::Retried { session: session.clone(), decisions: retried };
            observed.record = apply(observed.record.clone(), event.clone());
            events.push(event);
            if let Some(latest) = observed.facts.attempts.last_mut() {
                latest.is_stopped = false;
            }
            decisions = decide_now(observed);
        }
        Some(PersonsEdit::Quarantine) => decisions = quarantine_by_hand(&decisions),
        None => {}
    }
    let event = BeadEvent::Decided { session, decisions };
    observed.record = apply(observed.record.clone(), event.clone());
    events.push(event);
    events
}

/// Observes a bead for a script that asks about it. That script's own pipeline holds nothing up.
fn observe_for_caller(station: &Station, bead: &BeadId, session: &BeadId) -> Result<Observed> {
    let mut observed = grid_records::observe_session(station, bead, session)?;
    if observed.pipeline() == Pipeline::current(station) {
        observed.facts.is_script_running = false;
    }
    Ok(observed)
}

fn add_next(station: &Station, job: &mut Job) -> Result<()> {
    let id = job.id()?;
    let Some(session) = session_in_ledger(station, job, &grid_records::read(station, &id)?)? else {
        return Ok(());
    };
    let observed = observe_for_caller(station, &id, &session)?;
    let next = observed.next(station);
    job.set_key("standing", &observed.standing(&next));
    job.set_key("next", &next.command_for(&id));
    Ok(())
}

/// Takes a person's decision. The job may stand for a gate, a session or a work bead.
pub fn decide_at_gate(station: &Station, job: &mut Job, decision: GateDecision) -> Result<()> {
    let mut observed = bead_that_waits(station, job)?;
    if matches!(decision, GateDecision::Retry(_)) && observed.is_worktree_busy()? {
        // A start that is under way has made its prompt, and would lose the note.
        drop(observed.place.begin_step(station)?);
        observed = bead_that_waits(station, job)?;
    }
    *job = observed.job()?;
    let wish = match decision {
        GateDecision::GiveUp(note) => return give_up(station, job, note),
        GateDecision::Retry(wish) => wish,
    };
    if wish.is_afresh {
        crate::branch::begin_afresh(station, &observed.record)?;
        job.remove::<Worktree>();
    }
    update(station, job, &observed.record, Some(wish))?;
    add_next(station, job)?;
    if let Some(Standing { stage: Stage::Held, reason, next, .. }) = job.key("standing") {
        let hint = format!("run `{}`", next.unwrap_or_default());
        bail!(Code::SessionEnded.error(reason.unwrap_or_default()).hint(hint));
    }
    Ok(())
}

/// The bead that the job stands for. Refuses unless it waits for a person, at that very gate if the
/// job names one.
fn bead_that_waits(station: &Station, job: &Job) -> Result<Observed> {
    let mut bead = job.id()?;
    let mut gate = job.key::<Bead>("gate").and_then(|gate| gate.id().ok());
    if grid_records::read(station, &bead)?.claim.is_none() {
        let named = Ledger::of(station).require(&bead)?;
        if named.issue_type() == "gate" {
            gate = Some(bead.clone());
        }
        bead = named.meta("work_bead").parse().unwrap_or(bead);
    }
    let observed = grid_records::observe(station, &bead)?;
    if let Some(claim) = &observed.record.claim {
        let now = Timestamp::now();
        let decided = decide(&observed.record, claim, &observed.facts, &station.settings, now);
        let is_its_gate = gate.is_none() || gate.as_ref() == claim.gate.as_ref().map(|it| &it.id);
        if decided.state.takes_a_persons_decision() && is_its_gate {
            return Ok(observed);
        }
    }
    let message = match gate {
        Some(gate) => format!("the gate {gate} is no longer what {bead} waits at"),
        None => format!("{bead} waits for no decision"),
    };
    bail!(Code::NotHeld.error(message).hint("`grid-status` shows what waits"))
}
