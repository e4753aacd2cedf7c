//! What grid says on a bead's pull request: the body, the answers to reviewers, and a gate.
//!
//! A landing works out the texts while the worktree's secrets are known, and stores them in [`Talk`].
//! What the forge has yet to be told follows from the record, and `grid-pr --update` tells it.

mod account;
mod body;
mod description;
mod owed;
mod state;

pub use body::Body;
pub use description::{ClosingMessage, Description};
pub use owed::Owed;
pub use state::{Presentation, RehearsalNote, Reply, Talk, TalkEvent, Verified};
