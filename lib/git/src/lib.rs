//! Worktrees: providing them, landing their work and reaping them.
//!
//! All of it goes through the `git` program, so that hooks, signing, credentials and filters behave
//! as the user set them up.

mod call;
mod config;
mod diff;
mod files;
mod fork;
mod generated_files;
mod index;
mod land;
mod parallel;
mod proof;
mod provision;
mod reap;
mod repo;
mod review;
mod shared;
mod stale;
mod status;
mod tree;
mod upstream;

pub use fork::ForkPoint;
pub use land::{Committed, Landing, RemoteBranch, Verification};
pub use provision::{Freshness, RegisteredRoot, RootReport, add};
pub use reap::{
    GateName, MergedHeads, Overview, Reaped, Reaping, SWEEP_ROLE, SalvageEntry, WorktreeContents,
    batch_size, disk_usage, salvage, sweep_later, vanished,
};
pub use repo::Repo;
pub use review::{ProposedBranch, RemoteSnapshot};
pub use stale::clear_stale_locks;
pub use tree::noted_worktree;
pub use upstream::Base;
