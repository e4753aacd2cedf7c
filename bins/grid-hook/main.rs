use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_model::Code;
use grid_model::settings::AgentKind;

mod args;
mod install;

use args::{Agents, Args};
use install::Action;

/// Larger than any call that an agent makes.
const MAX_CALL_BYTES: usize = 64 << 20;

fn main() -> ExitCode {
    grid_cli::main_for_agents(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    match args {
        Args::Claude => answer_call(tool, AgentKind::Claude),
        Args::Codex => answer_call(tool, AgentKind::Codex),
        Args::Pi => answer_call(tool, AgentKind::Pi),
        _ if tool.is_relayed() => Err(Code::BadUsage.error("that is for a person to do").into()),
        Args::Install(agents) => edit_settings(tool, agents, Action::Install),
        Args::Uninstall(agents) => edit_settings(tool, agents, Action::Uninstall),
    }
}

fn answer_call(tool: &Tool, agent: AgentKind) -> Result<()> {
    let call = tool.read_text(MAX_CALL_BYTES);
    match grid_runtime::answer_hook(agent, call, &tool.invocation, grid_records::note_session) {
        Ok(Some(answer)) => tool.print(&answer),
        Ok(None) => Ok(()),
        // An agent takes exit status 2 as a denial, so no error may keep a code with that status.
        Err(error) => Err(Code::StepFailed.error(format!("{error:#}")).into()),
    }
}

fn edit_settings(tool: &Tool, agents: Agents, action: Action) -> Result<()> {
    let mut kinds = agents.kinds;
    if kinds.is_empty() {
        kinds = vec![AgentKind::Claude, AgentKind::Codex, AgentKind::Pi];
    }
    for edit in install::edit_hooks(&tool.invocation, &kinds, action)? {
        tool.print(&edit)?;
        if action == Action::Install
            && let Some(advice) = trust_advice(edit.agent)
        {
            tool.say(advice);
        }
    }
    Ok(())
}

/// What the user still has to do before an agent runs the installed hooks.
fn trust_advice(agent: AgentKind) -> Option<&'static str> {
    match agent {
        AgentKind::Codex => {
            Some("Codex runs a project's hooks only once you have trusted them: use /hooks there")
        }
        AgentKind::Pi => {
            Some("Pi loads a project's extensions only once you have trusted it: use /trust there")
        }
        _ => None,
    }
}
