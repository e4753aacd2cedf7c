//! Planning and starting attempts: a bead's own, a child's, a guest's and a resident's.
//!
//! `start`, `child`, `guest` and `resident` each make an `AttemptSpec`. `planner` turns that into
//! a plan, and `spawn` hands the plan to a provider.

mod agent_env;
pub(crate) mod child;
mod command_line;
mod context;
mod guest;
pub(crate) mod hook;
mod planner;
mod power_cut;
mod resident;
mod sandbox;
mod spawn;
mod spec;
mod start;

pub use self::agent_env::{agent_env, check_agent};
pub use self::child::run_child;
pub use self::guest::run_shadow;
pub use self::hook::answer_hook;
pub use self::resident::start_resident;
pub use self::spec::{NoteSession, ResidentRequest, StartRequest};
pub use self::start::{forget_results, new_session_id, start};
