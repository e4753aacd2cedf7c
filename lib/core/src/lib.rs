//! What every grid tool shares: names, the job record, settings, the station's files, and the
//! doors through which commands are run and signals are sent.

mod bead;
pub mod clock;
pub mod custody;
pub mod database;
mod env;
mod error;
pub mod guard;
pub mod host;
mod id;
mod job;
mod lock;
pub mod os;
mod pipeline;
mod place;
pub mod pr;
pub mod process;
pub mod program;
pub mod record;
mod repository;
mod run;
mod schema;
pub mod settings;
mod station;
pub mod store;
mod stream;
pub mod template;
pub mod text;

pub use bead::Bead;
pub use env::Env;
pub use error::{Code, Problem, Severity};
pub use id::{AttemptId, BeadId, derived_name, random_hex};
pub use job::Job;
pub use lock::Lock;
pub use pipeline::Pipeline;
pub use place::{Occupancy, Place, Substation, resolved};
pub use repository::Repository;
pub use run::{Output, Run};
pub use schema::Moment;
pub use station::{Invocation, Station};
pub use stream::Records;
