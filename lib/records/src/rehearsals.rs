//! The latest rehearsal of each substation. It is kept to be shown, and no decision reads it.

use std::path::PathBuf;

use anyhow::Result;
use grid_model::rehearsal::Rehearsal;
use grid_station::Station;
use grid_sys::store;

use crate::store::read;

fn path(station: &Station, substation: &str) -> PathBuf {
    station.home.join(format!("cache/rehearsals/{substation}.json"))
}

pub fn keep(station: &Station, rehearsal: &Rehearsal) -> Result<()> {
    store::write_cache(&path(station, &rehearsal.substation), rehearsal)
}

/// The rehearsals that still hold, each without the beads that have been merged since.
pub fn current(station: &Station) -> Result<Vec<Rehearsal>> {
    let mut all = Vec::new();
    for name in station.substation_names() {
        let Some(mut rehearsal) = store::read_cache::<Rehearsal>(&path(station, &name)) else {
            continue;
        };
        let mut is_current = true;
        for rehearsed in std::mem::take(&mut rehearsal.order) {
            let record = read(station, &rehearsed.bead)?;
            if !record.is_merged() {
                let head = record.published_head().unwrap_or_default();
                is_current &=
                    record.is_in_review() && record.stack.are_equal(head, &rehearsed.head);
                rehearsal.order.push(rehearsed);
            }
        }
        if is_current && !rehearsal.order.is_empty() {
            all.push(rehearsal);
        }
    }
    Ok(all)
}
