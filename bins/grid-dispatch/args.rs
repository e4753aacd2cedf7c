//! The command line of `grid-dispatch`.

use clap::Parser;
use grid_cli::Listing;

/// Take ready beads to merged pull requests, by running the other tools in a loop
///
/// Each bead goes through grid-beadw claim, grid-worktree add, grid-spawn, grid-land, grid-reap and
/// grid-beadw session. grid-pr then follows its pull request: a red check, a review or a conflict
/// sends it back to its agent, and a merge closes it. grid never merges.
///
/// Ctrl-C stops the dispatching, and the agents go on. The next dispatcher lands their work. A
/// station has one dispatcher at a time; bd has no lock across machines, so run one for each prefix.
///
/// Input: The ledger, the station and grid.toml. stdin is not read.
///
/// Output: Unless stdout is a terminal, one line for each job when it comes to rest. With
/// --dry-run, each bead with `plan` and `next`. Progress and a summary go to stderr.
#[derive(Parser)]
#[command(name = "grid-dispatch", after_help = "Example:\n  grid-dispatch --drain --jobs 2")]
pub(crate) struct Args {
    /// Start what can start now, and end when those beads have ended
    #[arg(long, conflicts_with = "drain")]
    pub(crate) once: bool,
    /// End when nothing runs and nothing can start
    #[arg(long)]
    pub(crate) drain: bool,
    /// Run at most N agents at once
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<usize>,
    #[command(flatten)]
    pub(crate) filters: grid_cli::Filters,
    /// Print each bead with `plan`: what would be done now, or why it waits; on a terminal, the whole night
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Keep a look at the backlog for grid-status
    #[arg(long, hide = true)]
    pub(crate) keep_backlog: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
