use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Role, Tool};
use grid_model::report::{Reap, word};
use grid_model::{Job, Problem};
use grid_station::{Invocation, Station};
use grid_steps::{ReapCandidate, ReapOptions};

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
    let station = &tool.station()?;
    tool.after_output(station, grid_steps::notify::deliver_own);
    let jobs = if args.all {
        let mut ids = Vec::new();
        for ReapCandidate { bead, spared } in
            grid_steps::reap_candidates(station, &tool.invocation.dir)?
        {
            match spared {
                Some(why) => tool.say(&format!("{bead} is left alone: {why}")),
                None => ids.push(bead),
            }
        }
        if !args.dry_run {
            grid_steps::release_merged_commits(station);
        }
        tool.jobs_named(station, ids)
    } else {
        tool.jobs(station, args.targets.ids)?
    };
    let options = ReapOptions { dry_run: args.dry_run, allow: &args.allow, is_patient: !args.all };
    // With --all the trash is emptied even if there is no worktree.
    let mut owes_sweep = args.all;
    let reap = |jobs: &mut [&mut Job]| {
        let problems = grid_steps::reap(station, jobs, options);
        for salvage in jobs.iter().filter_map(|job| job.get::<Reap>().ok()??.salvage) {
            tool.say(&format!(
                "saved as {}; `{}` brings it back",
                salvage.reference, salvage.restore
            ));
        }
        if !args.dry_run
            && (owes_sweep || !jobs.is_empty())
            && let Err(error) = grid_steps::sweep(station, jobs, args.wait)
        {
            tool.complain("", &Problem::of(&error));
        }
        owes_sweep = false;
        problems
    };
    let print = |jobs: Vec<Job>| {
        args.listing.jobs(tool, ["BEAD", "OUTCOME", "WHY"], jobs.into_iter().map(row).collect())
    };
    jobs.looked_up_by(grid_records::job_for).in_batches(grid_git::batch_size(), reap, print)
}

fn row(job: Job) -> (Job, [String; 3]) {
    let outcome = word(job.get::<Reap>().ok().flatten().map(|reap| reap.outcome));
    let why = job.error().map(|error| error.code).unwrap_or_default();
    let id = job.bead().unwrap_or_default().text("id").into();
    (job, [id, outcome, why])
}
