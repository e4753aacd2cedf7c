//! Listings: a table on a terminal, and JSON Lines anywhere else.

use std::io::IsTerminal;

use anyhow::Result;
use grid_model::text;
use serde::Serialize;

use crate::Tool;

/// The option that all listings have.
#[derive(clap::Args, Clone, Copy)]
pub struct Listing {
    /// Print JSON Lines on a terminal too
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    v: u8,
    #[serde(flatten)]
    record: &'a T,
}

impl Listing {
    pub fn is_table(self) -> bool {
        !self.json && std::io::stdout().is_terminal()
    }

    /// Prints jobs, each given with its cells in the table.
    pub fn jobs<const N: usize>(
        self,
        tool: &Tool,
        headings: [&str; N],
        rows: Vec<(grid_model::Job, [String; N])>,
    ) -> Result<()> {
        if self.is_table() {
            rows.iter()
                .filter_map(|(job, _)| job.error())
                .for_each(|error| tool.count(error.severity()));
            table(tool, headings, rows)
        } else {
            rows.iter().try_for_each(|(job, _)| tool.emit(job))
        }
    }

    /// The same for records that are not jobs.
    pub fn records<const N: usize>(
        self,
        tool: &Tool,
        headings: [&str; N],
        rows: Vec<(impl Serialize, [String; N])>,
    ) -> Result<()> {
        if self.is_table() {
            table(tool, headings, rows)
        } else {
            rows.iter().try_for_each(|(record, _)| tool.print(&Versioned { v: 1, record }))
        }
    }
}

fn table<T, const N: usize>(
    tool: &Tool,
    headings: [&str; N],
    rows: Vec<(T, [String; N])>,
) -> Result<()> {
    if rows.is_empty() {
        tool.say("there are none");
        return Ok(());
    }
    let cells =
        rows.into_iter().map(|(_, cells)| cells.map(|cell| text::inert(&text::one_line(&cell))));
    let lines: Vec<_> = [headings.map(String::from)].into_iter().chain(cells).collect();
    let width = |column: usize| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(200)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    lines.iter().try_for_each(|line| {
        let padded: String =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        tool.write(format!("{}\n", padded.trim_end()).as_bytes())
    })
}
