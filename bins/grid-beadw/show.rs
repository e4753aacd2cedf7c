//! What is printed for a person.

use std::io::IsTerminal;

use anyhow::Result;
use grid_agents::Choice;
use grid_cli::{Listing, Tool};
use grid_ledger::Ledger;
use grid_model::{Bead, Job, text};
use grid_station::Station;

pub(crate) fn created(tool: &Tool, station: &Station, bead: &Bead) {
    if !std::io::stderr().is_terminal() {
        return;
    }
    let (id, settings) = (bead.text("id"), &station.settings);
    tool.say(&format!("created {id}"));
    if !settings.dispatch.types.iter().any(|kind| kind == bead.issue_type()) {
        tool.say(&format!(
            "it will not be dispatched: {} is not in dispatch.types",
            bead.issue_type()
        ));
    }
    if let Err(error) = Choice::of(&settings.agent, bead) {
        tool.say(&format!("its agent will not start: {}", error.message));
    }
}

pub(crate) fn beads(
    tool: &Tool,
    ledger: &Ledger,
    ids: &[String],
    all: bool,
    listing: Listing,
) -> Result<()> {
    let mut beads = Vec::new();
    for id in ids {
        beads.push(ledger.require(&Bead::named(id).id()?)?);
    }
    if ids.is_empty() {
        ledger.export(|bead| {
            let is_work = !["session", "gate"].contains(&bead.issue_type());
            beads.extend((is_work && (all || !bead.is_closed())).then_some(bead));
            Ok(())
        })?;
        beads.sort_by_key(Bead::priority);
    }
    let row = |bead: &Bead| {
        let [id, status, title] = ["id", "status", "title"].map(|key| bead.text(key).to_owned());
        let after = Vec::from_iter(bead.prerequisites()).join(" ");
        (Job::new(bead), [id, status, bead.priority().to_string(), after, title])
    };
    listing.jobs(
        tool,
        ["BEAD", "STATUS", "P", "AFTER", "TITLE"],
        beads.iter().map(row).collect(),
    )?;
    for bead in beads.iter().filter(|_| listing.is_table() && !ids.is_empty()) {
        let description = text::inert(bead.text("description"));
        tool.write(format!("\n{}: {description}\n", bead.text("id")).as_bytes())?;
    }
    Ok(())
}

pub(crate) fn gates(
    tool: &Tool,
    station: &Station,
    only: &[String],
    listing: Listing,
) -> Result<()> {
    let mut rows = Vec::new();
    for job in grid_control::gates(station)? {
        let (gate, bead) = (job.key::<Bead>("gate").unwrap_or_default(), job.id()?);
        let cells = [gate.text("id"), bead.as_str(), gate.text("cause"), gate.text("reason")]
            .map(String::from);
        rows.extend(
            (only.is_empty() || cells[..2].iter().any(|id| only.contains(id)))
                .then_some((job, cells)),
        );
    }
    let is_any = !rows.is_empty();
    listing.jobs(tool, ["GATE", "BEAD", "CAUSE", "REASON"], rows)?;
    if is_any && listing.is_table() {
        tool.say("decide with `grid-beadw gate BEAD --retry [--note TEXT]`, or with --give-up");
    }
    Ok(())
}
