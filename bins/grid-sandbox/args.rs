//! The command line of `grid-sandbox`.

use std::ffi::OsString;

use clap::Parser;

/// Run a command in a bead's sandbox
///
/// The command sees and reaches what the bead's agent does, without the model and the agent's own
/// folder. It runs in the bead's worktree, with verify's environment, and may run beside the agent.
/// The commits that it makes on the bead's branch come home when the last sandbox there has ended.
///
/// Input: The command's own.
///
/// Output: The command's own, and its exit status. If the sandbox denied a host, a line on stderr
/// says so.
#[derive(Parser)]
#[command(
    name = "grid-sandbox",
    after_help = "Example:\n  grid-sandbox app-12 -- npm test\n  grid-sandbox app-12 -- bash"
)]
pub(crate) struct Args {
    /// A bead that has a worktree
    #[arg(value_name = "BEAD")]
    pub(crate) id: String,
    /// The program and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true)]
    pub(crate) command: Vec<OsString>,
}
