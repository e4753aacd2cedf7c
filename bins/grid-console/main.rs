use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use grid_cli::Tool;
use grid_control::Task;
use grid_mailbox::OperationId;
use grid_model::Code;

mod headless;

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
struct Args {
    /// A task to start; with -p and no text, stdin
    text: Option<String>,
    /// Show no screen: stream the agent's output, and exit with the task's outcome
    #[arg(short, long)]
    print: bool,
    /// Print the mailbox's events as JSON Lines instead
    #[arg(long, requires = "print")]
    json: bool,
    /// Name the task's operation; it is then done once, finished or not
    #[arg(long, value_name = "ID")]
    operation: Option<OperationId>,
}

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(Args { text, print, json, operation }: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    if !(print || stdin().is_terminal() && stdout().is_terminal()) {
        bail!(
            Code::BadUsage
                .error("the screen needs a terminal")
                .hint("-p runs a task without one, and `grid-status` prints the sessions")
        );
    }
    let known = operation
        .as_ref()
        .filter(|_| stdin().is_terminal())
        .map(|id| Task::text_of(station, id))
        .transpose()?;
    let task = match (text.or(known.flatten()), operation) {
        (None, None) if !print => Task::abandoned(station)?,
        (text, operation) => Some(Task::find(station, &tool.message(text)?, operation, print)?),
    };
    match task {
        Some(task) if print => headless::run(tool, station, &task, json),
        task => grid_console::run(station, task, |words| tool.say(words)),
    }
}
