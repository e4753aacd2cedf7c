//! What is printed for a person.

use std::io::IsTerminal;

use anyhow::Result;
use grid_agents::Choice;
use grid_cli::{Listing, Tool};
use grid_ledger::Ledger;
use grid_model::pr::PrState;
use grid_model::{Bead, BeadId, Job, text};
use grid_station::Station;

pub(crate) fn created(tool: &Tool, station: &Station, bead: &Bead) {
    if !std::io::stderr().is_terminal() {
        return;
    }
    tool.say(&format!("created {}", bead.text("id")));
    let kind = bead.issue_type();
    if !station.settings.dispatch.types.iter().any(|dispatched| dispatched == kind) {
        tool.say(&format!("it will not be dispatched: {kind} is not in dispatch.types"));
    }
    if let Err(error) = Choice::of(&station.settings.agent, bead) {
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
            if is_work && (all || !bead.is_closed()) {
                beads.push(bead);
            }
            Ok(())
        })?;
        beads.sort_by_key(Bead::priority);
    }
    let row = |bead: &Bead| {
        let [id, status, title] = ["id", "status", "title"].map(|key| bead.text(key).to_owned());
        let after = Vec::from_iter(bead.prerequisites()).join(" ");
        (Job::new(bead), [id, status, bead.priority().to_string(), after, title])
    };
    let headings = ["BEAD", "STATUS", "P", "AFTER", "TITLE"];
    listing.jobs(tool, headings, beads.iter().map(row).collect())?;
    if listing.is_table() && !ids.is_empty() {
        for bead in &beads {
            let description = text::inert(bead.text("description"));
            tool.write(format!("\n{}: {description}\n", bead.text("id")).as_bytes())?;
        }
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
    for (mut job, gate) in grid_steps::open_gates(station)? {
        let ids = [gate.id.to_string(), job.id()?.to_string()];
        if only.is_empty() || ids.iter().any(|id| only.contains(id)) {
            job.set_key("gate", &gate);
            let [gate_id, bead_id] = ids;
            rows.push((job, [gate_id, bead_id, gate.cause, gate.reason]));
        }
    }
    let is_any = !rows.is_empty();
    listing.jobs(tool, ["GATE", "BEAD", "CAUSE", "REASON"], rows)?;
    if is_any && listing.is_table() {
        tool.say("decide with `grid-beadw gate BEAD --retry [--note TEXT]`, or with --give-up");
    }
    Ok(())
}

/// bd takes `--label one,two` for two labels, so a person may expect that here too.
pub(crate) fn labels_with_commas(tool: &Tool, labels: &[String]) {
    for label in labels.iter().filter(|label| label.contains(',')) {
        tool.say(&format!("{label:?} is one label; for several, repeat the option"));
    }
}

/// Closing a bead closes no pull request, and nothing follows it from then on.
pub(crate) fn pull_request_left_open(tool: &Tool, station: &Station, bead: &BeadId) {
    if let Ok(record) = grid_records::read(station, bead)
        && let Some(pr) = record.pr.filter(|pr| pr.state == PrState::Open)
        && let (Some(name), None) = (pr.name(), record.claim)
    {
        tool.say(&format!(
            "{bead}: its pull request {name} is still open; merge or close it yourself"
        ));
    }
}
