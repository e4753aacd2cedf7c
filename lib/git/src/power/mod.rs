//! Surviving a power cut.
//!
//! A file that was not synced can come back empty or short, although its name is there. git syncs
//! its own objects, refs and indexes when it is told to, and `sync` does the rest of what a record
//! vouches for. A checkout is too large to sync, so `mend_worktree` checks it once its filesystem
//! has been mounted anew. `mend_repository` clears away what a git that did not sync has left torn.
//!
//! | Before this | This is on the disk |
//! |---|---|
//! | A step goes on from a state file | That file, and its folder |
//! | A worktree is ready | Its registration, branch and index, and what set-up wrote outside ignored folders |
//! | An agent's exit is recorded | The files that it changed and that git does not ignore, and its commits |
//! | A commit is recorded, or verify or a hook counts as done | The objects, the refs, their folders, and the files that the command wrote |
//! | A worktree is moved to the trash | Its salvage, and what was pushed to a remote that is a plain path on this machine |
//! | `restore` reports success | The restored files |
//!
//! | grid finds | It does |
//! |---|---|
//! | A file that nobody has changed since the checkout, and that is missing, short or filled with zeros | Writes it again |
//! | A worktree with no work in it, after a reboot | Runs `worktree.setup` again at the next `add` or agent start |
//! | An attempt that was cut off | Takes back each file that it changed and that is empty, ends at a multiple of 4 KiB or ends in a block of zeros, and keeps any content as a salvage. The next prompt names those files, and tells the agent to read the others. |
//! | A spare from another mount, or one with a torn description | Writes its files again, or deletes it |
//! | An empty ref of its own, or of the base's remote-tracking branch | Moves it to the latest whole commit in its reflog; else to where its worktree began; else deletes it |
//! | An empty `HEAD` or index in one of its worktrees | Puts it back on the bead's branch, and makes the index anew. The files stay. |
//! | A registration that it had not finished | Deletes it, and makes the worktree again |
//! | An empty loose object | Deletes it, since git would never write that object again. A branch of grid's that needs it goes back to its latest whole commit. |
//!
//! The last four are looked for once in each mount, and whenever a fetch or `git worktree add`
//! fails. Your own refs, index and worktrees are never touched, even when they are torn.

mod mend_repository;
mod mend_worktree;
mod sync;

pub use mend_worktree::discard_torn_files;
pub use sync::sync_worktree;
pub(crate) use sync::{sync_folders_of, sync_registration, sync_tree};
