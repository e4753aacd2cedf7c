use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Role, Tool};
use grid_model::report::Land;
use grid_model::text;

mod args;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    tool.after_output(station, grid_steps::notify::deliver_own);
    let jobs = tool.jobs(station, args.targets.ids)?;
    let jobs =
        jobs.looked_up_by(grid_steps::job_with_text).completed_by(grid_steps::add_missing_text);
    jobs.each(Handling::side_by_side(station.settings.dispatch.jobs.0).doing("landing"), |job| {
        let landed = grid_steps::land(station, job);
        if let Some(land) = job.get::<Land>()?
            && !land.left_out.is_empty()
        {
            let names = text::some_of(&land.left_out);
            let warning = "which is not committed unless you `git add` it";
            tool.say(&format!("{}: verify or a hook changed {names}, {warning}", job.id()?));
        }
        landed
    })
}
