//! The command line of `grid-reap`.

use clap::Parser;
use grid_cli::{Listing, Targets};
use grid_git::GateName;

/// Remove the worktrees that are safe to remove
///
/// A worktree goes only when three gates are clear: nothing
/// is uncommitted, nothing is unpushed, and nothing is stashed. A probe that fails blocks, and so do
/// a running agent, a lock and an unfinished git operation.
///
/// Whatever exists nowhere else is saved first, and `grid-worktree restore` brings it back.
///
/// Input: Jobs on stdin, or ids as arguments, or --all.
///
/// Output: One line for each job, with `reap`: the outcome, the gates and what was saved. On a
/// terminal, a table.
#[derive(Parser)]
#[command(
    name = "grid-reap",
    after_help = "Example:\n  grid-reap --all --dry-run\n  grid-reap app-12 --allow uncommitted"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Take every worktree, but for those of claimed beads that have not landed
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
    /// Give the same verdicts, and remove nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Remove in spite of these gates: uncommitted, unpushed, stashed
    #[arg(long, value_name = "GATES", value_delimiter = ',')]
    pub(crate) allow: Vec<GateName>,
    /// Return only when the disk is free, instead of deleting in the background
    #[arg(long)]
    pub(crate) wait: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
