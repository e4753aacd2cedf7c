use std::process::ExitCode;

use anyhow::Result;
use grid_cli::{Listing, Tool};
use grid_control::dispatch::{self, Audience, Until};
use grid_model::{Code, Job};
use grid_station::{Invocation, Station};

mod args;

use args::Args;

struct Person<'a>(&'a Tool, Listing);

impl Audience for Person<'_> {
    fn say(&self, line: &str) {
        self.0.say(line);
    }

    fn finished(&self, job: &Job) {
        // The beads under way matter more than a reader that has gone.
        if !self.1.is_table() {
            let _ = self.0.print(job);
        }
    }
}

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let mut invocation: Invocation = tool.invocation.clone();
    invocation.overrides.extend(args.jobs.map(|jobs| format!("dispatch.jobs={jobs}")));
    for (key, words) in [("labels", args.label), ("types", args.types)] {
        invocation.overrides.extend(
            (!words.is_empty()).then(|| format!("dispatch.{key}={}", serde_json::json!(words))),
        );
    }
    let (station, person) = (Station::open(invocation)?, Person(tool, args.listing));
    if station.settings.substation.is_empty() {
        return Err(Code::BadSettings
            .error("no prefix is owned, so no bead can be dispatched")
            .hint("run `grid init`")
            .into());
    }
    if args.dry_run {
        let rows = dispatch::dry_run(&station)?.into_iter().map(|(job, plan)| {
            let bead = job.bead().unwrap_or_default();
            (
                job,
                [
                    bead.text("id").into(),
                    plan.action.replace('_', " "),
                    plan.reason,
                    bead.text("title").into(),
                ],
            )
        });
        return args.listing.jobs(tool, ["BEAD", "ACTION", "WHY", "TITLE"], rows.collect());
    }
    let until = match (args.once, args.drain) {
        (true, _) => Until::Once,
        (_, true) => Until::Drained,
        _ => Until::Interrupted,
    };
    let (worst, trouble) = dispatch::run(&station, until, &person)?;
    worst.into_iter().for_each(|severity| tool.count(severity));
    trouble.map_or(Ok(()), |problem| Err(problem.into()))
}
