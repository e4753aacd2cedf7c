//! What bd and the built-in ledger have in common.

use anyhow::Result;
use grid_model::Bead;
use jiff::Timestamp;
use serde_json::Value;

use crate::change::Change;

/// The name under which grid writes, and to which it assigns the beads that it claims.
pub(crate) const ACTOR: &str = "grid-controller";

/// Types of bead that are grid's own book-keeping, and never work.
pub(crate) const OWN_TYPES: [&str; 2] = ["session", "gate"];

/// The metadata keys that say which station has claimed a bead, and for which session.
pub(crate) const STATION_KEY: &str = "grid_station";
pub(crate) const SESSION_KEY: &str = "grid_session";

/// bd's marks on beads that are there to be read or copied, and not to be done.
pub(crate) const NOT_WORK_MARKS: [&str; 3] = ["is_template", "pinned", "ephemeral"];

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

    /// The open beads, blocked or not.
    fn open(&self) -> Result<Vec<Bead>>;

    /// The beads that have a parent, and are not closed.
    fn unfinished_children(&self) -> Result<Vec<Bead>>;

    /// All children of a bead.
    fn children(&self, parent: &str) -> Result<Vec<Bead>>;

    /// The comments on a bead, oldest first, each with `author` and `text`.
    fn comments(&self, bead: &Bead) -> Result<Vec<Value>>;

    /// The gates that are not closed.
    fn open_gates(&self) -> Result<Vec<Bead>>;

    /// The beads that have exactly these ids. An id that no bead has is left out.
    fn get(&self, ids: &[&str]) -> Result<Vec<Bead>>;

    fn create(&self, bead: &Bead) -> Result<()>;

    /// Changes a bead. Where it can, the store refuses if status or assignee are not as `seen`.
    fn update(&self, seen: &Bead, change: &Change) -> Result<()>;

    fn close(&self, seen: &[&Bead], reason: &str) -> Result<()>;

    fn delete(&self, id: &str) -> Result<()>;

    /// Adds beads whose ids are free, all at once and with every field that the store can keep.
    fn add_all(&self, beads: &[Bead]) -> Result<()>;

    /// Whether a dependency on a bead that the store lacks is kept, and so holds its bead back.
    fn keeps_dangling_edges(&self) -> bool;

    /// Whether a change can add comments to a bead that exists.
    fn takes_later_comments(&self) -> bool;

    /// The statuses that the user has added to bd's own.
    fn custom_statuses(&self) -> Result<Vec<String>>;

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

/// Whether the bead's `defer_until` is still to come.
pub(crate) fn is_deferred(bead: &Bead) -> bool {
    bead.time("defer_until").is_some_and(|until| until > Timestamp::now())
}

/// The time as bd writes it, in whole seconds.
pub(crate) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
