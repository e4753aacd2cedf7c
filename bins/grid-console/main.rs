use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_model::Code;
use grid_station::Station;
use grid_steps::Task;

mod args;
mod headless;

use args::Args;
use headless::Format;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    if args.print {
        let format = if args.json { Format::Json } else { Format::Text };
        let task = requested_task(args, tool, station)?;
        return headless::run(tool, station, &task, format);
    }
    if !stdin().is_terminal() || !stdout().is_terminal() {
        bail!(
            Code::BadUsage
                .error("the screen needs a terminal")
                .hint("-p runs a task without one, and `grid-status` prints the sessions")
        );
    }
    let task = if args.text.is_none() && args.operation.is_none() {
        Task::abandoned(station)?
    } else {
        Some(requested_task(args, tool, station)?)
    };
    grid_console::run(station, task, |line| tool.say(line))
}

/// The task that the arguments or stdin give.
fn requested_task(args: Args, tool: &Tool, station: &Station) -> Result<Task> {
    let mut text = args.text;
    // A terminal is not read for the text, so there an operation's id stands for its earlier text.
    if let Some(operation) = &args.operation
        && stdin().is_terminal()
    {
        text = text.or(Task::text_of(station, operation)?);
    }
    Task::find(station, &tool.message(text)?, args.operation, args.print)
}
