//! Running agents. Each attempt has a small supervisor process, which alone is its agent's parent.
//!
//! Clients and supervisors share only the files of a session's folder, which `attempt/layout.rs`
//! describes. The modules are in layers, and each uses only those on the lines above its own:
//!
//! | Modules | Their concern |
//! |---|---|
//! | `log`, `redact`, `roles`, `slurm`, `spend`, `verdict` | Parts that know nothing of attempts |
//! | `attempt` | An attempt's plan and files, whether it runs, and how it ended |
//! | `slots`, `locks`, `roster` | What the attempts of a station share |
//! | `provider` | Starting a supervisor as a process, in tmux or on Slurm |
//! | `client` | Asking, watching and stopping an attempt from outside |
//! | `launch` | Planning and starting attempts of every kind |
//! | `supervisor`, `keeper` | The processes that run an attempt |

mod attempt;
mod client;
mod keeper;
mod launch;
mod locks;
mod log;
mod provider;
mod redact;
mod roles;
mod roster;
mod slots;
mod slurm;
mod spend;
mod supervisor;
mod verdict;

pub use attempt::{Attempt, BatchJobState, Halt, Progress, provisioned, session_started};
pub use client::{
    AttemptEvent, ObserveOptions, PendingRequest, Probe, Reply, Tail, UnrecordedAgent,
};
pub use grid_model::report::{Liveness, Mode, Parent};
pub use keeper::run_keeper;
pub use launch::{
    NoteSession, ResidentRequest, StartRequest, agent_env, answer_hook, check_agent,
    forget_results, new_session_id, run_child, run_shadow, start, start_resident,
};
pub use provider::{Capabilities, capabilities, check_provider};
pub use roles::{FORK_ROLE, KEEPER_ROLE, SHADOW_ROLE, SUPERVISOR_ROLE};
pub use roster::{Closure, Roster};
pub use slots::Slots;
pub use spend::DaySpending;
pub use supervisor::supervise;
pub use verdict::problem_of;
