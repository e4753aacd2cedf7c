use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::{Listing, Tool};
use grid_control::dispatch::{self, Audience, Until};
use grid_model::{Code, Job};
use grid_station::{Invocation, Station};

/// Take ready beads to merged pull requests, by running the other tools in a loop
///
/// Each bead goes through grid-beadw claim, grid-worktree add, grid-spawn, grid-land, grid-reap and
/// grid-beadw session. grid-pr then follows its pull request: a red check, a review or a conflict
/// sends it back to its agent, and a merge closes it. grid never merges.
///
/// Ctrl-C stops the dispatching, and the agents go on. The next dispatcher lands their work. A
/// station has one dispatcher at a time; bd has no lock across machines, so run one for each prefix.
///
/// Input: The ledger, the station and grid.toml. stdin is not read.
///
/// Output: Unless stdout is a terminal, one line for each job when it comes to rest. With
/// --dry-run, each bead with `plan`. Progress and a summary go to stderr.
#[derive(Parser)]
#[command(name = "grid-dispatch", after_help = "Example:\n  grid-dispatch --drain --jobs 2")]
struct Args {
    /// Start what can start now, and end when those beads have ended
    #[arg(long, conflicts_with = "drain")]
    once: bool,
    /// End when nothing runs and nothing can start
    #[arg(long)]
    drain: bool,
    /// Run at most N agents at once
    #[arg(long, value_name = "N")]
    jobs: Option<usize>,
    /// Begin only beads that have one of these labels
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    label: Vec<String>,
    /// Begin only beads of these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// Print each bead with `plan`: what would be done now, or why it waits
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    listing: Listing,
}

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
