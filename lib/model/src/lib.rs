//! The values that all tools share: ids, beads, jobs, reports, errors and the settings' types.
//!
//! Nothing here touches the network or another process, and the disk only for the local time zone.

mod bead;
pub mod bead_fields;
mod branch;
mod budget;
pub mod critique;
pub mod cycle;
mod error;
pub mod forge_text;
mod host_rule;
mod id;
mod job;
pub mod log_excerpt;
pub mod planned;
pub mod pr;
mod program_version;
pub mod rehearsal;
pub mod report;
mod schema;
mod session;
pub mod settings;
pub mod signature;
mod stream;
pub mod template;
mod template_names;
pub mod text;
pub mod time;
mod versioned;
mod withheld;

pub use bead::{Bead, Dependency};
pub use branch::BranchPrefix;
pub use budget::{Allowance, NOTIONAL_DOLLARS, UNCAPPED_AGENT};
pub use error::{Cause, Code, Problem, Severity};
pub use host_rule::{Address, HostRule};
pub use id::{AttemptId, BeadId, derived_name};
pub use job::Job;
pub use program_version::ProgramVersion;
pub use schema::TimestampSchema;
pub use stream::{JsonObjects, count_json_values};
pub use versioned::Versioned;
