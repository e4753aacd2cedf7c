//! The beads whose locks a ledger keeps from one call to the next.
//!
//! No other grid tool writes such a bead, so the copy kept here saves a call to the store.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use grid_model::Bead;
use grid_sys::Lock;

#[derive(Default)]
pub(crate) struct HeldBeads(Mutex<HashMap<String, HeldBead>>);

struct HeldBead {
    _lock: Lock,
    /// The bead as it was last read or written, or `None` if the store does not have it.
    copy: Option<Bead>,
}

impl HeldBeads {
    pub(crate) fn hold(&self, id: &str, lock: Lock, copy: Option<Bead>) {
        self.by_id().insert(id.into(), HeldBead { _lock: lock, copy });
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.by_id().contains_key(id)
    }

    pub(crate) fn copy(&self, id: &str) -> Option<Bead> {
        self.by_id().get(id)?.copy.clone()
    }

    /// Replaces the copy of a bead, if that bead is held.
    pub(crate) fn replace_copy(&self, id: &str, copy: Option<Bead>) {
        if let Some(held) = self.by_id().get_mut(id) {
            held.copy = copy;
        }
    }

    /// Unlocks a bead and drops its copy, so that the next read asks the store.
    pub(crate) fn release(&self, id: &str) {
        self.by_id().remove(id);
    }

    fn by_id(&self) -> MutexGuard<'_, HashMap<String, HeldBead>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
