//! The command line of `grid-critic`.

use clap::Parser;
use grid_cli::Targets;

/// Have a second agent judge a bead's commit before it is pushed
///
/// The critic is `critic.agent` or `critic.command`. It works in a checkout that is thrown away, and
/// spends from the bead's budget. A change that it has judged is not judged again.
///
/// Findings fail the job with `changes_requested`, at most twice for a bead. After that, and where it
/// could not judge, the job goes on and the pull request says so.
///
/// Input: Jobs from `grid-land --no-push` on stdin, or ids as arguments.
///
/// Output: One line for each job, with `critique`.
#[derive(Parser)]
#[command(
    name = "grid-critic",
    after_help = "Example:\n  grid-critic app-12\n  grid-land --no-push app-12 | grid-critic | grid-land"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) targets: Targets,
}
