//! `grid-traj tick`: running the obligations once.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_cli::Tool;
use grid_lifecycle::NextCommand;
use grid_model::BeadId;
use grid_model::report::word;
use grid_station::Station;
use serde_json::json;

/// With `retry`, pauses end first, and those beads get new tries. An empty list stands for all.
pub(crate) fn run(tool: &Tool, station: &Station, retry: Option<&[BeadId]>) -> Result<()> {
    if let Some(beads) = retry {
        for pause in grid_records::pauses::lift(station)? {
            tool.say(&format!(
                "{} is no longer paused",
                pause.agent.map_or("dispatch".into(), word)
            ));
        }
        for bead in grid_steps::grant_tries(station, beads)? {
            tool.say(&format!("{bead} has new tries"));
        }
    }
    let tick = grid_steps::tick(station, true)?;
    for line in tick.news.iter().chain(&grid_steps::notify::deliver(station)) {
        tool.say(line);
    }
    for (obligation, problem) in &tick.failures {
        tool.complain(&word(obligation), problem);
    }
    if retry.is_some() || tick.changed.values().any(|count| *count > 0) {
        grid_steps::wake_dispatcher(station);
    }
    tool.print(&json!({
        "v": 1,
        "passes": tick.passes,
        "changed": tick.changed,
        "failed": Vec::from_iter(tick.failures.keys()),
        "scan": tick.scan,
        "next": next_of_claims(station)?,
    }))
}

/// A bead that cannot be read is left out. An obligation has failed for it, and names it.
fn next_of_claims(station: &Station) -> Result<BTreeMap<BeadId, NextCommand>> {
    let mut all = BTreeMap::new();
    for active in grid_records::active(station)? {
        if let Ok(record) = active.record
            && record.claim.is_some()
            && let Ok(observed) = grid_records::observe_record(station, record)
        {
            let command = observed.next(station).command_for(&active.id);
            all.insert(active.id, command);
        }
    }
    Ok(all)
}
