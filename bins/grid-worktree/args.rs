//! The command line of `grid-worktree`.

use std::path::PathBuf;

use clap::Parser;
use grid_cli::{Listing, Targets};

/// Provide a git worktree for each bead
///
/// A bead's worktree is NAME.grid/SUBSTATION/BEAD beside the root checkout NAME, on the branch
/// grid/BEAD. It needs no settings: in any clone, an id's prefix names its substation.
///
/// Input: For `add`, jobs on stdin or ids as arguments. `restore` takes the ids of salvages or
/// beads.
///
/// Output: `add`, `restore` and `list` print one line for each job, with `worktree`. Listings are
/// tables on a terminal.
#[derive(Parser)]
#[command(
    name = "grid-worktree",
    after_help = "Example:\n  grid-worktree add app-12\n  bd ready --json | grid-worktree add"
)]
pub(crate) enum Args {
    /// Probe and fetch each substation's base branch, or add a substation to grid.toml
    Register {
        /// The substation: the prefix of its beads' ids
        name: Option<String>,
        /// Its root checkout, if that is not the station's own
        #[arg(long, value_name = "DIR", requires = "name")]
        root: Option<PathBuf>,
        /// Its base branch, if that is not the remote's default
        #[arg(long, value_name = "BRANCH", requires = "name")]
        base: Option<String>,
    },
    /// Report how fresh each root checkout is, and change nothing in it
    Check(Listing),
    /// Make each job's worktree at the remote's tip, or adopt the one that is there
    ///
    /// Prints each job with `worktree`. A branch that exists, here or on the remote, is adopted with
    /// its commits. Files named in .worktreeinclude are copied in, and worktree.setup is run.
    Add(Targets),
    /// List the worktrees with their branch, distance from the base, gates and size
    List(Listing),
    /// Keep spare checkouts ready, so that add has no files to write
    Warm {
        /// How many to keep for each repository; 0 removes them
        #[arg(long, value_name = "N", default_value_t = 1)]
        count: usize,
    },
    /// Bring back what grid-reap saved, as a worktree
    Restore {
        /// A salvage, or a bead for its newest one
        #[arg(value_name = "SALVAGE_OR_BEAD", required_unless_present = "list")]
        names: Vec<String>,
        /// List what is saved instead
        #[arg(long, conflicts_with = "names")]
        list: bool,
        #[command(flatten)]
        listing: Listing,
    },
}
