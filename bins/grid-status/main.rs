use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use grid_cli::{Listing, Tool};
use grid_control::status::{self, Observer, Status};

mod screen;

/// Say what is running and on what evidence, what waits for you, and what it cost
///
/// It shows the sessions that are not closed. Whether something runs comes from locks and the
/// process table, never from a record. It changes nothing, and asks neither the ledger nor the forge.
///
/// Input: The station's files, its locks and the process table. stdin is not read.
///
/// Output: One screen on a terminal. Otherwise one line for each session: a job with `execution`,
/// `standing` and `spend`. --follow adds `publication`, and a line for the station.
#[derive(Parser)]
#[command(
    name = "grid-status",
    after_help = "Example:\n  grid-status --follow\n  grid-status --json | jq -r 'select(.execution.stalled).bead.id'"
)]
struct Args {
    /// Show closed sessions too
    #[arg(long)]
    all: bool,
    /// Print a snapshot, and then each change
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    listing: Listing,
}

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let (station, is_screen) = (tool.station()?, args.listing.is_table());
    let draw = |status: &Status, first: &str| {
        tool.write((first.to_owned() + &screen::draw(status, args.all)).as_bytes())
    };
    if args.follow {
        return status::follow(&station, args.all, |status, lines| match is_screen {
            true => draw(status, "\x1b[H\x1b[2J"),
            false => lines.iter().try_for_each(|line| tool.print(line)),
        });
    }
    let status = Observer::of(&station).look(args.all)?;
    if is_screen {
        draw(&status, "")?;
    } else {
        status.rows.iter().try_for_each(|row| tool.print(&row.job))?;
        status.overview.notices().iter().for_each(|(note, _)| tool.say(note));
    }
    let of_rows = status.rows.iter().filter_map(|row| row.problem.as_ref());
    status.problems.iter().chain(of_rows).for_each(|problem| tool.complain("", problem));
    Ok(())
}
