use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::{Step, Targets, Tool};
use grid_control::Detail;

/// Commit what is left in a bead's worktree, verify it, push it and open the pull request
///
/// Reads jobs, and prints each with `land` and, where there is a forge, `pr`. Run it twice, or kill
/// it anywhere, and there is one commit, one branch and one pull request.
///
/// The repository's hooks and signing always run. It never merges, and never pushes by force.
#[derive(Parser)]
#[command(
    name = "grid-land",
    after_help = "Example:\n  grid-land -c land.verify='make test' app-12"
)]
struct Args {
    #[command(flatten)]
    targets: Targets,
}

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let step = Step::side_by_side(station.settings.dispatch.jobs.0);
    tool.jobs(&station, args.targets.ids, Detail::Text)?
        .each(step, |job| grid_control::land(&station, job))
}
