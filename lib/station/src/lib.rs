//! Where a station's things lie, and loading its settings.

mod commands;
pub mod database;
pub mod host;
mod load;
mod lookup;
mod own_files;
mod pipeline;
mod place;
mod python_path;
mod repository;
mod script;
pub mod settings_file;
mod station;
mod worktrees_folder;

pub use commands::AGENT_ACTOR_PREFIX;
pub use own_files::own_shell_command;
pub use pipeline::{Pipeline, STEP_VARIABLE};
pub use place::{Occupancy, Place, Substation, resolved};
pub use repository::Repository;
pub use script::Script;
pub use station::{Invocation, Station};
