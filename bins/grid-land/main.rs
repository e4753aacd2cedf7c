use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Handling, Role, Tool};
use grid_model::report::{Land, Preview, Withheld};
use grid_model::{BeadId, text};
use grid_steps::LandOptions;

mod args;

use args::Args;

/// How many of the things that were held back get a line of their own.
const MOST_TOLD: usize = 10;

fn main() -> ExitCode {
    grid_cli::main_with_roles(&[Role::GUARD], run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = &tool.station()?;
    tool.after_output(station, grid_steps::notify::deliver_own);
    let jobs = tool.jobs(station, args.targets.ids)?;
    let jobs =
        jobs.looked_up_by(grid_steps::job_with_text).completed_by(grid_steps::add_missing_text);
    let options = LandOptions { dry_run: args.dry_run, no_push: args.no_push, allow: &args.allow };
    jobs.each(Handling::side_by_side(station.settings.dispatch.jobs.0).doing("landing"), |job| {
        let landed = grid_steps::land(station, job, options);
        if let Some(preview) = job.key::<Preview>("preview") {
            let commits = text::counted(preview.commits.len(), "commit");
            let files = text::some_of(&preview.files);
            let verb = if landed.is_ok() { "would push" } else { "would refuse" };
            let what = if files.is_empty() {
                "nothing".into()
            } else {
                format!("{commits}, with {files}")
            };
            tool.say(&format!("{}: {verb} {what}", job.id()?));
            tell_what_is_left(tool, &job.id()?, &preview.left_out, &preview.withheld);
        } else if let Some(land) = job.get::<Land>()?
            && !options.dry_run
        {
            // A refusal names what it is for.
            let withheld = if landed.is_ok() { &land.withheld[..] } else { &[] };
            tell_what_is_left(tool, &job.id()?, &land.left_out, withheld);
        }
        for done in landed? {
            tool.say(&format!("{}: {done}", job.id()?));
        }
        Ok(())
    })
}

fn tell_what_is_left(tool: &Tool, bead: &BeadId, left_out: &[String], withheld: &[Withheld]) {
    if !left_out.is_empty() {
        let names = text::some_of(left_out);
        let warning = "which is not committed unless you `git add` it";
        tool.say(&format!("{bead}: verify or a hook changed {names}, {warning}"));
    }
    for one in withheld.iter().take(MOST_TOLD) {
        tool.say(&format!("{bead}: {one}"));
    }
    if withheld.len() > MOST_TOLD {
        tool.say(&format!("{bead}: the job names {} more", withheld.len() - MOST_TOLD));
    }
}
