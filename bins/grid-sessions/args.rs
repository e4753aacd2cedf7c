//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, value_parser};
use grid_cli::Listing;
use grid_transcripts::Harness;

pub(crate) const DEFAULT_POLL_MS: u64 = 250;

const EXAMPLE: &str = "Example:\n  grid-sessions list --workspace .\n  grid-sessions follow app-12\n  \
    echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"harness.v1.sessions.discover\"}' | grid-sessions serve";

/// Read and follow the conversations of Claude Code, Codex and Pi
///
/// It covers all that your user has had, whether or not grid started them, and needs no station. An
/// agent's files are only ever read. Within a station, a conversation that grid ran names its bead.
///
/// Input: The files in which the agents keep their conversations. `serve` reads JSON-RPC requests
/// on stdin.
///
/// Output: Text on a terminal, and otherwise JSON Lines. `serve` prints one response or
/// notification for each line.
#[derive(Parser)]
#[command(name = "grid-sessions", after_help = EXAMPLE)]
pub(crate) struct Args {
    /// Keep this tool's own files in DIR, and not in $XDG_STATE_HOME/grid
    #[arg(long, value_name = "DIR", global = true)]
    pub(crate) store: Option<PathBuf>,
    #[command(subcommand)]
    pub(crate) verb: Verb,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Speak harness.v1, as JSON-RPC on stdin and stdout, until stdin closes
    ///
    /// A client can also start agents, talk to them and answer their approvals. Those that it has
    /// started end with the server. No port is opened.
    Serve {
        /// Look at what agents are doing this often
        #[arg(long, value_name = "MS", default_value_t = DEFAULT_POLL_MS, value_parser = value_parser!(u64).range(10..=60_000))]
        poll_ms: u64,
    },
    /// List conversations, newest first
    List(List),
    /// Print a conversation, and then those of its subagents
    Show(Show),
    /// Print a conversation, and then what is added to it
    Follow(Show),
    /// Make a conversation smaller, with a prompt from which an agent can go on
    Reduce(Reduce),
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only the conversations of these beads
    #[arg(value_name = "BEAD")]
    pub(crate) beads: Vec<String>,
    /// Only those of claude, codex or pi
    #[arg(long, value_parser = Harness::named)]
    pub(crate) agent: Option<Harness>,
    /// Only those in DIR's repository and its worktrees or, with no repository, under DIR
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    /// Only those with TEXT in their id, title, folder or model, or in their first or last messages
    #[arg(long, value_name = "TEXT")]
    pub(crate) query: Option<String>,
    /// List those of subagents too
    #[arg(long)]
    pub(crate) subagents: bool,
    /// List at most N
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
    #[command(flatten)]
    pub(crate) listing: Listing,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    /// A bead, one of grid's sessions, or a conversation's id or the start of it
    pub(crate) id: String,
    /// Begin with only the last N messages
    #[arg(long, value_name = "N")]
    pub(crate) tail: Option<usize>,
    /// Keep the messages that a compaction has replaced
    #[arg(long)]
    pub(crate) history: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}

#[derive(clap::Args)]
pub(crate) struct Reduce {
    /// A bead, one of grid's sessions, or a conversation's id or the start of it
    pub(crate) id: String,
    /// The agent that will go on: claude, codex or pi; by default the same one
    #[arg(long, value_name = "AGENT", value_parser = Harness::named)]
    pub(crate) to: Option<Harness>,
    /// Leave the last N messages as they are; by default 6
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=128))]
    pub(crate) keep: Option<u8>,
    /// Print only the prompt, as on a terminal, to pipe it to an agent
    #[arg(long, conflicts_with = "json")]
    pub(crate) prompt: bool,
    #[command(flatten)]
    pub(crate) listing: Listing,
}
