//! Showing the prospects: as jobs, as a forecast for a person, or as the backlog of `grid-status`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use grid_agents::Choice;
use grid_cli::{Listing, Tool};
use grid_lifecycle::PlannedAction;
use grid_model::{Bead, Job, text};
use grid_records::backlog::{self, Backlog, Item};
use grid_station::Station;
use jiff::Timestamp;

use crate::forecast;
use crate::prospects::{Line, Prospects};

/// The status needs no more, however long the backlog is.
const MOST_ITEMS: usize = 200;
const TEXT_BYTES: usize = 400;

pub(crate) fn print(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let prospects = Prospects::of(station)?;
    if listing.is_table() {
        return tool.write(forecast::describe(station, &prospects)?.as_bytes());
    }
    for line in prospects.lines {
        tool.emit(&job(station, prospects.unfinished.get(line.bead.as_str()), line))?;
    }
    Ok(())
}

fn job(station: &Station, in_ledger: Option<&Bead>, mut line: Line) -> Job {
    let bead = match in_ledger {
        Some(bead) => bead,
        None => &grid_records::read(station, &line.bead)
            .map_or(Bead::named(line.bead.as_str()), |record| record.bead),
    };
    if line.plan.action == PlannedAction::Begin
        && let Err(problem) = Choice::of(&station.settings.agent, bead)
    {
        line.plan.reason = format!("its agent will not start: {problem}");
    }
    let mut job = Job::new(bead);
    job.set_key("plan", &line.plan);
    job.set_key("next", &line.next.command_for(&line.bead));
    job
}

fn item(bead: &Bead, reason: &str) -> Result<Item> {
    let title = text::head(bead.text("title"), TEXT_BYTES).into();
    Ok(Item {
        id: bead.id()?,
        title,
        priority: bead.priority(),
        reason: text::head(reason, TEXT_BYTES).into(),
    })
}

pub(crate) fn keep_backlog(station: &Station) -> Result<()> {
    let state = backlog::state(station);
    let at = Timestamp::now();
    let mut prospects = Prospects::of(station)?;
    prospects.lately_closed.sort_by_key(|bead| Reverse(bead.time("closed_at")));
    let (claimed, mut waiting): (Vec<_>, Vec<_>) =
        prospects.work().partition(|(line, _)| line.is_claimed());
    waiting.sort_by_key(|(_, bead)| bead.priority());

    let mut waiting_for =
        BTreeMap::from_iter(claimed.iter().map(|(line, _)| (line.bead.clone(), Vec::new())));
    for (line, bead) in &waiting {
        for awaited in prospects.awaited_by(bead) {
            if let Some(others) = awaited.parse().ok().and_then(|id| waiting_for.get_mut(&id)) {
                others.push(line.bead.clone());
            }
        }
    }
    let mut first = Vec::new();
    for (line, bead) in waiting.iter().take(MOST_ITEMS) {
        let is_next = line.plan.action == PlannedAction::Begin;
        first.push(item(bead, if is_next { "it is ready" } else { &line.plan.reason })?);
    }
    let mut merged = Vec::new();
    for bead in &prospects.lately_closed {
        // One damaged record must not hide the whole backlog.
        let Ok(record) = grid_records::read(station, &bead.id()?) else { continue };
        if record.has_ended_as_merged() {
            merged.push(item(bead, &record.stack.merge_warning().unwrap_or_default())?);
        }
    }
    backlog::keep(station, &Backlog { at, state, count: waiting.len(), first, waiting_for, merged })
}
