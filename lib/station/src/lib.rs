//! Where a station's things lie, and loading its settings.

mod commands;
pub mod database;
pub mod host;
mod load;
mod lookup;
mod pipeline;
mod place;
mod repository;
mod script;
pub mod settings_file;
mod station;

pub use commands::AGENT_ACTOR_PREFIX;
pub use pipeline::{Pipeline, STEP_VARIABLE};
pub use place::{Occupancy, Place, Substation, resolved};
pub use repository::Repository;
pub use script::Script;
pub use station::{Invocation, Station};
