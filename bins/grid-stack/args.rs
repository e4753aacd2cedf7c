//! The command line of `grid-stack`.

use clap::Parser;
use grid_cli::{Listing, Targets};

/// Keep open branches in order: restack them, rehearse their merges, or combine them
///
/// With stack.depth above 0, a bead begins on prerequisites that are still in review. Its pull
/// request is a draft on grid/base/BEAD until they are merged. grid-stack pushes only merges of what
/// is public already. It never pushes by force, and never merges a pull request.
///
/// Input: For `restack`, jobs on stdin or ids as arguments. With neither, it takes every stacked
/// bead. `rehearse` and `combine` take every bead in review.
///
/// Output: `restack` prints one line for each job, with `next`. `rehearse` and `combine` print one
/// object for each substation; on a terminal, a report.
#[derive(Parser)]
#[command(
    name = "grid-stack",
    after_help = "Example:\n  grid-stack restack | grid-beadw session\n  grid-stack rehearse"
)]
pub(crate) enum Args {
    /// Bring each branch up to date with the beads beneath it, if that is due
    ///
    /// It follows a prerequisite's new commits and its merge by any method, and verifies a tree that
    /// is new. Once all prerequisites are merged, it retargets the pull request and marks it ready.
    /// After a conflict or a failed verify, `grid-beadw session` starts a round.
    Restack(Targets),
    /// Fold all open branches onto the base, verify the result once, and print the merge order
    ///
    /// If the result fails, it verifies the base alone, and then bisects for the two beads that do
    /// not go together. It exits 1 after a conflict or a failure.
    Rehearse {
        /// Stack the later of two such beads on the earlier, so that it gets a round
        #[arg(long)]
        mend: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Rehearse, and propose the whole as one pull request whose merge closes its beads
    Combine(Listing),
}
