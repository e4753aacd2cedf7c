//! `grid-console -p`: one task, with no screen.

use std::thread;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_steps::Task;
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    /// What the agent writes.
    Text,
    /// The mailbox's events.
    Json,
}

pub(crate) fn run(tool: &Tool, station: &Station, task: &Task, format: Format) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let signals_handle = signals.handle();
    let outcome: Result<Option<Problem>> = thread::scope(|scope| {
        let canceller = scope.spawn(move || match signals.forever().next() {
            Some(_signal) => task.cancel(station),
            None => Ok(()),
        });
        let followed = start_and_follow(tool, station, task, format);
        signals_handle.close();
        let cancelled = canceller.join().unwrap_or(Ok(()));
        // An error in following comes first, whatever went wrong in cancelling.
        let failure = followed?;
        cancelled?;
        Ok(failure)
    });
    let left = task.leave(station);
    if let Some(failure) = outcome? {
        bail!(failure);
    }
    tool.say(&format!("the work is in its worktree; `grid-land {}` proposes it", task.bead));
    left
}

/// Prints the task's events until it ends, and returns its failure if it failed.
fn start_and_follow(
    tool: &Tool,
    station: &Station,
    task: &Task,
    format: Format,
) -> Result<Option<Problem>> {
    let attempt = task.begin(station)?;
    let followed = task.follow(station, &attempt, |event| {
        // Other tools end quietly on a closed pipe. Here it stops the task, so it is an error.
        print_event(tool, task, &event, format)
            .map_err(|error| Code::Io.error(Problem::of(&error).message).into())
    });
    if followed.is_err() {
        let _ = task.cancel(station);
    }
    followed
}

fn print_event(tool: &Tool, task: &Task, event: &Value, format: Format) -> Result<()> {
    if let Format::Json = format {
        return tool.print(event);
    }
    let field = |key: &str| event[key].as_str().unwrap_or("");
    match field("event") {
        "output" => tool.write(field("text").as_bytes())?,
        "approval" => tool.say(&format!(
            "{} waits for `grid-task approve {}`: {}",
            field("tool"),
            task.bead,
            field("subject")
        )),
        _ => {}
    }
    Ok(())
}
