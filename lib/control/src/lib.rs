//! The steps that need more than one of ledger, git, forge and runtime, and the loop over them.

mod approvals;
mod bell;
mod cost;
pub mod dispatch;
mod jobs;
mod land;
mod life;
mod notify;
mod pace;
mod pause;
mod pr;
mod preflight;
mod pulse;
mod ready;
mod reap;
mod retries;
mod spawn;
pub mod status;
mod steps;
mod story;
mod task;
mod tick;
mod worktrees;

pub use approvals::{Question, questions};
pub use bell::ring;
pub use jobs::{Detail, attempt_of, job_for, with_attempt, with_text};
pub use land::land;
pub use life::{
    Claimant, Decision, Hold, Release, Stage, Standing, adjudicate, awaiting_merge, claim, close,
    create, delete, gates, release, restarting, sync_session, update,
};
pub use notify::{deliver, has_posted};
pub use pace::Pace;
pub use pause::{Pause, PauseCause, lift_pauses, note_exit, pauses};
pub use pr::read_prs;
pub use preflight::Preflight;
pub use ready::{Readiness, ready};
pub use reap::{ReapOptions, reap, reapable, sweep};
pub use retries::grant_retries;
pub use spawn::{note_session, start};
pub use steps::decide_gate;
pub use story::Teller;
pub use task::Task;
pub use tick::{Tick, tick};
pub use worktrees::{add_worktree, list_worktrees, restore, salvage};
