//! An attempt: one run of an agent for a session, as its files and locks show it to any process.
//!
//! Each module uses only those before it: `layout`, `plan`, `files`, `inferred_exit`, `batch_exit`,
//! `batch_job`, `liveness`, `history`.

mod batch_exit;
pub(crate) mod batch_job;
mod files;
mod history;
mod inferred_exit;
pub(crate) mod layout;
pub(crate) mod liveness;
pub(crate) mod plan;

pub use self::batch_job::BatchJobState;
pub use self::files::Attempt;
pub use self::history::{provisioned, session_started};
pub use self::layout::{Halt, Progress};
