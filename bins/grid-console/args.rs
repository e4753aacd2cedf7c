//! The command line of `grid-console`.

use clap::Parser;
use grid_mailbox::OperationId;

/// Watch and steer the station on one screen
///
/// It shows the sessions by stage, with what waits for you first, and each one's transcript, diff
/// and history. `?` lists the keys. `q` leaves, and the agents go on.
///
/// Given a text, it starts that task in a worktree of its own, with no bead. The same text again
/// goes on with the task while that is unfinished, and otherwise starts a new one.
///
/// Input: Keys from the terminal. With -p and no text, the task on stdin.
///
/// Output: The screen. With -p, the agent's output; with --json, the mailbox's events as JSON
/// Lines.
#[derive(Parser)]
#[command(
    name = "grid-console",
    after_help = "Example:\n  grid-console 'Fix the login page'\n  grid-console -p 'Explain the build' >notes"
)]
pub(crate) struct Args {
    /// A task to start; with -p and no text, stdin
    pub(crate) text: Option<String>,
    /// Show no screen: stream the agent's output, and exit with the task's outcome
    #[arg(short, long)]
    pub(crate) print: bool,
    /// Print the mailbox's events as JSON Lines instead
    #[arg(long, requires = "print")]
    pub(crate) json: bool,
    /// Name the task's operation; it is then done once, finished or not
    #[arg(long, value_name = "ID")]
    pub(crate) operation: Option<OperationId>,
}
