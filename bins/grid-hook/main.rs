use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_model::settings::AgentKind;

mod args;
mod install;

use args::{Agents, Args};

/// Larger than any call that an agent makes.
const MAX_CALL_BYTES: usize = 64 << 20;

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
