//! Shell completions for all of the tools, from the outline that each one prints of itself.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Command;
use grid_cli::{BEADS_PLACEHOLDER, OUTLINE_ROLE, Outline};
use grid_model::Code;
use grid_station::{Invocation, Station};
use grid_sys::Run;
use grid_sys::program::{self, TOOLS};

use crate::args::Shell;

const LIST_BEADS: &str = "grid complete-beads 2>/dev/null";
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

fn takes_beads(command: &Command) -> bool {
    let mut choices = command.get_positionals().flat_map(|arg| arg.get_possible_values());
    choices.any(|choice| choice.get_name() == BEADS_PLACEHOLDER)
}

/// The lines that offer beads after these verbs. clap's script for fish has no positional arguments.
fn beads_for_fish(command: &Command, tool: &str, conditions: &str) -> String {
    let mut lines = String::new();
    if takes_beads(command) {
        lines += &format!("complete -c {tool} -f -a '({LIST_BEADS})'{conditions}\n");
    }
    for verb in command.get_subcommands() {
        let conditions =
            format!("{conditions} -n '__fish_seen_subcommand_from {}'", verb.get_name());
        lines += &beads_for_fish(verb, tool, &conditions);
    }
    lines
}

fn generate(shell: Shell, mut command: Command, tool: &str) -> String {
    let for_fish = beads_for_fish(&command, tool, "");
    let mut generate_as = |shell: clap_complete::Shell, name: &str| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, name, &mut script);
        String::from_utf8_lossy(&script).into_owned()
    };
    match shell {
        Shell::Zsh => generate_as(clap_complete::Shell::Zsh, tool)
            .replace(&format!("({BEADS_PLACEHOLDER})"), &format!("{{compadd -- $({LIST_BEADS})}}")),
        Shell::Fish => generate_as(clap_complete::Shell::Fish, tool) + &for_fish,
        Shell::Bash => {
            // With a hyphen in the name, clap's script never finds the options of a verb. So the
            // real name goes only into the `complete ... -o default NAME` lines that register it.
            let name = tool.replace('-', "_");
            generate_as(clap_complete::Shell::Bash, &name)
                .replace(&format!(" default {name}\n"), &format!(" default {tool}\n"))
                .replace(BEADS_PLACEHOLDER, &format!("$({LIST_BEADS})"))
        }
    }
}

/// The ids of the claimed beads and of the backlog's first, one on each line.
pub(crate) fn bead_ids(station: &Station) -> Result<String> {
    let mut ids = Vec::from_iter(grid_records::active(station)?.iter().map(|it| it.id.to_string()));
    let backlog = grid_records::backlog::look(station).backlog;
    ids.extend(
        backlog.into_iter().flat_map(|backlog| backlog.first).map(|item| item.id.to_string()),
    );
    Ok(ids.iter().map(|id| format!("{id}\n")).collect())
}
