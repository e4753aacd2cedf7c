use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_status::{Observer, Status};

mod args;
mod screen;

use args::Args;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let is_screen = args.listing.is_table();
    if args.follow {
        return grid_status::follow(&station, args.all, |status, lines| {
            if is_screen {
                return tool
                    .write(format!("{CLEAR_SCREEN}{}", screen::draw(status, args.all)).as_bytes());
            }
            for line in lines {
                tool.print(&line)?;
            }
            Ok(())
        });
    }
    let status = Observer::of(&station).look(args.all)?;
    if is_screen {
        tool.write(screen::draw(&status, args.all).as_bytes())?;
    } else {
        print_jobs(tool, &status)?;
    }
    let of_rows = status.rows.iter().filter_map(|row| row.problem.as_ref());
    for problem in status.problems.iter().chain(of_rows) {
        tool.complain("", problem);
    }
    Ok(())
}

fn print_jobs(tool: &Tool, status: &Status) -> Result<()> {
    for row in &status.rows {
        tool.print(&row.job)?;
    }
    for note in status.overview.notices() {
        tool.say(&note.text);
    }
    Ok(())
}
