//! Building on branches that are not merged yet, with no checkout and no force.
//!
//! A stack base only moves forward, whatever happens to the branches that it was made from. So the
//! commit that a bead's branch has in common with it is where the bead's own change starts, and a
//! plain merge of it brings exactly what has changed beneath.

mod merge;
mod moving;
mod remote;
mod trial;

pub use merge::{Merged, OwnChange};
pub use remote::FetchedBase;
pub use trial::TrialOutcome;
