//! Worktrees: provisioning them, landing their work and reaping them.
//!
//! All of it goes through the `git` program, so that hooks, signing, credentials and filters behave
//! as the user set them up.
//!
//! Start with [`Repo`], which most modules add methods to. `provision`, `land` and `reap` are the
//! three stages of a worktree's life, and the other modules are what those stages share.

mod apart;
mod call;
mod change;
mod commands;
mod config;
mod diff;
mod files;
mod fork;
mod generated_files;
mod hooks;
mod ignored_files;
mod index;
mod kept_commits;
mod land;
mod lfs;
mod local_files;
mod marker;
mod merged;
mod message;
mod objects;
mod outside_changes;
mod own_branches;
mod parallel;
mod power;
mod private;
mod provision;
mod reap;
mod reflog;
mod registration;
mod repo;
mod review;
mod round;
mod secrets;
mod shared_history;
mod ssh_alias;
mod stack;
mod stale_locks;
mod status;
mod tree;
mod upstream;

pub use call::ask_git_to_sync;
pub use change::{ChangeKind, ChangedFile};
pub use fork::ForkPoint;
pub use land::{Cleared, Committed, Judgement, Landing, RemoteBranch, Rules, Verification};
pub use marker::noted_worktree;
pub use merged::{MergedHeads, OwnTips};
pub use outside_changes::changed_outside;
pub use power::{discard_torn_files, sync_worktree};
pub use private::{Borrowed, OtherBranches, PrivateGit};
pub use provision::{Freshness, RegisteredRoot, RootReport, add};
pub use reap::{
    GateName, Overview, Reaped, Reaping, SWEEP_ROLE, SalvageEntry, WorktreeContents, batch_size,
    disk_usage, salvage, sweep_later, vanished,
};
pub use repo::Repo;
pub use review::{ProposedBranch, RemoteSnapshot};
pub use round::LandedWork;
pub use secrets::note_passed_secrets;
pub use stack::{FetchedBase, Merged, OwnChange, TrialOutcome};
pub use stale_locks::clear_stale_locks;
pub use upstream::Base;
