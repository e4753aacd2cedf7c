//! What people and scripts do to beads: create, update, close and delete them.

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code};

use crate::change::{Change, Draft, blocking_edge};
use crate::family::FILED_BY_KEY;
use crate::ledger::Ledger;
use crate::session::{CloseCause, ensure_session};
use crate::state::{CLOSE, Transition};
use crate::validate;

impl Ledger<'_> {
    /// Makes a bead under an id that is free.
    pub fn create(&self, id: &BeadId, mut draft: Draft) -> Result<Bead> {
        validate::labels(&draft.labels)?;
        validate::metadata_keys(&draft.metadata)?;
        let settings = &self.station.settings;
        // Without its rig, the new bead would not be a strict station's own.
        if settings.ledger.strict {
            let names = settings.substation.iter().map(|substation| &*substation.name);
            let rig = names.filter(|name| id.has_prefix(name)).max_by_key(|name| name.len());
            draft.metadata.entry("rig".into()).or_insert(rig.unwrap_or_default().into());
        }
        if let Some(own) = self.station.env.get("GRID_BEAD_ID")
            && self.station.env.get("GRID_SESSION_ID").is_some()
        {
            draft.metadata.insert(FILED_BY_KEY.into(), own.to_string_lossy().into());
        }
        let bead = draft.into_bead(id);
        validate::issue_type(&bead, settings)?;
        let _new_ids = self.lock_new_ids()?;
        self.insert(&bead)?;
        if bead.prerequisites().next().is_none() {
            return Ok(bead);
        }

        // bd only warns when it fails to add a dependency, and the bead would start too early.
        let stored = self.require(id)?;
        let is_lost = |wanted: &&str| stored.prerequisites().all(|kept| kept != *wanted);
        if let Some(lost) = bead.prerequisites().find(is_lost) {
            self.delete(id)?;
            let message = format!("the ledger did not keep the dependency on {lost}");
            bail!(Code::LedgerFailed.error(message));
        }
        Ok(stored)
    }

    /// Changes a bead, and moves a session by `transition`. Nothing is written unless the move is
    /// allowed and each field in `expected` has the given value.
    pub fn update(
        &self,
        id: &BeadId,
        change: &Change,
        transition: Option<Transition>,
        expected: &[(&str, &str)],
    ) -> Result<Bead> {
        validate::labels(&change.add_labels)?;
        validate::metadata_keys(&change.metadata)?;
        let bead = self.modify(id, |seen| {
            ensure_fields_match(seen, expected)?;
            ensure_state_is_kept(seen, change)?;
            ensure_dependencies_exist(seen, change)?;
            let mut change = change.clone();
            self.sign_if_agents(seen, &mut change);
            if let Some(transition) = transition {
                ensure_session(seen)?;
                let state = transition.apply(seen.meta("state"))?;
                // Closing sets the state itself, along with the time and the reason.
                if transition != CLOSE {
                    change.metadata.insert("state".into(), state.into());
                }
            }
            Ok(change)
        })?;
        if transition == Some(CLOSE) {
            return self.close(id, "closed by hand", CloseCause::Other);
        }
        Ok(bead)
    }

    /// Adds to a change that the bead comes after these others, where it does not yet.
    pub fn add_prerequisites(
        &self,
        id: &BeadId,
        after: &[BeadId],
        change: &mut Change,
    ) -> Result<()> {
        if after.is_empty() {
            return Ok(());
        }
        let bead = self.require(id)?;
        for other in after {
            self.require(other)?;
            if change.apply(&bead).prerequisites().all(|known| known != other.as_str()) {
                change.add_dependencies.push(blocking_edge(id, other));
            }
        }
        self.ensure_no_cycle(change.apply(&bead))
    }

    /// Closes a bead, and with it the session that this station has for it.
    pub fn close(&self, id: &BeadId, reason: &str, cause: CloseCause) -> Result<Bead> {
        let bead = self.require(id)?;
        let session = self.session_of(&bead)?;
        if bead.issue_type() == "session" {
            self.close_session(id, None, reason, cause)?;
        } else if let Some(session) = session {
            self.close_session(&session, Some(id), reason, cause)?;
        } else {
            self.shut(&[id], reason)?;
        }
        self.require(id)
    }

    /// Closes a bead, and leaves its session alone.
    pub fn close_alone(&self, id: &BeadId, reason: &str) -> Result<()> {
        self.modify(id, |seen| Ok(self.signature_for_close(seen, reason)))?;
        self.shut(&[id], reason)
    }

    /// Deletes a bead, closes the session that this station has for it, and returns it as it was.
    pub fn delete(&self, id: &BeadId) -> Result<Bead> {
        let locked = self.lock_owned(id)?;
        if let Some(session) = self.session_of(&locked.bead)? {
            self.void(&session, "its bead was deleted")?;
        }
        self.remove(locked)
    }
}

fn ensure_fields_match(bead: &Bead, expected: &[(&str, &str)]) -> Result<()> {
    for (field, value) in expected {
        let found = bead.text(field);
        if found != *value {
            let id = bead.text("id");
            let message = format!("the {field} of {id} is {found:?}, not {value:?}");
            bail!(Code::GuardMismatch.error(message));
        }
    }
    Ok(())
}

fn ensure_dependencies_exist(bead: &Bead, change: &Change) -> Result<()> {
    for on in &change.remove_dependencies {
        if bead.dependencies().all(|dependency| dependency.on != on.as_str()) {
            let message = format!("{} does not depend on {on}", bead.text("id"));
            bail!(Code::BeadNotFound.error(message));
        }
    }
    Ok(())
}

/// Refuses a change that sets a session's state as plain metadata.
fn ensure_state_is_kept(bead: &Bead, change: &Change) -> Result<()> {
    if bead.issue_type() == "session" && change.apply(bead).meta("state") != bead.meta("state") {
        bail!(
            Code::InvalidTransition
                .error("a session's state moves only by the state table")
                .hint("use --transition")
        );
    }
    Ok(())
}
