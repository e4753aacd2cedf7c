//! Turning a plan in Markdown, or a forge's issues, into beads for `grid-beadw import`.
//!
//! Nothing here writes the ledger. Each bead gets the same id every time, so importing it again doubles
//! nothing.

mod bead;
mod fields;
mod issues;
mod outline;
mod plan;
mod references;

pub use bead::{Planned, Target};
pub use issues::from_issues;
pub use plan::from_markdown;
