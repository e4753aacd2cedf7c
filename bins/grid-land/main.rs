use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Step, Tool};
use grid_control::Detail;
use grid_model::report::Land;
use grid_model::text;

mod args;

use args::Args;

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
