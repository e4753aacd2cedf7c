use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_control::Task;
use grid_model::Code;

mod args;
mod headless;

use args::Args;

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
