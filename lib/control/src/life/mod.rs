//! A claimed bead's life, from its claim to its close.

mod claim;
mod claims;
mod course;
mod crashes;
mod decide;
mod edits;
mod gates;
mod proposal;
mod round;
mod sessions;
mod standing;
mod sync;
mod telling;

pub(crate) use claim::Claim;
pub use claim::{Claimant, awaiting_merge, restarting};
pub use claims::{Release, claim, release};
pub use course::Hold;
pub(crate) use course::{Course, is_transient};
pub use edits::{close, create, delete, update};
pub use gates::{Decision, adjudicate, gates};
pub(crate) use sessions::finish_with;
pub use standing::{Stage, Standing};
pub use sync::sync_session;
