//! The command line of `grid-pr`.

use clap::Parser;
use grid_cli::{Listing, Targets};

/// Read each job's pull request: its state, head, mergeability, checks and unresolved review threads
///
/// With no forge, git alone tells whether the branch has been
/// merged, by a squash or a rebase too, and whether it conflicts with the base.
///
/// Without --update it only reads. `grid-beadw session` acts on what it finds: a round, a gate, or the
/// bead's close.
///
/// Input: Jobs on stdin, or ids as arguments, or --all.
///
/// Output: One line for each job, with `pr`; on a terminal, a table.
#[derive(Parser)]
#[command(
    name = "grid-pr",
    after_help = "Example:\n  grid-pr app-12\n  grid-pr --all | grid-beadw session"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Take every claimed bead whose work has landed
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
    /// Also do on the forge what is owed to each pull request
    #[arg(long)]
    pub(crate) update: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
