use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Role, Tool};
use grid_model::{Bead, Job, Problem};
use grid_station::{Station, settings_file};

mod args;
mod report;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    match args {
        Args::Register { name, root, base } => {
            if let Some(name) = &name {
                let root = root.map(|root| tool.invocation.dir.join(root));
                settings_file::add_substation(&station, name, root.as_deref(), base.as_deref())?;
            }
            report::register(tool, &tool.station()?, name.as_deref())
        }
        Args::Check(listing) => report::check(tool, &station, listing),
        Args::Add(targets) => {
            tool.after_output(&station, grid_steps::notify::deliver_own);
            tool.jobs(&station, targets.ids)?
                .looked_up_by(grid_steps::job_with_text)
                .completed_by(grid_steps::add_missing_text)
                .each(Handling::ONE_BY_ONE.doing("making its worktree"), |job| {
                    grid_steps::add_worktree(&station, job)
                })
        }
        Args::List(listing) => report::list(tool, &station, listing),
        Args::Warm { count } => report::warm(tool, &station, count),
        Args::Restore { list: true, listing, .. } => report::salvage(tool, &station, listing),
        Args::Restore { names, .. } => restore(tool, &station, &names),
    }
}

fn restore(tool: &Tool, station: &Station, names: &[String]) -> Result<()> {
    for name in names {
        let job = grid_steps::restore(station, name).unwrap_or_else(|error| {
            let mut job = Job::new(&Bead::named(name));
            tool.fail(&mut job, Problem::of(&error));
            job
        });
        tool.emit(&job)?;
    }
    Ok(())
}
