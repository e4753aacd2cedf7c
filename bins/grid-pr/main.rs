use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_control::Detail;
use grid_model::Job;
use grid_model::pr::CheckState;
use grid_model::report::{Pr, word};

mod args;

use args::Args;

/// The jobs that have already arrived are asked about together, up to this many.
const BATCH: usize = 1000;

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let jobs = if args.all {
        let ids = grid_control::awaiting_merge(&station)?.iter().map(ToString::to_string).collect();
        tool.jobs_named(&station, ids, Detail::Noted)
    } else {
        tool.jobs(&station, args.targets.ids, Detail::Noted)?
    };
    let print = |jobs: Vec<Job>| {
        let headings = ["BEAD", "STATE", "CHECKS", "MERGEABLE", "PULL REQUEST"];
        args.listing.jobs(tool, headings, jobs.into_iter().map(row).collect())
    };
    jobs.in_batches(BATCH, |jobs| grid_control::read_prs(&station, jobs), print)
}

fn row(job: Job) -> (Job, [String; 5]) {
    let id = job.bead().unwrap_or_default().text("id").into();
    let Some(pr) = job.get::<Pr>().ok().flatten().filter(|_| job.error().is_none()) else {
        return (job, [id, "not read".into(), String::new(), String::new(), String::new()]);
    };
    let (name, report) = (pr.name().unwrap_or_default(), pr.report.as_ref());
    let has = |state: &CheckState| {
        report.is_some_and(|it| it.checks.iter().any(|one| one.state == *state))
    };
    let worst = [CheckState::Failed, CheckState::Pending, CheckState::Passed].into_iter().find(has);
    (job, [id, word(pr.state), word(worst), word(report.map(|report| &report.mergeable)), name])
}
