//! Beads, kept in bd or in the built-in ledger.
//!
//! [`Ledger`] is the only way to either store. Its methods come in layers:
//!
//! - `ledger` picks the store and reads from it.
//! - `door` has the only writes to the store. Each one locks the bead and checks its ownership.
//! - `session`, `gate`, `claim`, `edit`, `import` and `intervention` build on those writes.

mod background;
mod bd;
mod builtin;
mod change;
mod claim;
mod door;
mod edit;
mod family;
mod gate;
mod held;
mod import;
mod intervention;
mod ledger;
mod prerequisites;
mod session;
mod session_metadata;
mod state;
mod store;
mod validate;

pub use background::Background;
pub use change::{Change, Draft};
pub use import::{ImportOutcome, ImportedLine};
pub use intervention::Intervention;
pub use ledger::Ledger;
pub use prerequisites::{Blocker, Prerequisites};
pub use session::CloseCause;
pub use state::Transition;
