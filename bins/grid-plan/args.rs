//! The command line of `grid-plan`.

use std::path::PathBuf;

use clap::Parser;
use grid_cli::Listing;

/// Print a plan in Markdown, or the forge's labelled issues, as beads for `grid-beadw import`
///
/// In a plan, `#` is an epic and each `##` a bead, whose text is its description. A bead may have the
/// lines `After:`, `Priority:`, `Labels:` and `Acceptance criteria:`. A plan with a mistake is refused
/// as a whole. Importing it again after an edit changes only what has changed.
///
/// Input: The plan's file, or stdin. The ledger is only read.
///
/// Output: One line for each bead, in bd's form; on a terminal, a table.
#[derive(Parser)]
#[command(name = "grid-plan", after_help = "Example:\n  grid-plan plan.md | grid-beadw import")]
pub(crate) struct Args {
    /// The plan; without it, or with -, stdin is read
    #[arg(value_name = "FILE", conflicts_with = "issues")]
    pub(crate) file: Option<PathBuf>,
    /// Read the issues that have plan.label, and stop the beads of those that no longer do
    #[arg(long)]
    pub(crate) issues: bool,
    /// Print only the beads that an import would change
    #[arg(long)]
    pub(crate) changed: bool,
    /// Give the beads to this substation, if there are several
    #[arg(long)]
    pub(crate) prefix: Option<String>,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
