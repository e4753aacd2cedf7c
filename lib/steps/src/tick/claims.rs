//! What is owed to claims: following the ledger, ending closed sessions, and releasing the abandoned.

use std::collections::HashMap;

use anyhow::Result;
use grid_ledger::Ledger;
use grid_lifecycle::{Action, BeadEvent, BeadRecord, Claim, SessionView, session_view};
use grid_model::{Bead, BeadId, Problem, Severity, time};
use grid_runtime::{Attempt, Halt, Liveness, Roster};
use grid_station::Station;
use jiff::Timestamp;

use super::pass::Pass;
use crate::beads::closure::{finish_session, is_session_closed};
use crate::beads::withdrawal::{intervention, withdrawal_reason};
use crate::tools::run_tool;

/// The active records that can be read, and why the first of the others cannot.
struct Records {
    readable: Vec<BeadRecord>,
    rest: Result<()>,
}

impl Records {
    fn read(station: &Station) -> Result<Self> {
        let mut records = Self { readable: Vec::new(), rest: Ok(()) };
        for active in grid_records::active(station)? {
            match active.record {
                Ok(record) => records.readable.push(record),
                Err(error) => records.rest = records.rest.and(Err(error)),
            }
        }
        Ok(records)
    }
}

/// Has `grid-beadw` do the action, since only that tool writes the ledger.
fn run_action(station: &Station, action: &Action, bead: &BeadId, session: &BeadId) -> Result<()> {
    let job = grid_records::observe_session(station, bead, session)?.job()?;
    match run_tool(station, &action.command().unwrap_or_default(), job).job.error() {
        // A refusal means that someone else has got on with it meanwhile.
        Some(error) if error.severity() != Severity::Refusal => {
            Err(Problem { message: format!("{bead}: {}", error.message), ..error.into() }.into())
        }
        _ => Ok(()),
    }
}

/// Takes in what people did in the ledger. Then ends the agent and the trajectory of each closed session.
pub(super) fn follow_closures(pass: &mut Pass) -> Result<()> {
    let followed = if pass.asks_ledger { follow_ledger(pass) } else { Ok(()) };
    let ended = pass.each(Roster(pass.station).open()?, |pass, (session, bead)| {
        end_if_closed(pass, &bead, &session)
    });
    followed.and(ended)
}

fn end_if_closed(pass: &mut Pass, bead: &BeadId, session: &BeadId) -> Result<bool> {
    let station = pass.station;
    let Some(closure) = Roster(station).closure(session)? else { return Ok(false) };
    // Until the grace is over, an attempt may still end, or begin, by itself.
    let is_in_grace =
        time::since(closure.at, Timestamp::now()) < station.settings.recovery.heal_grace.0;
    match Attempt::latest(station, session)? {
        Some(attempt) if attempt.liveness()? != Liveness::Ended => {
            if is_in_grace && withdrawal_reason(&grid_records::read(station, bead)?).is_none() {
                return Ok(false);
            }
            let basis =
                format!("the session's bead was closed at {:.0}: {}", closure.at, closure.reason);
            attempt.stop(station, &Halt::SessionClosed { basis })?;
            pass.tick.news.push(format!("{bead}: ended the agent of a session that was closed"));
        }
        None if closure.is_found && is_in_grace => return Ok(false),
        _ => {}
    }
    finish_session(station, bead, session, Some(&closure))
}

/// What the ledger has of the station's open work, read in one call.
struct LedgerSnapshot<'a> {
    ledger: Ledger<'a>,
    beads: HashMap<String, Bead>,
    gates: Vec<Bead>,
}

impl<'a> LedgerSnapshot<'a> {
    fn read(station: &'a Station, records: &[BeadRecord], others: &[&BeadId]) -> Result<Self> {
        let claims: Vec<_> = records.iter().filter_map(|record| record.claim.as_ref()).collect();
        let mut ids: Vec<_> = records.iter().map(|record| record.id.as_str()).collect();
        ids.extend(claims.iter().map(|claim| claim.session.as_str()));
        ids.extend(others.iter().map(|id| id.as_str()));
        let mut snapshot =
            Self { ledger: Ledger::of(station), beads: HashMap::new(), gates: Vec::new() };
        for bead in snapshot.ledger.get_all(&ids)? {
            snapshot.beads.insert(bead.text("id").into(), bead);
        }
        if claims.iter().any(|claim| claim.gate.is_some()) {
            snapshot.gates = snapshot.ledger.gates()?;
        }
        Ok(snapshot)
    }

    fn open_bead(&self, id: &BeadId) -> Option<&Bead> {
        self.beads.get(id.as_str()).filter(|bead| !bead.is_closed())
    }

    fn is_held_for(&self, bead: &BeadId, session: &BeadId) -> Result<bool> {
        let Some(work) = self.open_bead(bead) else { return Ok(false) };
        Ok(self.ledger.session_of(work)?.as_ref() == Some(session))
    }

    /// Whether someone has changed the claim's beads in a way that the record has yet to take in.
    fn has_edits(&self, station: &Station, record: &BeadRecord, claim: &Claim) -> Result<bool> {
        let bead = &record.id;
        if record.stack.is_stacked()
            && claim.has_attempt()
            && self
                .open_bead(bead)
                .is_some_and(|it| !it.prerequisites().eq(record.bead.prerequisites()))
        {
            return Ok(true);
        }
        let session_bead = self.beads.get(claim.session.as_str());
        let is_closed = session_bead.map_or(claim.has_attempt(), is_session_closed);
        if is_closed && Roster(station).closure(&claim.session)?.is_none() {
            return Ok(true);
        }
        let gates = self.gates.iter().filter(|gate| gate.meta("session") == claim.session.as_str());
        let is_woken = claim.state().hold_cause().is_some()
            && session_bead.is_some_and(|session| session.meta("state") == "spawning");
        if is_woken || gates.count() > 1 {
            return Ok(true);
        }
        Ok(intervention(&self.ledger, claim, self.beads.get(bead.as_str()))?.is_some())
    }
}

/// Runs `grid-beadw session` for each claim on which the record and the ledger differ.
fn follow_ledger(pass: &mut Pass) -> Result<()> {
    let station = pass.station;
    let records = Records::read(station)?;
    let unclaimed = unclaimed_sessions(station)?;
    let unclaimed_beads: Vec<_> = unclaimed.iter().map(|(_, bead)| bead).collect();
    let snapshot = LedgerSnapshot::read(station, &records.readable, &unclaimed_beads)?;
    let has_dispatcher = grid_records::dispatcher::running(station)?.is_some();

    let mut behind = Vec::new();
    for record in &records.readable {
        let Some(claim) = &record.claim else {
            // A bead that could not be begun, and is closed or gone now, needs nobody's attention.
            if snapshot.open_bead(&record.id).is_none() {
                grid_records::update(station, &record.id, &[BeadEvent::TriesGranted])?;
            }
            continue;
        };
        if snapshot.has_edits(station, record, claim)?
            || (!has_dispatcher && is_session_step_due(station, record))
        {
            behind.push((&record.id, &claim.session));
        }
    }
    for (session, bead) in &unclaimed {
        if snapshot.is_held_for(bead, session)? {
            behind.push((bead, session));
        }
    }
    // The ledger is read only once in a tick, so all of these are done now.
    let followed = pass.each_until(u32::MAX, behind, |_, (bead, session)| {
        run_action(station, &Action::Publish, bead, session)?;
        Ok(true)
    });
    records.rest.and(followed)
}

/// The open sessions without a claim, each with its bead. The record may have lost that claim.
fn unclaimed_sessions(station: &Station) -> Result<Vec<(BeadId, BeadId)>> {
    let has_ever_claimed = station.existing_id().is_ok_and(|id| id.is_some());
    let mut sessions = Roster(station).open()?;
    sessions.retain(|(session, bead)| {
        has_ever_claimed
            && station.settings.owner(&Bead::named(session.as_str())).is_some()
            && grid_records::read(station, bead).is_ok_and(|record| record.claim.is_none())
    });
    Ok(sessions)
}

/// Whether a script that was killed, or a person, has left something undecided or unpublished. A
/// tick starts no agent and lands nothing, but it keeps the ledger true.
fn is_session_step_due(station: &Station, record: &BeadRecord) -> bool {
    // Attempts that cannot be read are another obligation's failure.
    let Ok(observed) = grid_records::observe_record(station, record.clone()) else { return false };
    let Some(claim) = &observed.record.claim else { return false };
    let next = observed.next(station);
    match next.action {
        Action::Decide(_) | Action::Publish => next.at.is_none(),
        Action::AwaitAgent { .. }
        | Action::CollectExit
        | Action::Verify
        | Action::Criticize
        | Action::Land
        | Action::Reap => {
            // The steps that are still due come first, unless the session bead lacks the attempt.
            let progress = |view: &SessionView| (view.epoch, view.state);
            let current = session_view(&observed.record, claim, &observed.facts);
            current.as_ref().map(progress) != claim.published.as_ref().map(progress)
        }
        _ => false,
    }
}

/// Releases the claims that got no agent, once `next` says so.
pub(super) fn release_abandoned(pass: &mut Pass) -> Result<()> {
    let station = pass.station;
    let records = Records::read(station)?;
    let has_dispatcher = grid_records::dispatcher::running(station)?.is_some();
    let released = pass.each(records.readable, |pass, record| {
        let bead = record.id.clone();
        let Some(claim) = &record.claim else { return Ok(false) };
        // A dispatcher looks after the claims that dispatchers have made.
        if claim.has_attempt() || (has_dispatcher && !claim.is_by_script()) {
            return Ok(false);
        }
        let session = claim.session.clone();
        let next = grid_records::observe_record(station, record)?.next(station);
        if next.action != Action::Release || next.at.is_some() {
            return Ok(false);
        }
        run_action(station, &next.action, &bead, &session)?;
        if grid_records::read(station, &bead)?.claim_of(&session).is_some() {
            return Ok(false);
        }
        pass.tick.news.push(format!("{bead}: released a claim for which no agent was started"));
        Ok(true)
    });
    records.rest.and(released)
}
