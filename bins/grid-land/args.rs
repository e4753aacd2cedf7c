//! The command line of `grid-land`.

use clap::Parser;
use grid_cli::Targets;

/// Commit what is left in a bead's worktree, verify it, push it and open the pull request
///
/// Run it twice, or kill it anywhere, and there is one commit, one branch and one pull request.
///
/// The repository's hooks and signing always run. It never merges, and never pushes by force.
///
/// Input: Jobs on stdin, or ids as arguments.
///
/// Output: One line for each job, with `land` and, where there is a forge, `pr`.
#[derive(Parser)]
#[command(
    name = "grid-land",
    after_help = "Example:\n  grid-land -c land.verify='make test' app-12"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) targets: Targets,
}
