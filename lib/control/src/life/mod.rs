//! A claimed bead's life, from its claim to its close.

mod claim;
mod claims;
mod course;
mod decide;
mod edits;
mod sessions;
mod standing;
mod sync;

pub(crate) use claim::Claim;
pub use claim::Claimant;
pub use claims::{Release, claim, release};
pub use course::Hold;
pub(crate) use course::{Course, is_transient};
pub use edits::{close, create, delete, update};
pub(crate) use sessions::finish_with;
pub use standing::{Stage, Standing};
pub use sync::sync_session;
