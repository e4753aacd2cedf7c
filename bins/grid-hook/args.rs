//! The command line of `grid-hook`.

use clap::Parser;
use grid_model::settings::AgentKind;

/// Be the hook that agents call
///
/// It reads the agent's call on stdin, hands it to the session's owner, and prints the answer in that
/// agent's format. A call that guards a tool is denied when the owner cannot be reached. Outside a
/// station everything passes. Sessions that grid starts have these hooks already; `install` gives
/// them to agents that are started by hand in this checkout.
///
/// Input: One call of the agent on stdin, as JSON. `install` and `uninstall` read nothing.
///
/// Output: The decision as that agent's JSON, or nothing where there is none. `install` and
/// `uninstall` print one line of JSON for each file.
#[derive(Parser)]
#[command(
    name = "grid-hook",
    after_help = "Example:\n  grid-hook install claude\n  grid-hook uninstall"
)]
pub(crate) enum Args {
    /// Answer a call of Claude Code's hooks
    Claude,
    /// Answer a call of Codex's hooks
    Codex,
    /// Answer a call of grid's extension for Pi
    Pi,
    /// Add grid's hooks to this checkout's agent settings, and print each file
    Install(Agents),
    /// Take them out again, and leave all else as it was
    Uninstall(Agents),
}

#[derive(clap::Args)]
pub(crate) struct Agents {
    /// claude, codex or pi; without any, all three
    #[arg(value_name = "AGENT", value_parser = grid_cli::parse_word::<AgentKind>)]
    pub(crate) kinds: Vec<AgentKind>,
}
