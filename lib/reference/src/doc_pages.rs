//! Which of the docs make up grid(7) and grid.toml(5).

use anyhow::Result;
use clap::Command;
use roff::{Roff, roman};

use crate::{markdown, tool_page};

pub(crate) fn overview(tools: &[Command], read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = opening("grid", "7", "Miscellaneous", "from ready issues to pull requests");
    markdown::render(&mut page, &read("docs/overview.md")?, "DESCRIPTION", false);
    page.control("SH", ["TOOLS"]);
    for tool in tools {
        page.control("TP", []).text([roff::bold(tool.get_name()), roman("(1)")]);
        page.text([roman(tool_page::summary(tool))]);
    }
    markdown::render(&mut page, &read("docs/jobs.md")?, "JOBS", true);
    markdown::render(&mut page, &read("docs/state.md")?, "FILES", true);
    Ok(closing(page, "grid(1), grid.toml(5)"))
}

pub(crate) fn settings(read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = opening("grid.toml", "5", "File Formats", "the settings of a grid station");
    markdown::render(&mut page, &read("docs/settings.md")?, "DESCRIPTION", false);
    Ok(closing(page, "grid(1), grid(7)"))
}

fn opening(name: &str, section: &str, volume: &str, about: &str) -> Roff {
    let mut page = Roff::new();
    page.control("TH", [&*name.to_uppercase(), section, "\"\"", "grid", volume]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {about}"))]);
    page.control("ad", ["l"]);
    page
}

fn closing(mut page: Roff, others: &str) -> String {
    let docs = "Names such as \"worktrees.md\" are pages of the manual, in share/doc/grid.";
    page.control("SH", ["SEE ALSO"]).text([roman(others)]);
    page.control("PP", []).text([roman(docs)]).render()
}
