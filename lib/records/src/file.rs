//! A record's file, and the mark that lists it as active.

use anyhow::Result;
use grid_lifecycle::BeadRecord;
use grid_station::Station;
use grid_sys::store;

/// The mark comes before an active record and goes after it, so no kill or power cut hides an active record.
pub(crate) fn write(station: &Station, record: &BeadRecord) -> Result<()> {
    let mark = station.active_dir().join(record.id.as_str());
    if record.is_active() && !store::exists(&mark)? {
        store::write_private(&mark, b"")?;
        store::sync(&station.active_dir())?;
    }
    store::write(&station.record_path(&record.id), record)?;
    if !record.is_active() {
        store::remove(&mark)?;
    }
    Ok(())
}
