//! Removing the worktrees that are safe to remove.
//!
//! `reaper` takes a batch of worktrees through these stages:
//!
//! 1. `gates` looks for uncommitted, unpushed and stashed work, and `verdict` decides.
//! 2. `unique` finds what exists nowhere else, and `salvage` saves it. `restore` brings it back.
//! 3. `remove` moves the files to the `trash`, and deletes the branch and the registration.
//!
//! `remains` deals with a bead whose worktree is half made or has vanished.

mod gates;
mod history;
mod overview;
mod reaper;
mod remains;
mod remove;
mod restore;
mod salvage;
mod stashes;
mod submodules;
mod trash;
mod unique;
mod verdict;

pub use overview::{Overview, WorktreeContents, disk_usage};
pub use reaper::{Reaped, Reaping, batch_size};
pub use remains::vanished;
pub use salvage::{SalvageEntry, salvage};
pub(crate) use stashes::branch_in;
pub(crate) use submodules::git_dirs_in;
pub use trash::{SWEEP_ROLE, sweep_later};
pub use verdict::GateName;
