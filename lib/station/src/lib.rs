//! Where a station's things lie, and loading its settings.

mod branches;
mod bubblewrap;
mod commands;
pub mod database;
pub mod host;
mod load;
mod lookup;
mod own_files;
mod pipeline;
mod place;
mod pull_request_template;
mod python_path;
mod repository;
mod sandbox;
mod script;
pub mod settings_file;
mod station;
mod worktree_number;
mod worktrees_folder;

pub use branches::OwnBranches;
pub use bubblewrap::BUBBLEWRAP_OPTIONS;
pub use commands::AGENT_ACTOR_PREFIX;
pub use own_files::own_shell_command;
pub use pipeline::{Pipeline, STEP_VARIABLE};
pub use place::{Occupancy, Place, Substation, resolved};
pub use repository::Repository;
pub use sandbox::{
    Purpose, SANDBOX_FAILED, SANDBOX_FAILURE_WORDS, SANDBOX_ROLE, SandboxPlan, SandboxedAgent,
};
pub use script::{NOT_FOUND_STATUS, Script};
pub use station::{Invocation, Station};
