use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::Tool;
use grid_control::dispatch::{self, Audience, Until};
use grid_core::{Code, Invocation, Job, Station, text};

/// Take ready beads to pull requests, by running the other tools in a loop
///
/// Each bead goes through grid-beadw claim, grid-worktree add, grid-spawn, grid-land, grid-reap and
/// grid-beadw session. Progress and a summary go to stderr. Unless stdout is a terminal, each
/// finished job is printed there.
///
/// Ctrl-C stops the dispatching, and the agents go on. The next dispatcher lands their work. A
/// station has one dispatcher at a time; bd has no lock across machines, so run one for each prefix.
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
    /// Print the jobs that would start now, and start nothing
    #[arg(long)]
    dry_run: bool,
}

struct Person<'a>(&'a Tool);

impl Audience for Person<'_> {
    fn say(&self, line: &str) {
        self.0.say(line);
    }

    fn finished(&self, job: &Job) {
        job.error().inspect(|error| self.0.count(error.severity()));
        // The beads under way matter more than a reader that has gone.
        if !std::io::stdout().is_terminal() {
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
    let (station, person) = (Station::open(invocation)?, Person(tool));
    if station.settings.substation.is_empty() {
        return Err(Code::BadSettings
            .error("no prefix is owned, so no bead can be dispatched")
            .hint("run `grid init`")
            .into());
    }
    if args.dry_run {
        let ready = dispatch::dry_run(&station, &person)?;
        tool.say(&format!("{} ready", ready.len()));
        for (job, starts) in ready {
            let (bead, when) =
                (job.bead()?, if starts { "would start" } else { "would wait for a slot" });
            tool.say(&format!(
                "{}: {when}: {}",
                bead.text("id"),
                text::one_line(bead.text("title"))
            ));
            if starts {
                person.finished(&job);
            }
        }
        return Ok(());
    }
    let until = match (args.once, args.drain) {
        (true, _) => Until::Once,
        (_, true) => Until::Drained,
        _ => Until::Interrupted,
    };
    dispatch::run(&station, until, &person)
}
