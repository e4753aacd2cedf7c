//! Surviving a power cut.
//!
//! A file that was not synced can come back empty or short, although its name is there. git syncs
//! its own objects, refs and indexes when it is told to, and `sync` does the rest of what a record
//! vouches for.

mod sync;

pub use sync::sync_worktree;
pub(crate) use sync::{sync_folders_of, sync_registration, sync_tree};
