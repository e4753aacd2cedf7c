use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_model::pr::{CheckState, Report};
use grid_model::report::{Pr, word};
use grid_model::{Job, Problem};
use grid_station::Station;

mod args;

use args::Args;

/// The jobs that have already arrived are asked about together, up to this many.
const BATCH: usize = 1000;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    let jobs = if args.all {
        tool.jobs_named(station, grid_steps::awaiting_merge(station)?)
    } else {
        tool.jobs(station, args.targets.ids)?
    };
    let print = |jobs: Vec<Job>| {
        let headings = ["BEAD", "STATE", "CHECKS", "MERGEABLE", "PULL REQUEST"];
        args.listing.jobs(tool, headings, jobs.into_iter().map(row).collect())
    };
    jobs.looked_up_by(grid_records::job_for).in_batches(
        BATCH,
        |jobs| {
            let mut problems = grid_steps::read_prs(station, jobs);
            for (job, problem) in jobs.iter_mut().zip(&mut problems) {
                if args.update && problem.is_none() {
                    *problem = update(tool, station, job).err().map(|error| Problem::of(&error));
                }
            }
            problems
        },
        print,
    )
}

fn update(tool: &Tool, station: &Station, job: &mut Job) -> Result<()> {
    for done in grid_steps::update_pr(station, job)? {
        tool.say(&format!("{}: {done}", job.id()?));
    }
    Ok(())
}

fn row(job: Job) -> (Job, [String; 5]) {
    let id = job.bead().unwrap_or_default().text("id").into();
    let cells = match job.get::<Pr>() {
        Ok(Some(pr)) if job.error().is_none() => {
            let checks = word(pr.report.as_ref().and_then(worst_check));
            let mergeable = word(pr.report.as_ref().map(|report| &report.mergeable));
            [id, word(pr.state), checks, mergeable, pr.name().unwrap_or_default()]
        }
        _ => [id, "not read".into(), String::new(), String::new(), String::new()],
    };
    (job, cells)
}

fn worst_check(report: &Report) -> Option<CheckState> {
    let mut worst_first = [CheckState::Failed, CheckState::Pending, CheckState::Passed].into_iter();
    worst_first.find(|state| report.checks.iter().any(|check| check.state == *state))
}
