//! The steps for beads that are built on others which are still in review.
//!
//! - `beginning` says whether a bead can begin on such work, and `base` gives it its stack base.
//! - `restack` follows what happens beneath it. `fresh_branch` is its way off rejected work.
//! - `endings` reads the end of a pull request, which in a stack is not always a verdict.
//! - `rehearse` tries all open branches together, and `combine` proposes them as one.

pub(crate) mod base;
pub(crate) mod beginning;
pub(crate) mod combine;
pub(crate) mod endings;
mod fold;
mod fresh_branch;
pub(crate) mod notes;
pub(crate) mod rehearse;
pub(crate) mod restack;
pub(crate) mod trial;

use anyhow::Result;
use grid_lifecycle::{BeadEvent, BeadRecord, StackEvent};
use grid_model::BeadId;
use grid_station::Station;

fn store(
    station: &Station,
    bead: &BeadId,
    events: impl IntoIterator<Item = StackEvent>,
) -> Result<BeadRecord> {
    let events: Vec<_> = events.into_iter().map(BeadEvent::Stack).collect();
    grid_records::update(station, bead, &events)
}
