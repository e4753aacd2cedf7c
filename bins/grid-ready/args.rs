//! The command line of `grid-ready`.

use clap::Parser;
use grid_cli::Listing;

/// Print the ready beads that this station owns, as jobs
///
/// A bead is ready when it is open, assigned to nobody, of a type in dispatch.types, and when the
/// changes of its prerequisites are in the base branch. The most urgent come first, and then the
/// oldest. The ledger is only read.
///
/// With stack.depth above 0, a prerequisite may still be in review, and the job then has `stack`.
/// Within a priority, the bead that the longest chain waits for comes first.
///
/// Input: The ledger. stdin is not read.
///
/// Output: One line for each ready bead: a job with `bead`.
#[derive(Parser)]
#[command(name = "grid-ready", after_help = "Example:\n  grid-ready --limit 2 | grid-beadw claim")]
pub(crate) struct Args {
    /// Print at most N
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    #[command(flatten)]
    pub(crate) filters: grid_cli::Filters,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
