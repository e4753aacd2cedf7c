use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_control::status::{self, Observer, Status};

mod args;
mod screen;

use args::Args;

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
