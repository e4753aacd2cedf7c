//! Listings: a table on a terminal, and JSON Lines anywhere else.

use std::io::IsTerminal;

use anyhow::Result;
use grid_model::{Job, text};
use serde::Serialize;

use crate::Tool;
use crate::layout::{screen_width, width_of, wrapped};

/// A cell that is too long for its column goes on for at most this many lines.
const MOST_CELL_LINES: usize = 4;
const NARROWEST_COLUMN: usize = 10;
const GAP: usize = 2;

/// The option that all listings have.
#[derive(clap::Args, Clone, Copy)]
pub struct Listing {
    /// Print JSON Lines on a terminal too
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct WithVersion<'a, T> {
    v: u8,
    #[serde(flatten)]
    record: &'a T,
}

impl Listing {
    pub fn is_table(self) -> bool {
        !self.json && std::io::stdout().is_terminal()
    }

    /// Prints jobs, each given with its cells in the table. Their errors count in the exit status.
    pub fn jobs<const N: usize>(
        self,
        tool: &Tool,
        headings: [&str; N],
        rows: Vec<(Job, [String; N])>,
    ) -> Result<()> {
        if self.is_table() {
            for error in rows.iter().filter_map(|(job, _)| job.error()) {
                tool.count(error.severity());
            }
            return print_table(tool, headings, rows);
        }
        for (job, _) in &rows {
            tool.emit(job)?;
        }
        Ok(())
    }

    /// Prints records that are not jobs, each given with its cells in the table.
    pub fn records<const N: usize>(
        self,
        tool: &Tool,
        headings: [&str; N],
        rows: Vec<(impl Serialize, [String; N])>,
    ) -> Result<()> {
        if self.is_table() {
            return print_table(tool, headings, rows);
        }
        for (record, _) in &rows {
            tool.print(&WithVersion { v: 1, record })?;
        }
        Ok(())
    }
}

fn print_table<T, const N: usize>(
    tool: &Tool,
    headings: [&str; N],
    rows: Vec<(T, [String; N])>,
) -> Result<()> {
    if rows.is_empty() {
        tool.say("there are none");
        return Ok(());
    }
    let mut lines = vec![headings.map(String::from)];
    for (_, cells) in rows {
        lines.push(cells.map(|cell| text::inert(&text::one_line(&cell))));
    }
    let widths = column_widths(&lines);
    for line in &lines {
        let cells: [_; N] =
            std::array::from_fn(|at| wrapped(&line[at], widths[at], MOST_CELL_LINES));
        for row in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut shown = String::new();
            for (cell, width) in cells.iter().zip(widths) {
                let part = cell.get(row).map_or("", String::as_str);
                shown +=
                    &format!("{part}{}", " ".repeat((width + GAP).saturating_sub(width_of(part))));
            }
            tool.write(format!("{}\n", shown.trim_end()).as_bytes())?;
        }
    }
    Ok(())
}

/// The widest columns of prose give way until the table fits. Ids and addresses are never broken.
fn column_widths<const N: usize>(lines: &[[String; N]]) -> [usize; N] {
    let widest = |column: usize, counts: fn(&str) -> bool| {
        let cells = lines.iter().map(|line| line[column].as_str()).filter(|cell| counts(cell));
        cells.map(width_of).max().unwrap_or(0)
    };
    let screen = screen_width();
    let least: [usize; N] = std::array::from_fn(|column| {
        widest(column, |cell| !cell.contains(' ')).clamp(NARROWEST_COLUMN, screen)
    });
    let mut widths: [usize; N] = std::array::from_fn(|column| widest(column, |_| true).min(screen));
    while widths.iter().sum::<usize>() + GAP * (N - 1) > screen {
        let giving = (0..N).filter(|column| widths[*column] > least[*column]);
        let Some(column) = giving.max_by_key(|column| widths[*column]) else { break };
        widths[column] -= 1;
    }
    widths
}
