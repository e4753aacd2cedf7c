use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Step, Tool};
use grid_control::Detail;
use grid_model::Problem;

mod args;
mod report;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[grid_cli::Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    match args {
        Args::Register { name, root, base } => {
            if let Some(name) = &name {
                let root = root.map(|root| tool.invocation.dir.join(root));
                grid_station::settings_file::add_substation(
                    &station,
                    name,
                    root.as_deref(),
                    base.as_deref(),
                )?;
            }
            report::register(tool, &tool.station()?, name.as_deref())
        }
        Args::Check(listing) => report::check(tool, &station, listing),
        Args::Add(targets) => tool
            .jobs(&station, targets.ids, Detail::Text)?
            .each(Step::ONE_BY_ONE.doing("making its worktree"), |job| {
                grid_control::add_worktree(&station, job)
            }),
        Args::List(listing) => report::list(tool, &station, listing),
        Args::Warm { count } => report::warm(tool, &station, count),
        Args::Restore { list: true, listing, .. } => report::salvage(tool, &station, listing),
        Args::Restore { names, .. } => names.iter().try_for_each(|name| {
            let job = grid_control::restore(&station, name).unwrap_or_else(|error| {
                let mut job = grid_model::Job::new(&grid_model::Bead::named(name));
                tool.fail(&mut job, Problem::of(&error));
                job
            });
            tool.emit(&job)
        }),
    }
}
