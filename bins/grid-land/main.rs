use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::{Step, Targets, Tool};
use grid_control::Detail;
use grid_model::report::Land;
use grid_model::text;

/// Commit what is left in a bead's worktree, verify it, push it and open the pull request
///
/// Run it twice, or kill it anywhere, and there is one commit, one branch and one pull request.
///
/// The repository's hooks and signing always run. It never merges, and never pushes by force.
///
/// Input: Jobs on stdin, or ids as arguments.
///
/// Output: One line for each job, with `land` and, where there is a forge, `pr`.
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
    grid_cli::main_with_roles(&[grid_cli::Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let step = Step::side_by_side(station.settings.dispatch.jobs.0).doing("landing");
    tool.jobs(&station, args.targets.ids, Detail::Text)?
        .each(step, |job| {
        let landed = grid_control::land(&station, job);
        if let Some(land) = job.get::<Land>()?.filter(|land| !land.left_out.is_empty()) {
            let names = text::some_of(&land.left_out);
            tool.say(&format!("{}: verify or a hook changed {names}, which is not committed unless you `git add` it", job.id()?));
        }
        landed
    })
}
