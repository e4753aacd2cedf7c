//! Shell completions for all of the tools, from what each one says of itself.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Command;
use grid_cli::{OUTLINE_ROLE, Outline};
use grid_model::Code;
use grid_station::Invocation;
use grid_sys::Run;
use grid_sys::program::{self, TOOLS};

use crate::args::Shell;

/// The script for one tool, or for all of them.
pub(crate) fn script(invocation: &Invocation, shell: Shell, only: Option<&str>) -> Result<String> {
    let mut script = String::new();
    for tool in TOOLS.into_iter().filter(|tool| only.is_none_or(|only| only == *tool)) {
        let mut command = command(invocation, tool)?;
        if tool == "grid" {
            for (other, verb) in TOOLS.map(|other| (other, other.strip_prefix("grid-"))) {
                let Some(verb) = verb else { continue };
                command = command.subcommand(self::command(invocation, other)?.name(verb));
            }
        }
        script += &generate(shell, command, tool);
    }
    Ok(script)
}

fn generate(shell: Shell, mut command: Command, tool: &str) -> String {
    let (shell, name) = match shell {
        // With a hyphen in the name, clap's script for bash never finds the options of a verb.
        Shell::Bash => (clap_complete::Shell::Bash, tool.replace('-', "_")),
        Shell::Zsh => (clap_complete::Shell::Zsh, tool.into()),
        Shell::Fish => (clap_complete::Shell::Fish, tool.into()),
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, &name, &mut script);
    String::from_utf8_lossy(&script)
        .replace(&format!(" default {name}\n"), &format!(" default {tool}\n"))
}

fn command(Invocation { exe, env, dir, .. }: &Invocation, tool: &str) -> Result<Command> {
    let run = Run::new(program::sibling(exe, tool, env), dir, env.clone(), Duration::from_secs(30));
    let said = run.arg(OUTLINE_ROLE).checked(Code::ProgramMissing)?;
    let outline: Outline = serde_json::from_slice(&said.stdout)
        .with_context(|| format!("{tool} is of another version"))?;
    Ok(outline.command())
}
