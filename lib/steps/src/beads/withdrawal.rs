//! A person withdraws a claimed bead: they close, block, reassign or delete it in the ledger. Its
//! claim ends, a tick stops its agent, and its work is not pushed.

use anyhow::{Result, bail};
use grid_ledger::{CloseCause, Intervention, Ledger};
use grid_lifecycle::{BeadRecord, BeadState, Claim, EndCause};
use grid_model::report::PrState;
use grid_model::{Bead, BeadId, Code, Job};
use grid_station::Station;

use super::gates::GateClosing;
use super::locked::LockedRecord;

/// What a person has done that ends this claim, if anything. `work` is absent if it was deleted.
pub(crate) fn intervention(
    ledger: &Ledger,
    claim: &Claim,
    work: Option<&Bead>,
) -> Result<Option<Intervention>> {
    // Until then the bead may be as it was before the claim.
    if work.is_some() && !claim.is_confirmed {
        return Ok(None);
    }
    let is_at_rest = !matches!(claim.state(), BeadState::UnderWay | BeadState::Restart { .. });
    match ledger.intervention(work, claim.claimed_at)? {
        // No agent is about to run, and a merge is still to be seen.
        Some(Intervention::SetAside { .. }) if is_at_rest => {}
        None => {}
        found => return Ok(found),
    }
    let Some(work) = work else { return Ok(None) };
    let is_held = ledger.session_of(work)?.as_ref() == Some(&claim.session);
    // While it works, an agent may have assigned the bead to itself.
    let is_given_back = work.text("assignee").is_empty() && claim.has_attempt();
    if !is_held && (claim.is_settled() || is_given_back) {
        return Ok(Some(Intervention::Reassigned));
    }
    Ok(None)
}

/// Ends the claim if a person has withdrawn its bead, and says whether they have. The bead keeps their
/// status and their reason.
pub(super) fn end_if_withdrawn(
    locked: &LockedRecord,
    claim: &Claim,
    job: &mut Job,
) -> Result<bool> {
    let work = locked.ledger.get(locked.id())?;
    let Some(found) = intervention(&locked.ledger, claim, work.as_ref())? else { return Ok(false) };
    let reason = found.describe();
    match found {
        Intervention::Closed { .. } => {
            // The close of a merged bead may have been killed before it reached the record.
            let is_merged = grid_records::read(locked.station, locked.id())?
                .pr
                .is_some_and(|pr| pr.state == PrState::Merged);
            let cause = if is_merged { CloseCause::Merged } else { CloseCause::Other };
            job.set(&locked.close(&reason, cause)?);
        }
        Intervention::SetAside { .. } => {
            locked.close_gate(GateClosing::SessionTerminal)?;
            job.set(&locked.give_back(&claim.session, EndCause::Lost, &reason)?);
        }
        Intervention::Reassigned | Intervention::Deleted => {
            if let Some(work) = &work {
                job.set(work);
            }
            locked.void(&reason)?;
        }
    }
    Ok(true)
}

/// Why the bead's last claim ended, if a person withdrew the bead.
pub(crate) fn withdrawal_reason(record: &BeadRecord) -> Option<&str> {
    let end = record.claim_end.as_ref()?;
    let is_withdrawn = matches!(end.cause, EndCause::Closed | EndCause::Lost);
    if is_withdrawn { Some(&end.reason) } else { None }
}

/// Refuses to publish the work on a bead that a person has withdrawn. A push cannot be taken back, so
/// it also waits for a ledger that is down. Gives the bead, if the ledger was asked for it.
pub(crate) fn ensure_not_withdrawn(station: &Station, bead: &BeadId) -> Result<Option<Bead>> {
    let record = grid_records::read(station, bead)?;
    if record.claim.is_none() && withdrawal_reason(&record).is_none() {
        return Ok(None);
    }
    let ledger = Ledger::of(station);
    let work = ledger.get(bead)?;
    if let Some(found) = withdrawal(&ledger, &record, work.as_ref())? {
        let reason = found.describe();
        let hint = format!("its worktree is kept; to land it, open {bead} again first");
        bail!(Code::BeadWithdrawn.error(format!("nothing is pushed, since {reason}")).hint(hint));
    }
    Ok(work)
}

fn withdrawal(
    ledger: &Ledger,
    record: &BeadRecord,
    work: Option<&Bead>,
) -> Result<Option<Intervention>> {
    match &record.claim {
        Some(claim) => ledger.intervention(work, claim.claimed_at),
        // Whoever has taken the bead over may land its work by hand.
        None => Ok(Intervention::seen_in(work).filter(|it| *it != Intervention::Reassigned)),
    }
}
