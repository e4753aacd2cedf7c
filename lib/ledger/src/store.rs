//! What bd and the built-in ledger have in common.

use std::path::Path;

use anyhow::Result;
use grid_model::Bead;
use jiff::Timestamp;

use crate::change::Change;

/// The name under which grid writes, and to which it assigns the beads that it claims.
pub(crate) const ACTOR: &str = "grid-controller";

/// Types of bead that are grid's own book-keeping, and never work.
pub(crate) const OWN_TYPES: [&str; 2] = ["session", "gate"];

/// A place where beads are kept. A store takes no locks and checks no ownership: `door` does both.
pub(crate) trait Store: Send + Sync {
    /// Says what the store is, after checking that grid can work with it.
    fn check(&self) -> Result<String>;

    /// Makes the store accept grid's own types.
    fn prepare(&self) -> Result<()>;

    /// The prefix that the store gives new beads, if it has one.
    fn prefix(&self) -> Result<Option<String>>;

    /// The open beads that nothing blocks.
    fn unblocked(&self) -> Result<Vec<Bead>>;

    /// The gates that are not closed.
    fn open_gates(&self) -> Result<Vec<Bead>>;

    /// The beads that have exactly these ids. An id that no bead has is left out.
    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>>;

    fn create(&self, bead: &Bead) -> Result<()>;

    /// Changes a bead. Where it can, the store refuses if status or assignee are not as `seen`.
    fn update(&self, seen: &Bead, change: &Change) -> Result<()>;

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()>;

    fn delete(&self, id: &str) -> Result<()>;

    /// Adds or replaces the beads of a JSON Lines file.
    fn import(&self, file: &Path) -> Result<()>;

    fn export(&self, each: &mut dyn FnMut(Bead) -> Result<()>) -> Result<()>;
}

/// The bead as it is once it has been closed.
pub(crate) fn closed(bead: &Bead, reason: &str) -> Bead {
    let mut bead = bead.clone();
    bead.set("status", "closed");
    bead.set("closed_at", now());
    bead.set("close_reason", reason);
    bead
}

/// Whether the bead's `defer_until` is still to come. A date that cannot be read never comes.
pub(crate) fn is_deferred(bead: &Bead) -> bool {
    let until = bead.text("defer_until");
    let has_come = until.parse().is_ok_and(|until: Timestamp| until <= Timestamp::now());
    !until.is_empty() && !has_come
}

/// The time as bd writes it, in whole seconds.
pub(crate) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
