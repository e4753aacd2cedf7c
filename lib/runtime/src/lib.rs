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

pub use attempt::{Attempt, Liveness};
pub use changes::Interest;
pub use client::{Pending, Reply};
pub use ending::Halt;
pub use fork::{FORK_ROLE, run_child};
pub use guest::{SHADOW_ROLE, shadow};
pub use history::{provisioned, session_started};
pub use hook::answer_hook;
pub use observe::{Event, Tail};
pub use plan::{Mode, Parent};
pub use probe::{Probe, Progress};
pub use provider::slurm::{JobState, KEEPER_ROLE, keep};
pub use provider::{Capabilities, capabilities, check_provider};
pub use resident::{Residence, reside};
pub use roster::{Closure, Roster};
pub use slots::Slots;
pub use spend::{Allowance, next_day, spent_today};
pub use start::{Request, agent_env, check_agent, new_session_id, start};
pub use supervisor::{SUPERVISOR_ROLE, supervise};
pub use verdict::problem_of;
