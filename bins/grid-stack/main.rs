use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Listing, Role, Tool};
use grid_model::report::Pr;
use grid_model::{Code, Severity, text};
use grid_station::{STEP_VARIABLE, Station};

mod args;
mod report;

use args::Args;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    match args {
        Args::Restack(targets) => restack(tool, station, targets.ids),
        Args::Rehearse { mend, listing } => rehearse(tool, station, mend, listing),
        Args::Combine(listing) => combine(tool, station, listing),
    }
}

fn restack(tool: &Tool, station: &Station, ids: Vec<String>) -> Result<()> {
    tool.after_output(station, grid_steps::notify::deliver_own);
    // A terminal and /dev/null are both such devices, and neither has jobs to give.
    let has_no_input = fs::metadata("/dev/stdin").is_ok_and(|it| it.file_type().is_char_device());
    if !ids.is_empty() || has_no_input {
        read_pull_requests(tool, station)?;
    }
    let jobs = if ids.is_empty() && has_no_input {
        tool.jobs_named(station, grid_steps::stacked_beads(station)?)
    } else {
        tool.jobs(station, ids)?
    };
    jobs.looked_up_by(grid_steps::job_with_text).each(
        Handling::ONE_BY_ONE.doing("restacking"),
        |job| {
            if let Some(done) = grid_steps::restack(station, job)? {
                tool.say(&format!("{}: {done}", job.id()?));
            }
            Ok(())
        },
    )
}

fn rehearse(tool: &Tool, station: &Station, mends: bool, listing: Listing) -> Result<()> {
    read_pull_requests(tool, station)?;
    let rehearsals = grid_steps::rehearse(station, mends)?;
    if rehearsals.is_empty() {
        tool.say("no bead is in review");
    }
    for rehearsal in &rehearsals {
        if listing.is_table() {
            tool.write(report::draw(station, rehearsal).as_bytes())?;
        } else {
            listing.records(tool, [], vec![(rehearsal, [])])?;
        }
        if !rehearsal.is_clean() {
            tool.count(Severity::Failure);
        }
    }
    Ok(())
}

fn combine(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    read_pull_requests(tool, station)?;
    let rehearsals = grid_steps::rehearse(station, false)?;
    if rehearsals.is_empty() {
        return Err(Code::RehearsalFailed.error("no bead is in review").into());
    }
    let mut rows = Vec::new();
    for rehearsal in &rehearsals {
        for left_out in &rehearsal.left_out {
            tool.say(&format!("{} is left out: {}", left_out.bead, left_out.reason));
        }
        match grid_steps::combine(station, rehearsal) {
            Ok(whole) => {
                let name = whole.pr.as_ref().and_then(Pr::name).unwrap_or_default();
                let cells = [text::counted(whole.beads.len(), "bead"), whole.branch.clone(), name];
                rows.push((whole, cells));
            }
            Err(error) => tool.complain(&rehearsal.substation, &grid_model::Problem::of(&error)),
        }
    }
    listing.records(tool, ["HOLDS", "BRANCH", "PULL REQUEST"], rows)
}

/// Finds out what has been merged or pushed meanwhile. A dispatcher does that by itself.
fn read_pull_requests(tool: &Tool, station: &Station) -> Result<()> {
    if tool.invocation.env.get(STEP_VARIABLE).is_some() {
        return Ok(());
    }
    let mut jobs = Vec::new();
    for bead in grid_steps::awaiting_merge(station)? {
        jobs.push(grid_records::job_for(station, &bead)?);
    }
    let problems = grid_steps::read_prs(station, &mut jobs.iter_mut().collect::<Vec<_>>());
    match problems.into_iter().flatten().next() {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}
