//! The only writes of beads to the store. Each is refused unless this station owns the bead, and
//! each change of a bead reads it again under its lock.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use grid_model::{Bead, BeadId, Code};
use grid_sys::Lock;

use crate::change::Change;
use crate::ledger::Ledger;
use crate::{store, validate};

/// A bead that this station owns, as it was read under its lock.
pub(crate) struct LockedBead {
    pub(crate) bead: Bead,
    /// `None` if the ledger holds the lock already.
    _lock: Option<Lock>,
}

impl Ledger<'_> {
    pub(crate) fn lock_owned(&self, id: &BeadId) -> Result<LockedBead> {
        let lock = self.lock_unless_held(id)?;
        let bead = self.require(id)?;
        self.ensure_owned(&bead)?;
        Ok(LockedBead { bead, _lock: lock })
    }

    fn lock_unless_held(&self, id: &BeadId) -> Result<Option<Lock>> {
        if self.held.contains(id.as_str()) {
            return Ok(None);
        }
        Ok(Some(self.lock(id)?))
    }

    /// Adds a bead whose id is free, and whose prerequisites exist.
    pub(crate) fn insert(&self, bead: &Bead) -> Result<()> {
        let id = bead.id()?;
        self.ensure_owned(bead)?;
        validate::title(bead)?;
        let _lock = self.lock_unless_held(&id)?;

        let wanted: Vec<_> = bead.prerequisites().chain([id.as_str()]).collect();
        let found = self.get_all(&wanted)?;
        let exists = |id: &str| found.iter().any(|bead| bead.text("id") == id);
        // Older bd would overwrite the existing bead without a word.
        if exists(id.as_str()) {
            bail!(Code::BeadExists.error(format!("the ledger already has a bead {id}")));
        }
        if let Some(missing) = bead.prerequisites().find(|id| !exists(id)) {
            bail!(
                Code::BeadNotFound.error(format!("the ledger has no bead {missing} to wait for"))
            );
        }

        let written = self.store.create(bead);
        self.note_write(&written, id.as_str(), Some(bead.clone()));
        written
    }

    /// Changes a bead as `decide` says on seeing it, and returns the changed bead. A change that
    /// changes nothing is not written.
    pub(crate) fn modify(
        &self,
        id: &BeadId,
        decide: impl FnOnce(&Bead) -> Result<Change>,
    ) -> Result<Bead> {
        let locked = self.lock_owned(id)?;
        let seen = &locked.bead;
        let change = decide(seen)?;
        let changed = change.apply(seen);
        if changed.text("title") != seen.text("title") {
            validate::title(&changed)?;
        }
        if changed != *seen {
            let written = self.store.update(seen, &change);
            self.note_write(&written, id.as_str(), Some(changed.clone()));
            written?;
        }
        Ok(changed)
    }

    /// Closes beads in one call, and leaves their sessions alone. A bead that is closed already
    /// keeps its first reason.
    pub fn shut(&self, ids: &[&BeadId], reason: &str) -> Result<()> {
        let mut locked = Vec::new();
        for id in BTreeSet::from_iter(ids) {
            locked.push(self.lock_owned(id)?);
        }
        let open: Vec<&Bead> =
            locked.iter().map(|locked| &locked.bead).filter(|bead| !bead.is_closed()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let written = self.store.close(&open, reason);
        for bead in open {
            self.note_write(&written, bead.text("id"), Some(store::closed(bead, reason)));
        }
        written
    }

    /// Deletes a bead, and returns it as it was.
    pub(crate) fn remove(&self, locked: LockedBead) -> Result<Bead> {
        let id = locked.bead.text("id");
        let written = self.store.delete(id);
        self.note_write(&written, id, None);
        written?;
        Ok(locked.bead)
    }

    /// Keeps the copy of a held bead true. After a failed write, only the store knows the bead.
    fn note_write(&self, written: &Result<()>, id: &str, after: Option<Bead>) {
        if written.is_ok() {
            self.held.replace_copy(id, after);
        } else {
            self.held.release(id);
        }
    }

    /// Adds imported beads. The caller holds the lock on new ids, and has seen that theirs are free.
    pub(crate) fn insert_all(&self, beads: &[Bead], _new_ids: &Lock) -> Result<()> {
        for bead in beads {
            self.ensure_owned(bead)?;
        }
        if beads.is_empty() {
            return Ok(());
        }
        self.store.add_all(beads)
    }
}
