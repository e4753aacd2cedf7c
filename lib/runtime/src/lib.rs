//! Running agents. Each attempt has a small supervisor process, which alone is its agent's parent.
//!
//! Clients and supervisors share only the files of a session's folder, which `docs/supervision.md` describes.

mod attempt;
mod changes;
mod client;
mod context;
mod ending;
mod fork;
mod guest;
mod history;
mod hook;
mod log;
mod observe;
mod plan;
mod planner;
mod probe;
mod provider;
mod redact;
mod resident;
mod roster;
mod seat;
mod slots;
mod spend;
mod start;
mod supervisor;
mod verdict;

pub use attempt::Attempt;
pub use changes::ObserveOptions;
pub use client::{PendingRequest, Reply};
pub use ending::Halt;
pub use fork::{FORK_ROLE, run_child};
pub use grid_model::report::{Liveness, Mode, Parent};
pub use guest::{SHADOW_ROLE, run_shadow};
pub use history::{provisioned, session_started};
pub use hook::answer_hook;
pub use observe::{AttemptEvent, Tail};
pub use planner::NoteSession;
pub use probe::{Probe, Progress};
pub use provider::slurm::{BatchJobState, KEEPER_ROLE, run_keeper};
pub use provider::{Capabilities, capabilities, check_provider};
pub use resident::{ResidentRequest, start_resident};
pub use roster::{Closure, Roster};
pub use slots::Slots;
pub use spend::{next_day, spent_today};
pub use start::{StartRequest, agent_env, check_agent, forget_results, new_session_id, start};
pub use supervisor::{SUPERVISOR_ROLE, supervise};
pub use verdict::problem_of;
