//! Listings: a table on a terminal, and JSON Lines anywhere else.

use std::io::IsTerminal;

use anyhow::Result;
use grid_model::{Job, text};
use serde::Serialize;

use crate::Tool;

/// A longer cell is printed whole, and does not widen the other rows.
const MAX_COLUMN_WIDTH: usize = 200;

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
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widest = lines.iter().map(|line| line[column].chars().count()).max();
        widest.unwrap_or(0).min(MAX_COLUMN_WIDTH)
    });
    for line in &lines {
        let padded: String =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        tool.write(format!("{}\n", padded.trim_end()).as_bytes())?;
    }
    Ok(())
}
