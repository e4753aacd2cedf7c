//! The command line.

use std::time::Duration;

use clap::Parser;
use grid_cli::{Listing, Targets};

/// Run and supervise an agent in each bead's worktree
///
/// Each attempt has a supervisor of its own, which outlives this command. It holds one of the
/// station's job slots, keeps the output on disk, records the true exit, and leaves no process
/// behind. A session's id does wherever a bead's does.
///
/// Input: Jobs on stdin, or ids as arguments. The agent gets its prompt on its own stdin.
///
/// Output: One line for each job, with `session` and, once the agent has ended, `exit`. `logs`
/// prints the agent's output, and `events` prints JSON Lines. Listings are tables on a terminal.
#[derive(Parser)]
#[command(
    name = "grid-spawn",
    after_help = "Example:\n  grid-spawn run app-12\n  grid-spawn start app-13 -- make test\n  grid-spawn logs --follow app-13"
)]
pub(crate) enum Args {
    /// Start each job's agent, and print the job with `session`; refuse when no slot is free
    Start(Start),
    /// Wait until each agent and all that it started have ended, and print the job with `exit`
    Wait {
        #[command(flatten)]
        selection: Selection,
        /// First prove that a live supervisor is this station's, and record that
        #[arg(long)]
        adopt: bool,
    },
    /// Start and wait, for several jobs side by side, as slots come free
    Run(Start),
    /// End each agent and all that it started: SIGTERM, spawn.stop_grace, then SIGKILL
    Stop(Selection),
    /// Cancel a long-lived agent's turn; to a command or a screen, do what Ctrl-C would
    Interrupt(Targets),
    /// Give text to a long-lived or interactive session
    Send {
        /// The bead or session
        #[arg(value_name = "BEAD")]
        id: String,
        /// The text; without it, stdin
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// Wait this long for the agent to take it
        #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Show the last lines of the output, or of an interactive session's screen
    Peek {
        #[command(flatten)]
        targets: Targets,
        /// Show this many, up to 2000
        #[arg(long, short = 'n', value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..=2000))]
        lines: u16,
        /// Print the job, with the lines under `peek`
        #[arg(long)]
        json: bool,
    },
    /// Show the output of the latest attempt, with messages and tool calls in readable form
    Logs {
        #[command(flatten)]
        targets: Targets,
        /// Go on until the attempt ends
        #[arg(long, short)]
        follow: bool,
        /// Print the output as it was written
        #[arg(long)]
        raw: bool,
    },
    /// Print the latest attempt's events as JSON Lines: started, output, exited, died
    Events {
        #[command(flatten)]
        selection: Selection,
        /// Go on until the attempt ends
        #[arg(long, short)]
        follow: bool,
    },
    /// List the sessions, each with its state and the time of its last activity
    List {
        /// List only those that have a process alive
        #[arg(long)]
        running: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Join the screen of a session under tmux; Ctrl-B D leaves it
    Attach {
        /// The bead or session
        #[arg(value_name = "BEAD")]
        id: String,
    },
    /// List the providers, what each can do, and whether it is available
    Capabilities(Listing),
}

#[derive(clap::Args)]
pub(crate) struct Start {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Keep the agent for more input after the prompt, from `send` or grid-task
    #[arg(long)]
    pub(crate) long_lived: bool,
    /// Give it no prompt, so that it waits for its first input
    #[arg(long, requires = "long_lived")]
    pub(crate) no_prompt: bool,
    /// Run the agent's own screen, under tmux
    #[arg(long)]
    pub(crate) interactive: bool,
    /// Refuse unless the session is open, was not stopped, and has had exactly N attempts
    #[arg(long, value_name = "N")]
    pub(crate) after: Option<u32>,
    /// Run this instead of the agent in the settings
    #[arg(last = true)]
    pub(crate) command: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    pub(crate) targets: Targets,
    /// Take every session that has a process alive
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
}
