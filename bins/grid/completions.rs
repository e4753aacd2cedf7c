//! Shell completions for all of the tools, from the outline that each one prints of itself.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Command;
use grid_cli::{OUTLINE_ROLE, Outline};
use grid_model::Code;
use grid_station::Invocation;
use grid_sys::Run;
use grid_sys::program::{self, TOOLS};

use crate::args::Shell;

const OUTLINE_TIMEOUT: Duration = Duration::from_secs(30);

/// The script for one tool, or for all of them.
pub(crate) fn script(invocation: &Invocation, shell: Shell, only: Option<&str>) -> Result<String> {
    let mut script = String::new();
    for tool in TOOLS {
        if only.is_some_and(|only| only != tool) {
            continue;
        }
        let mut command = command_of(invocation, tool)?;
        if tool == "grid" {
            command = with_tools_as_verbs(invocation, command)?;
        }
        script += &generate(shell, command, tool);
    }
    Ok(script)
}

/// `grid X` runs grid-X, so it completes as that tool does.
fn with_tools_as_verbs(invocation: &Invocation, mut grid: Command) -> Result<Command> {
    for tool in TOOLS {
        if let Some(verb) = tool.strip_prefix("grid-") {
            grid = grid.subcommand(command_of(invocation, tool)?.name(verb));
        }
    }
    Ok(grid)
}

/// Asks a tool for its verbs and options.
fn command_of(invocation: &Invocation, tool: &str) -> Result<Command> {
    let program = program::sibling(&invocation.exe, tool, &invocation.env);
    let output = Run::new(program, &invocation.dir, invocation.env.clone(), OUTLINE_TIMEOUT)
        .arg(OUTLINE_ROLE)
        .checked(Code::ProgramMissing)?;
    let outline: Outline = serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{tool} is of another version"))?;
    Ok(outline.command())
}

fn generate(shell: Shell, mut command: Command, tool: &str) -> String {
    let mut generate_as = |shell: clap_complete::Shell, name: &str| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, name, &mut script);
        String::from_utf8_lossy(&script).into_owned()
    };
    match shell {
        Shell::Zsh => generate_as(clap_complete::Shell::Zsh, tool),
        Shell::Fish => generate_as(clap_complete::Shell::Fish, tool),
        Shell::Bash => {
            // With a hyphen in the name, clap's script never finds the options of a verb. So the
            // real name goes only into the `complete ... -o default NAME` lines that register it.
            let name = tool.replace('-', "_");
            generate_as(clap_complete::Shell::Bash, &name)
                .replace(&format!(" default {name}\n"), &format!(" default {tool}\n"))
        }
    }
}
