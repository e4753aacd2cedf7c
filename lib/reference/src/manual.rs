//! Which of the docs make up grid(7) and grid.toml(5).

use anyhow::{Context, Result};
use grid_sys::program::TOOLS;
use roff::{Roff, roman};

use crate::markdown;

pub(crate) fn overview(read: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = opening("grid", "7", "Miscellaneous", "from ready issues to pull requests");
    markdown::render(&mut page, &read("docs/overview.md")?, "DESCRIPTION", false);
    page.control("SH", ["TOOLS"]);
    for tool in TOOLS {
        let own = read(&format!("man/{tool}.1"))?.replace("\\-", "-").replace("\\*(Aq", "'");
        let lead = format!("{tool} - ");
        let about = own.lines().find_map(|line| line.strip_prefix(&lead));
        let about = about.with_context(|| format!("{tool}.1 has no NAME"))?;
        page.control("TP", []).text([roff::bold(tool), roman("(1)")]).text([roman(about)]);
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
