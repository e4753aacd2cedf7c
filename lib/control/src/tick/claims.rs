//! What is owed to claims: following the ledger, ending closed sessions, and running out leases.

use std::collections::HashMap;

use anyhow::Result;
use grid_ledger::Ledger;
use grid_model::report::{Land, LandOutcome};
use grid_model::{Bead, BeadId, Problem, time};
use grid_runtime::{Attempt, Halt, Liveness, Roster};
use grid_station::Station;
use jiff::Timestamp;

use super::Pass;
use crate::life::{Claim, Claimant, finish_with};
use crate::{dispatch, steps};

fn readable(station: &Station) -> Result<(Vec<Claim>, Result<()>)> {
    let (mut claims, mut failure) = (Vec::new(), Ok(()));
    for (_, claim) in Claim::all(station)? {
        failure = failure.and(claim.map(|claim| claims.push(claim)));
    }
    Ok((claims, failure))
}

/// Only `grid-beadw` writes the ledger.
fn write(station: &Station, command: &str, bead: &BeadId, session: &BeadId) -> Result<()> {
    let job = crate::jobs::of_session(
        station,
        bead,
        session,
        Attempt::latest(station, session)?.as_ref(),
    )?;
    match steps::run(station, command, job).error() {
        // Someone else has got on with it meanwhile.
        Some(error) if error.severity() == grid_model::Severity::Refusal => Ok(()),
        Some(error) => {
            Err(Problem { message: format!("{bead}: {}", error.message), ..error.into() }.into())
        }
        None => Ok(()),
    }
}

/// Gives each closed session its terminal, and ends its agent.
pub(super) fn heal(pass: &mut Pass) -> Result<()> {
    let followed = if pass.asks_ledger { follow_ledger(pass) } else { Ok(()) };
    let healed = pass.each(Roster(pass.station).open()?, |pass, (session, bead)| {
        let station = pass.station;
        let Some(closure) = Roster(station).closure(&session)? else { return Ok(false) };
        let mut latest = Attempt::latest(station, &session)?;
        let is_alive = latest
            .as_ref()
            .map(Attempt::liveness)
            .transpose()?
            .is_some_and(|now| now != Liveness::Ended);
        // Until the grace is over, a real terminal may still come.
        let may_come = is_alive || latest.is_none() && closure.is_found;
        if may_come
            && time::since(closure.at, Timestamp::now()) < station.settings.recovery.heal_grace.0
        {
            return Ok(false);
        }
        if let Some(attempt) = latest.take_if(|_| is_alive) {
            let basis =
                format!("the session's bead was closed at {:.0}: {}", closure.at, closure.reason);
            attempt.stop(station, &Halt::SessionClosed { basis })?;
            pass.tick.news.push(format!("{bead}: ended the agent of a session that was closed"));
        }
        finish_with(station, &bead, &session, Some(&closure))
    });
    followed.and(healed)
}

/// Reads all claimed beads and their sessions in one call, and follows what others have changed.
fn follow_ledger(pass: &mut Pass) -> Result<()> {
    let (station, ledger) = (pass.station, Ledger::of(pass.station));
    let (claims, failure) = readable(station)?;
    // An open session with no claim may be one whose claim's note has been lost.
    let mut unclaimed = Roster(station).open()?;
    unclaimed.retain(|(session, bead)| {
        let is_unclaimed = Claim::of(station, bead).is_ok_and(|claim| claim.is_none());
        is_unclaimed
            && station.existing_id().is_ok_and(|id| id.is_some())
            && station.settings.owner(&Bead::named(session.as_str())).is_some()
    });
    let ids = claims
        .iter()
        .flat_map(|claim| [&claim.bead, &claim.session])
        .chain(unclaimed.iter().map(|(_, bead)| bead));
    let beads = ledger.get_all(&ids.map(BeadId::as_str).collect::<Vec<_>>())?;
    let beads: HashMap<_, _> = beads.iter().map(|bead| (bead.text("id"), bead)).collect();
    let gates =
        if claims.iter().any(|claim| claim.gate.is_some()) { ledger.gates()? } else { Vec::new() };
    let mut behind = Vec::new();
    for claim in &claims {
        let [work, session] =
            [&claim.bead, &claim.session].map(|id| beads.get(id.as_str()).copied());
        let has_duplicate =
            gates.iter().filter(|gate| gate.meta("session") == claim.session.as_str()).count() > 1;
        behind.extend(
            (has_duplicate || is_behind(station, claim, work, session)?)
                .then_some((&claim.bead, &claim.session)),
        );
    }
    for (session, bead) in &unclaimed {
        let work = beads.get(bead.as_str()).filter(|work| !work.is_closed());
        let held = work.map(|work| ledger.session_of(work)).transpose()?.flatten();
        behind.extend((held.as_ref() == Some(session)).then_some((bead, session)));
    }
    // The ledger is read only once in a tick, so all of these are done now.
    let mut result = failure;
    for some in behind.chunks(pass.station.settings.recovery.rows.0 as usize) {
        let before = std::mem::take(&mut pass.changed);
        result = result.and(pass.each(some, |pass, (bead, session)| {
            write(pass.station, "grid-beadw session", bead, session).map(|()| true)
        }));
        pass.changed += before;
    }
    result
}

fn is_behind(
    station: &Station,
    claim: &Claim,
    work: Option<&Bead>,
    session: Option<&Bead>,
) -> Result<bool> {
    let is_closed = session
        .map_or(claim.has_attempt(), |bead| bead.is_closed() || bead.meta("state") == "closed");
    if is_closed && Roster(station).closure(&claim.session)?.is_none() {
        return Ok(true);
    }
    let told = |key| session.map_or("", |bead| bead.meta(key));
    if claim.is_settled() || is_closed && claim.has_attempt() {
        let ledger = Ledger::of(station);
        let is_ours = |work: &Bead| {
            ledger.session_of(work).is_ok_and(|held| held.as_ref() == Some(&claim.session))
        };
        let is_held = claim.course.held_for().is_some();
        let landed = station
            .recall_part::<Land>(&claim.bead)?
            .filter(|land| land.outcome == LandOutcome::Landed);
        let is_mended = is_held
            && (told("state") == "spawning"
                || landed.is_some_and(|land| land.head != claim.landed));
        return Ok(is_mended
            || claim.is_gate_pending
            || work.is_none_or(|work| work.is_closed() || !is_ours(work)));
    }
    // A script that was killed has left the session bead as it was.
    let Some(attempt) = Attempt::latest(station, &claim.session)? else { return Ok(false) };
    let is_over = attempt.liveness()? == Liveness::Ended;
    let is_told = told("attempt_id") == attempt.id().to_string()
        && told("exit_outcome").is_empty() != is_over;
    Ok(!is_told && !claim.is_in_pipeline(station)? && !dispatch::is_running(station)?)
}

/// Releases the claims that never got an attempt, once their lease is over.
pub(super) fn release(pass: &mut Pass) -> Result<()> {
    let (claims, failure) = readable(pass.station)?;
    let released =
        pass.each(claims.iter().filter(|claim| !claim.has_attempt()), |pass, claim| {
            let station = pass.station;
            if time::since(claim.claimed_at, Timestamp::now()) < station.settings.dispatch.lease.0
                || claim.by == Claimant::Dispatcher && dispatch::is_running(station)?
                || claim.is_in_pipeline(station)?
                || claim.is_attended(station)?
            {
                return Ok(false);
            }
            write(station, steps::GIVE_BACK, &claim.bead, &claim.session)?;
            let is_gone =
                Claim::of(station, &claim.bead)?.is_none_or(|now| now.session != claim.session);
            pass.tick.news.extend(is_gone.then(|| {
                format!("{}: released a claim for which no agent was started", claim.bead)
            }));
            Ok(is_gone)
        });
    failure.and(released)
}
