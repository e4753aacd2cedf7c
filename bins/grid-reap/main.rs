use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Role, Tool};
use grid_control::{Detail, ReapOptions};
use grid_model::Job;
use grid_model::report::{Reap, word};
use grid_station::{Invocation, Station};

mod args;

use args::Args;

fn main() -> ExitCode {
    let sweep = Role { flag: grid_git::SWEEP_ROLE, play: empty_trash };
    grid_cli::main_with_roles(&[Role::GUARD, sweep], run)
}

/// Empties a substation's trash. The arguments are its name, and then the overrides of settings.
fn empty_trash(arguments: &[std::ffi::OsString]) -> Result<u8> {
    let mut words = arguments.iter().map(|word| word.to_string_lossy().into_owned());
    let substation = words.next().unwrap_or_default();
    let station =
        Station::open(Invocation { overrides: words.collect(), ..grid_cli::invocation() })?;
    grid_git::Repo::open(&station, &station.substation(&substation)?)?.sweep()?;
    Ok(0)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let jobs = if args.all {
        let mut ids = Vec::new();
        for (place, spared) in grid_control::reapable(&station, &tool.invocation.dir)? {
            match spared {
                Some(why) => tool.say(&format!("{} is left alone: {why}", place.bead)),
                None => ids.push(place.bead.to_string()),
            }
        }
        tool.jobs_named(&station, ids, Detail::Noted)
    } else {
        tool.jobs(&station, args.targets.ids, Detail::Noted)?
    };
    let options = ReapOptions { dry_run: args.dry_run, allow: &args.allow, is_patient: !args.all };
    let mut has_swept = false;
    let sweep = |substations: BTreeSet<_>| {
        if args.dry_run { Ok(()) } else { grid_control::sweep(&station, substations, args.wait) }
    };
    let print = |jobs: Vec<Job>| {
        args.listing.jobs(tool, ["BEAD", "OUTCOME", "WHY"], jobs.into_iter().map(row).collect())
    };
    let reap = |jobs: &mut [&mut Job]| {
        let (problems, substations) = grid_control::reap(&station, jobs, options);
        for salvage in jobs.iter().filter_map(|job| job.get::<Reap>().ok()??.salvage) {
            tool.say(&format!(
                "saved as {}; `{}` brings it back",
                salvage.reference, salvage.restore
            ));
        }
        if !jobs.is_empty() || !has_swept && args.all {
            sweep(substations)
                .unwrap_or_else(|error| tool.complain("", &grid_model::Problem::of(&error)));
            has_swept = true;
        }
        problems
    };
    jobs.in_batches(grid_git::batch_size(), reap, print)
}

fn row(job: Job) -> (Job, [String; 3]) {
    let outcome = word(job.get::<Reap>().ok().flatten().map(|reap| reap.outcome));
    let why = job.error().map(|error| error.code).unwrap_or_default();
    let id = job.bead().unwrap_or_default().text("id").into();
    (job, [id, outcome, why])
}
