//! One task with no screen.

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_control::Task;
use grid_model::{Code, Problem};
use grid_station::Station;
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub(crate) fn run(tool: &Tool, station: &Station, task: &Task, is_json: bool) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let handle = signals.handle();
    let outcome = std::thread::scope(|scope| {
        let cancel = scope.spawn(move || signals.forever().next().map(|_| task.call_off(station)));
        let followed = task.begin(station).and_then(|attempt| {
            task.follow(station, &attempt, |event| show(tool, task, &event, is_json))
                .inspect_err(|_| drop(task.call_off(station)))
        });
        handle.close();
        // The first error stands, whatever goes wrong while draining.
        let drained = cancel.join().ok().flatten().transpose();
        followed.and_then(|outcome| drained.map(|_| outcome))
    });
    let left = task.leave(station);
    match outcome? {
        Some(problem) => bail!(problem),
        None => {
            tool.say(&format!("the work is in its worktree; `grid-land {}` proposes it", task.bead))
        }
    }
    left
}

fn show(tool: &Tool, task: &Task, event: &Value, is_json: bool) -> Result<()> {
    let text = |key: &str| event[key].as_str().unwrap_or("");
    match text("event") {
        _ if is_json => tool.print(event),
        "output" => tool.write(text("text").as_bytes()),
        "approval" => {
            tool.say(&format!(
                "{} waits for `grid-task approve {}`: {}",
                text("tool"),
                task.bead,
                text("subject")
            ));
            Ok(())
        }
        _ => Ok(()),
    }
    // A reader that has gone ends the task, so it is no quiet end here.
    .map_err(|error| Code::Io.error(Problem::of(&error).message).into())
}
