//! The command line of `grid-land`.

use clap::Parser;
use grid_cli::Targets;
use grid_model::report::WithheldKind;

/// Commit what is left in a bead's worktree, verify it, push it and open the pull request
///
/// Run it twice, or kill it anywhere, and there is one commit, one branch and one pull request.
///
/// A guard holds back secrets, local files and other people's work. The repository's hooks and signing
/// always run. It never merges, and never pushes by force.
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
    /// Add `preview`, with what would be published and what would be held back, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Stop once the commit has passed the guard and verify, as for `grid-critic`
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) no_push: bool,
    /// Publish what is held back as secret, too_large, local_file, ignored_source, protected, stash,
    /// unfinished or unverified
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = parse_kind)]
    pub(crate) allow: Vec<WithheldKind>,
}

fn parse_kind(word: &str) -> Result<WithheldKind, String> {
    let kind: WithheldKind = grid_cli::parse_word(&word.trim().replace('-', "_"))?;
    if kind.can_be_allowed() { Ok(kind) } else { Err("grid never pushes that".into()) }
}
