//! The command line of `grid-status`.

use clap::Parser;
use grid_cli::Listing;

/// Say what needs you, what is to be reviewed, what runs and what waits, and what it cost
///
/// It shows the sessions that are not closed. Whether something runs comes from locks and the
/// process table, never from a record. Only the backlog takes the ledger, which gets two seconds.
///
/// Input: The station's files, its locks and the process table. stdin is not read.
///
/// Output: One screen on a terminal. Otherwise one line for each session: a job with `execution`,
/// `standing`, `next` and `spend`. --follow adds `publication`, and a line for the station.
#[derive(Parser)]
#[command(
    name = "grid-status",
    after_help = "Example:\n  grid-status --follow\n  grid-status --json | jq -r 'select(.execution.stalled).bead.id'"
)]
pub(crate) struct Args {
    /// Show closed sessions too, and more of the backlog
    #[arg(long)]
    pub(crate) all: bool,
    /// Print a snapshot, and then each change
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Print the screen as a brief in Markdown
    #[arg(long, conflicts_with_all = ["follow", "json"])]
    pub(crate) markdown: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
