//! What runs and what waits, for people. It shows the same records, and the same `next`, that the
//! dispatcher acts on.
//!
//! It reads the station's files, locks and processes, and changes nothing. It never asks the ledger
//! or the forge, so it answers when they do not.

mod advice;
mod execution;
mod follow;
mod log_format;
mod observer;
mod overview;
mod row;

pub use execution::{Activity, Evidence, Execution};
pub use follow::{Publication, follow};
pub use log_format::LogFormatter;
pub use observer::{Observer, Status};
pub use overview::{HeldWorktree, Note, Overview};
pub use row::{Row, Spend};
