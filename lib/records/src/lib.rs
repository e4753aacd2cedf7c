//! The station's side of `grid-lifecycle`: storing each bead's record, and observing the facts.
//!
//! [`update`] is the only writer of a record. [`observe`] gathers what `next` needs to know.

pub mod backlog;
pub mod dispatcher;
mod file;
mod jobs;
mod migrate;
mod observe;
pub mod pauses;
pub mod rehearsals;
mod stall;
mod store;

pub use jobs::{attempt_of, job_for, set_attempt};
pub use observe::{Observed, observe, observe_record, observe_session};
pub use stall::{Heartbeat, Look, Scan};
pub use store::{ActiveRecord, active, beneath, note_session, read, update};
