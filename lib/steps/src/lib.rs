//! The steps that take a bead from its claim to its close.
//!
//! Each step does its work and stores its own outcome in the bead's record, an error included. So a
//! job gives the same result from a pipe and by its id. No step decides what comes after it: that is
//! for `grid-lifecycle`.

mod approvals;
mod beads;
mod branch;
mod closed_prerequisites;
mod critic;
mod jobs;
mod land;
mod merges;
pub mod notify;
mod outcome;
mod pace;
mod pr;
mod pr_checks;
mod pr_update;
mod preflight;
mod prune;
mod ready;
mod reap;
mod spawn;
mod stack;
mod steering;
mod talk;
mod task;
mod tick;
mod tools;
mod wakeup;
mod worktrees;

pub use approvals::{Question, questions};
pub use beads::claims::{Release, claim, release};
pub use beads::edits::{close, create, delete, update};
pub use beads::gates::{GateDecision, OpenGate, open_gates};
pub use beads::session::{decide_at_gate, update_session};
pub use critic::criticize;
pub use jobs::{add_missing_text, job_with_text};
pub use land::{LandOptions, land};
pub use merges::release_merged_commits;
pub use outcome::{grant_tries, store_failure};
pub use pace::Pace;
pub use pr::{awaiting_merge, read_prs};
pub use pr_update::update_pr;
pub use preflight::{Preflight, ensure_may_land, has_forge};
pub use prune::{Freed, prune};
pub use ready::{Readiness, ReadyBead, ready};
pub use reap::{ReapCandidate, ReapOptions, reap, reap_candidates, sweep};
pub use spawn::{awaiting_restart, start, wait};
pub use stack::beginning::obstacle_to_stacks;
pub use stack::combine::{Combination, combine};
pub use stack::rehearse::{rehearsal_name, rehearse};
pub use stack::restack::{restack, stacked_beads};
pub use steering::{Taken, take, tell};
pub use task::Task;
pub use tick::{Obligation, Tick, tick};
pub use tools::{ToolRun, run_gate_decision, run_tool, tool_command};
pub use wakeup::{on_wakeup, wake_dispatcher};
pub use worktrees::{ListedWorktree, add_worktree, list_worktrees, restore, salvage};
