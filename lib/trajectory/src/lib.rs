//! The trajectory: the append-only log of what happened in a station.
//!
//! The trajectory is history, and never evidence that something runs. Beside the records it keeps an
//! index of those that are still open, so that repair and status cost the same however long the
//! history is.

mod dropped;
mod effect;
mod entry;
mod query;
mod stats;
mod store;
mod verify;

pub use dropped::take_dropped;
pub use effect::{Effect, EffectOutcome};
pub use entry::{About, Entry, Kind, Provenance, Record, Topic};
pub use query::Filter;
pub use stats::{Span, Stats};
pub use store::Trajectory;
pub use verify::Violation;
