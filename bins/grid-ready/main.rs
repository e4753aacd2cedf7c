use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_steps::{Readiness, ReadyBead};

mod args;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = grid_station::Station::open(args.filters.applied_to(&tool.invocation))?;
    if station.settings.substation.is_empty() {
        tool.say("no prefix is owned, so nothing is ready; `grid init` sets one");
    }
    let mut ready = grid_steps::ready(&station)?;
    let mut rows = Vec::new();
    // Judging a bead may fetch, so none is judged past the limit.
    while args.limit.is_none_or(|limit| rows.len() < limit)
        && let Some(found) = ready.next()
    {
        let ReadyBead { bead, readiness, .. } = &found;
        let id = bead.text("id");
        match readiness {
            Readiness::Ready => {
                let cells = [id.into(), bead.priority().to_string(), bead.text("title").into()];
                rows.push((found.job(&station), cells));
            }
            Readiness::Waits(reason) => tool.say(&format!("{id} waits: {reason}")),
            Readiness::Unknown(problem) => tool.complain(id, problem),
        }
    }
    args.listing.jobs(tool, ["BEAD", "PRIORITY", "TITLE"], rows)
}
