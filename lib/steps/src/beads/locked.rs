//! A bead under the ledger's lock, and the ways in which its claim can end there.

use anyhow::Result;
use grid_ledger::{CloseCause, Ledger};
use grid_lifecycle::{BeadEvent, BeadRecord, Claim, ClaimEnd, EndCause};
use grid_model::{Bead, BeadId};
use grid_station::Station;
use grid_trajectory::{About, Effect, EffectOutcome, Trajectory};
use serde_json::json;

use super::closure::note_closed;
use super::gates::{GateClosing, close_gates};
use crate::merges::release_unneeded_commits;

/// The ledger with a bead and its session locked, and the bead's record as it is under that lock.
/// A claim is made, decided about and ended only here.
pub(super) struct LockedRecord<'a> {
    pub(super) station: &'a Station,
    pub(super) ledger: Ledger<'a>,
    pub(super) record: BeadRecord,
}

/// Does a write to the ledger, with its intent and its outcome in the trajectory.
pub(super) fn write_ledger<T>(
    station: &Station,
    name: &'static str,
    about: &About,
    reason: &str,
    write: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let trajectory = Trajectory::of(station);
    let basis = "its step was cut short, and is being done again";
    trajectory.acknowledge(name, about, EffectOutcome::Unknown, basis);
    trajectory.effect(&Effect::new(name, about), json!({ "reason": reason }), write, |_| json!({}))
}

impl<'a> LockedRecord<'a> {
    /// Locks a bead, and the session of its claim if it has one.
    pub(super) fn lock(station: &'a Station, bead: &BeadId) -> Result<Self> {
        match grid_records::read(station, bead)?.claim {
            Some(claim) => Self::lock_all(station, bead, &[bead, &claim.session]),
            None => Self::lock_all(station, bead, &[bead]),
        }
    }

    pub(super) fn lock_with(station: &'a Station, bead: &BeadId, session: &BeadId) -> Result<Self> {
        Self::lock_all(station, bead, &[bead, session])
    }

    fn lock_all(station: &'a Station, bead: &BeadId, ids: &[&BeadId]) -> Result<Self> {
        let ledger = Ledger::holding(station, ids)?;
        Ok(Self { station, ledger, record: grid_records::read(station, bead)? })
    }

    pub(super) fn id(&self) -> &BeadId {
        &self.record.id
    }

    pub(super) fn about(&self, session: &BeadId) -> About {
        About::session(self.id(), session)
    }

    /// Whether the ledger has this bead claimed by this station, for that session.
    pub(super) fn is_held_for(&self, work: &Bead, session: &BeadId) -> Result<bool> {
        Ok(self.ledger.session_of(work)?.as_ref() == Some(session))
    }

    pub(super) fn close_gate(&self, why: GateClosing) -> Result<()> {
        match &self.record.claim {
            Some(claim @ Claim { gate: Some(_), .. }) => close_gates(self, claim, None, why),
            _ => Ok(()),
        }
    }

    /// Ends the claim, if there is one, because the ledger no longer holds the bead for it.
    pub(super) fn void(&self, reason: &str) -> Result<()> {
        let Some(Claim { session, .. }) = &self.record.claim else { return Ok(()) };
        self.close_gate(GateClosing::SessionTerminal)?;
        let void = || self.ledger.void(session, reason);
        write_ledger(self.station, "void", &self.about(session), reason, void)?;
        self.end_claim(session, EndCause::Lost, reason, None)
    }

    /// Gives the bead back to the ledger, and closes the session.
    pub(super) fn give_back(
        &self,
        session: &BeadId,
        cause: EndCause,
        reason: &str,
    ) -> Result<Bead> {
        // Left open, a bead that was given up would be claimed again. Closed, it would free the
        // beads that depend on it.
        let status = if cause == EndCause::GivenUp { "blocked" } else { "open" };
        let release = || self.ledger.release(self.id(), session, status, reason);
        let bead = write_ledger(self.station, "release", &self.about(session), reason, release)?;
        self.end_claim(session, cause, reason, Some(&bead))?;
        Ok(bead)
    }

    /// Closes the bead, with the session and the gate of its claim.
    pub(super) fn close(&self, reason: &str, cause: CloseCause) -> Result<Bead> {
        let close = || {
            let bead = self.ledger.require(self.id())?;
            let close_parents = || match cause {
                CloseCause::Merged => self.ledger.close_finished_parents(&bead),
                CloseCause::Other => Ok(()),
            };
            // Before, so that a parent is never ready in between. And after, for two last children
            // that are merged at once.
            close_parents()?;
            let closed = self.ledger.close(self.id(), reason, cause)?;
            close_parents()?;
            Ok(closed)
        };
        let Some(Claim { session, .. }) = &self.record.claim else {
            return write_ledger(self.station, "close", &About::bead(self.id()), reason, close);
        };
        self.close_gate(GateClosing::WorkBeadClosed)?;
        let bead = write_ledger(self.station, "close", &self.about(session), reason, close)?;
        // The session is still open if someone else had taken the bead over.
        self.ledger.void(session, reason)?;
        let end = if cause == CloseCause::Merged { EndCause::Merged } else { EndCause::Closed };
        self.end_claim(session, end, reason, Some(&bead))?;
        Ok(bead)
    }

    /// The record changes last, so that a kill before that leaves the claim to be found. `bead` is
    /// what the ledger has now.
    pub(super) fn end_claim(
        &self,
        session: &BeadId,
        cause: EndCause,
        reason: &str,
        bead: Option<&Bead>,
    ) -> Result<()> {
        note_closed(self.station, self.id(), session, reason)?;
        if self.record.claim.as_ref().is_some_and(Claim::has_attempt) || self.record.land.is_some()
        {
            // Commits that stay do no harm, and `grid-reap --all` tries again.
            let _ = release_unneeded_commits(self.station, self.id());
        }
        if matches!(cause, EndCause::Merged | EndCause::Closed) {
            // A branch that stays does no harm, and must not keep the bead from closing.
            let _ = crate::stack::base::release(self.station, &self.record);
        }
        let end = ClaimEnd { cause, reason: reason.into() };
        let mut events = vec![BeadEvent::ClaimEnded { session: session.clone(), end }];
        events.extend(bead.cloned().map(BeadEvent::BeadRead));
        grid_records::update(self.station, self.id(), &events)?;
        Ok(())
    }
}
