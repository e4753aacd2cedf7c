//! Which of the docs make up grid(7) and grid.toml(5).

use anyhow::Result;
use clap::Command;
use roff::{Roff, roman};

use crate::markdown::{self, Subheadings};
use crate::tool_page;

pub(crate) fn overview(tools: &[Command], read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = start_page("grid", "7", "Miscellaneous", "from ready issues to pull requests");
    markdown::render(
        &mut page,
        &read("docs/reference/overview.md")?,
        "DESCRIPTION",
        Subheadings::Sections,
    );
    page.control("SH", ["TOOLS"]);
    for tool in tools {
        page.control("TP", []).text([roff::bold(tool.get_name()), roman("(1)")]);
        page.text([roman(tool_page::summary(tool))]);
    }
    markdown::render(&mut page, &read("docs/reference/jobs.md")?, "JOBS", Subheadings::Subsections);
    markdown::render(
        &mut page,
        &read("docs/reference/state.md")?,
        "FILES",
        Subheadings::Subsections,
    );
    Ok(finish_page(page, "grid(1), grid.toml(5)"))
}

pub(crate) fn settings(read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = start_page("grid.toml", "5", "File Formats", "the settings of a grid station");
    markdown::render(
        &mut page,
        &read("docs/reference/settings.md")?,
        "DESCRIPTION",
        Subheadings::Sections,
    );
    Ok(finish_page(page, "grid(1), grid(7)"))
}

fn start_page(name: &str, section: &str, volume: &str, about: &str) -> Roff {
    let mut page = Roff::new();
    page.control("TH", [&*name.to_uppercase(), section, "\"\"", "grid", volume]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {about}"))]);
    page.control("ad", ["l"]);
    page
}

fn finish_page(mut page: Roff, see_also: &str) -> String {
    let docs =
        "Names such as \"worktrees.md\" are pages of the manual, in share/doc/grid/reference.";
    page.control("SH", ["SEE ALSO"]).text([roman(see_also)]);
    page.control("PP", []).text([roman(docs)]).render()
}
