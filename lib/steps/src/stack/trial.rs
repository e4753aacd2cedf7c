//! Where a tree that no bead's worktree has is verified.

use anyhow::Result;
use grid_lifecycle::BeadRecord;
use grid_station::{Place, Station, Substation};

/// The place for trials with the code of these beads. `name` is no bead's id.
pub(crate) fn place_for(
    station: &Station,
    substation: &Substation,
    name: &str,
    beads: &[&BeadRecord],
) -> Result<Place> {
    let place = substation.place(name.parse()?);
    contain_with(station, &place, beads)?;
    Ok(place)
}

/// Code that ran in a sandbox does so in every worktree that holds it.
pub(super) fn contain_with(station: &Station, place: &Place, beads: &[&BeadRecord]) -> Result<()> {
    for record in beads {
        if station.is_contained(&place.substation.place(record.id.clone())) {
            return station.contain(place);
        }
    }
    Ok(())
}
