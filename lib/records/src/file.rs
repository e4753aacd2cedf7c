//! A record's file, and the marks that list it as active and as pausing the station.

use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::BeadRecord;
use grid_station::Station;
use grid_sys::store;

/// A mark comes before the record that it lists and goes after it, so no kill or power cut hides one.
pub(crate) fn write(station: &Station, record: &BeadRecord) -> Result<()> {
    let lists = [
        (station.active_dir(), record.is_active()),
        (pausing_dir(station), record.pause().is_some()),
    ];
    for (dir, is_listed) in &lists {
        let mark = dir.join(record.id.as_str());
        if *is_listed && !store::exists(&mark)? {
            store::write_private(&mark, b"")?;
            store::sync(dir)?;
        }
    }
    store::write(&station.record_path(&record.id), record)?;
    for (dir, is_listed) in &lists {
        if !is_listed {
            store::remove(&dir.join(record.id.as_str()))?;
        }
    }
    Ok(())
}

pub(crate) fn pausing_dir(station: &Station) -> PathBuf {
    station.home.join("pausing")
}
