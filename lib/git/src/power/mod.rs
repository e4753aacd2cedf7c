//! Surviving a power cut.
//!
//! A file that was not synced can come back empty or short, although its name is there. git syncs
//! its own objects, refs and indexes when it is told to, and `sync` does the rest of what a record
//! vouches for. A checkout is too large to sync, so `mend_worktree` checks it once its filesystem
//! has been mounted anew. `mend_repository` clears away what a git that did not sync has left torn.

mod mend_repository;
mod mend_worktree;
mod sync;

pub use mend_worktree::discard_torn_files;
pub use sync::sync_worktree;
pub(crate) use sync::{sync_folders_of, sync_registration, sync_tree};
