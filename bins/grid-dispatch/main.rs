//! The loop that asks what is next for each bead, chooses within the limits, and runs the sibling
//! tool. It does nothing that a script could not, and keeps nothing that outlasts it.

use std::process::ExitCode;

use anyhow::{Result, bail};
use grid_cli::Tool;
use grid_model::Code;
use grid_station::Station;

mod args;
mod backlog;
mod context;
mod dispatcher;
mod dry_run;
mod forecast;
mod history;
mod issues;
mod outcome;
mod periodic;
mod plan;
mod prospects;
mod rehearsals;
mod summary;
mod survey;
mod worker;
mod workers;

use args::Args;
use context::Until;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let mut invocation = args.filters.applied_to(&tool.invocation);
    if let Some(jobs) = args.jobs {
        invocation.overrides.push(format!("dispatch.jobs={jobs}"));
    }
    let station = Station::open(invocation)?;
    if station.settings.substation.is_empty() {
        let problem = Code::BadSettings.error("no prefix is owned, so no bead can be dispatched");
        bail!(problem.hint("run `grid init`"));
    }
    if args.keep_backlog {
        return dry_run::keep_backlog(&station);
    }
    if args.dry_run {
        return dry_run::print(tool, &station, args.listing);
    }
    let until = if args.once {
        Until::Once
    } else if args.drain {
        Until::Drained
    } else {
        Until::Interrupted
    };
    tool.show_times();
    dispatcher::run(tool, &station, until, !args.listing.is_table())
}
