//! The steps that need more than one of ledger, git, forge and runtime, and the loop over them.

mod claims;
pub mod dispatch;
mod jobs;
mod land;
mod pace;
mod preflight;
mod ready;
mod reap;
pub mod setup;
mod worktrees;

pub use claims::{Claimant, claim, close, delete, release, sync_session};
pub use jobs::{Detail, attempt_of, job_for, with_attempt, with_text};
pub use land::land;
pub use pace::Pace;
pub use preflight::Preflight;
pub use ready::{Readiness, ready};
pub use reap::{ReapOptions, reap, reapable, sweep};
pub use worktrees::{add_worktree, list_worktrees, restore, salvage};
