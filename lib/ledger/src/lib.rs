//! Beads, kept in bd or in the built-in ledger.
//!
//! [`Ledger`] is the only way to either store, and checks ownership before every write.

mod bd;
mod builtin;
mod change;
mod claim;
mod door;
mod gate;
mod session;
mod state;

use std::path::Path;

use anyhow::Result;
use grid_model::Bead;

pub use change::{Change, Draft};
pub use door::Ledger;
pub use session::CloseCause;
pub use state::Transition;

/// The name under which grid writes, and to which it assigns the beads that it claims.
const ACTOR: &str = "grid-controller";

/// Types of bead that are grid's own book-keeping, and never work.
const OWN_TYPES: [&str; 2] = ["session", "gate"];

/// A place where beads are kept. It does as it is told: the rules are in the door.
trait Store: Send + Sync {
    /// Says what the store is, after checking that grid can work with it.
    fn check(&self) -> Result<String>;

    /// Makes the store accept grid's own types.
    fn prepare(&self) -> Result<()>;

    /// The prefix that the store gives new beads, if it has one.
    fn prefix(&self) -> Result<Option<String>>;

    /// The open beads that nothing blocks.
    fn ready(&self) -> Result<Vec<Bead>>;

    /// The gates that are not closed.
    fn gates(&self) -> Result<Vec<Bead>>;
    /// Those of the beads that exist, by exact id.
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
fn closed(bead: &Bead, reason: &str) -> Bead {
    let mut bead = bead.clone();
    bead.set("status", "closed");
    bead.set("closed_at", now());
    bead.set("close_reason", reason);
    bead
}

/// The time as bd writes it.
fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
