//! Bringing a claim's session bead and gate up to date with its record. Both are views: they are
//! written one way, and are safe to write again.

use anyhow::Result;
use grid_lifecycle::{
    BeadEvent, BeadState, Claim, Gate, SessionView, recent_crashes, session_view,
};
use grid_model::report::word;
use grid_model::settings::Recovery;
use grid_model::{Bead, BeadId, Job};
use grid_records::Observed;

use super::gates::{GateClosing, close_gates, open_gate};
use super::locked::LockedRecord;

/// A decision that is about to be published and stored.
pub(super) struct Publication<'a> {
    /// The claim as it is stored.
    pub(super) before: &'a Claim,
    /// The claim with the decision.
    pub(super) after: &'a Claim,
    /// The bead as it is with the decision.
    pub(super) observed: &'a Observed,
    /// Absent if it was deleted.
    pub(super) session_bead: Option<&'a Bead>,
    /// The cause with which a gate that is no longer needed closes.
    pub(super) gate_closing: GateClosing<'a>,
    /// The events that store the decision.
    pub(super) events: Vec<BeadEvent>,
}

impl Publication<'_> {
    /// Writes the ledger, and then the record. Whoever is killed in between decides the same again.
    pub(super) fn publish(mut self, locked: &LockedRecord, job: &Job) -> Result<()> {
        let session = &self.after.session;
        // A person's retry cannot be decided again once the ledger no longer shows it.
        if matches!(self.gate_closing, GateClosing::Decided(_)) {
            grid_records::update(locked.station, locked.id(), &std::mem::take(&mut self.events))?;
        }
        let gate = self.follow_gate(locked)?;
        let Observed { record, facts, .. } = self.observed;
        let Some(view) = session_view(record, self.after, facts) else { return Ok(()) };
        if self.session_bead.is_some() {
            let mut current = job.clone();
            self.observed.refresh_with_outcome(&mut current)?;
            let rules = &locked.station.settings.recovery;
            locked.ledger.record(session, &current, &self.metadata(&view, gate.as_ref(), rules))?;
            if let Some(reason) = &facts.session_closed {
                locked.ledger.void(session, reason)?;
            }
        }
        let gate = gate.map(|id| Gate { id, is_made: true });
        self.events.push(BeadEvent::GateChanged { session: session.clone(), gate });
        self.events.push(BeadEvent::Published { session: session.clone(), view });
        grid_records::update(locked.station, locked.id(), &self.events)?;
        Ok(())
    }

    /// Leaves open the one gate that the new state needs, if it needs one, and gives its id.
    fn follow_gate(&mut self, locked: &LockedRecord) -> Result<Option<BeadId>> {
        let needs_gate = self.after.state().needs_gate();
        let mut kept = None;
        if let Some(gate) = &self.before.gate {
            if needs_gate && self.after.state() == self.before.state() {
                kept = Some(gate);
            }
            close_gates(locked, self.before, kept.map(|gate| &gate.id), self.gate_closing)?;
        }
        let (true, Some(session_bead)) = (needs_gate, self.session_bead) else { return Ok(None) };
        let id = match kept {
            Some(Gate { id, is_made: true }) => return Ok(Some(id.clone())),
            Some(Gate { id, .. }) => id.clone(),
            None => BeadId::generate(session_bead.meta("rig"), "g", 7)?,
        };
        // The decision and the gate's id are stored first, so that a kill leads to no second gate.
        let mut events = std::mem::take(&mut self.events);
        let gate = Some(Gate { id: id.clone(), is_made: false });
        events.push(BeadEvent::GateChanged { session: self.after.session.clone(), gate });
        grid_records::update(locked.station, locked.id(), &events)?;
        open_gate(locked, self.after, &id, session_bead)?;
        Ok(Some(id))
    }

    /// The session bead's metadata that comes from decisions. An empty value clears its key.
    fn metadata(
        &self,
        view: &SessionView,
        gate: Option<&BeadId>,
        rules: &Recovery,
    ) -> Vec<(&'static str, String)> {
        let decisions = &self.after.decisions;
        let facts = &self.observed.facts;
        let crashes = recent_crashes(&facts.attempts, decisions.crashes_reset_at_epoch, rules);
        let mut state_reason = "";
        let mut quarantined_until = String::new();
        match &decisions.state {
            BeadState::Held { reason, until, .. } => {
                state_reason = reason;
                quarantined_until = until.map(|until| format!("{until:.0}")).unwrap_or_default();
            }
            BeadState::Restart { reason, .. } => state_reason = reason,
            BeadState::UnderWay | BeadState::InReview | BeadState::Merged => {}
        }
        let unless_zero = |count: u32| if count > 0 { count.to_string() } else { String::new() };
        vec![
            ("state", word(view.state)),
            ("state_reason", state_reason.into()),
            ("restart_requested", if decisions.state.is_restart() { "true" } else { "" }.into()),
            ("crash_count", crashes.len().to_string()),
            ("crash_reason", crashes.first().map_or("", |crash| crash.failure_reason()).into()),
            ("quarantine_cycle", unless_zero(decisions.quarantines)),
            ("quarantined_until", quarantined_until),
            ("rounds", unless_zero(decisions.rounds)),
            ("gate", gate.map(ToString::to_string).unwrap_or_default()),
        ]
    }
}
