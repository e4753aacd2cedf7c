use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::Tool;
use grid_model::settings::AgentKind;

mod install;

/// Larger than any call that an agent makes.
const MAX_CALL_BYTES: usize = 64 << 20;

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
enum Args {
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
struct Agents {
    /// claude, codex or pi; without any, all three
    #[arg(value_name = "AGENT", value_parser = grid_cli::parse_word::<AgentKind>)]
    kinds: Vec<AgentKind>,
}

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let kind = match args {
        Args::Claude => AgentKind::Claude,
        Args::Codex => AgentKind::Codex,
        Args::Pi => AgentKind::Pi,
        Args::Install(agents) => return edit(tool, agents, true),
        Args::Uninstall(agents) => return edit(tool, agents, false),
    };
    match grid_runtime::answer_hook(
        kind,
        tool.read_text(MAX_CALL_BYTES),
        &tool.invocation,
        grid_control::note_session,
    ) {
        Ok(answer) => answer.map_or(Ok(()), |answer| tool.print(&answer)),
        // To an agent, any status of 2 is a denial.
        Err(error) => Err(grid_model::Code::StepFailed.error(format!("{error:#}")).into()),
    }
}

fn edit(tool: &Tool, Agents { mut kinds }: Agents, installs: bool) -> Result<()> {
    if kinds.is_empty() {
        kinds = vec![AgentKind::Claude, AgentKind::Codex, AgentKind::Pi];
    }
    let action = if installs { install::Action::Install } else { install::Action::Uninstall };
    for edited in install::edit_hooks(&tool.invocation, &kinds, action)? {
        tool.print(&edited)?;
        match edited.agent {
            AgentKind::Codex if installs => tool.say(
                "Codex runs a project's hooks only once you have trusted them: use /hooks there",
            ),
            AgentKind::Pi if installs => tool.say(
                "Pi loads a project's extensions only once you have trusted it: use /trust there",
            ),
            _ => {}
        }
    }
    Ok(())
}
