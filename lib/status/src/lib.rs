//! What runs and what waits, for people. It shows the same records, and the same `next`, that the
//! dispatcher acts on.
//!
//! It reads the station's files, locks and processes, and changes nothing. Only the backlog takes
//! the ledger, and that has a deadline, so the status answers when the ledger and the forge do not.

mod advice;
mod backlog_watch;
mod execution;
mod follow;
mod log_format;
mod observer;
mod overview;
mod row;

pub use backlog_watch::BacklogWatch;
pub use execution::{Activity, Evidence, Execution};
pub use follow::{Publication, follow};
pub use log_format::LogFormatter;
pub use observer::{Observer, Status};
pub use overview::{HeldWorktree, Note, Overview};
pub use row::{Row, Spend};
