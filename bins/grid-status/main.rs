use std::process::ExitCode;

use anyhow::Result;
use grid_cli::Tool;
use grid_status::{BacklogWatch, Observer, Status};

mod args;
mod brief;
mod markdown;
mod screen;
mod session;

use args::Args;
use brief::Brief;
use screen::Style;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

fn main() -> ExitCode {
    grid_cli::main(run)
}

fn run(args: Args, tool: &Tool) -> Result<()> {
    let station = tool.station()?;
    let is_screen = args.listing.is_table();
    let style = Style::of(&station.env);
    if args.follow && is_screen {
        let backlog = BacklogWatch::start(&station);
        let mut shown = String::new();
        return grid_status::follow(&station, args.all, |status, _| {
            let screen = screen::draw(&Brief::of(status, &backlog.latest(), args.all), style);
            if screen != shown {
                tool.write(format!("{CLEAR_SCREEN}{screen}").as_bytes())?;
                shown = screen;
            }
            Ok(())
        });
    }
    if args.follow {
        return grid_status::follow(&station, args.all, |_, lines| {
            for line in lines {
                tool.print(&line)?;
            }
            Ok(())
        });
    }
    let status = Observer::of(&station).look(args.all)?;
    if args.markdown || is_screen {
        let brief = Brief::of(&status, &grid_records::backlog::look(&station), args.all);
        let text =
            if args.markdown { markdown::write(&brief) } else { screen::draw(&brief, style) };
        tool.write(text.as_bytes())?;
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
