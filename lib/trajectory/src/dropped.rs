//! Counting the appends that failed.
//!
//! The count is the length of a file with no data in it, which can grow on a full disk.

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use grid_model::Problem;
use grid_station::Station;
use grid_sys::store;

static UNREPORTED: Mutex<Option<(usize, Problem)>> = Mutex::new(None);

fn path(station: &Station) -> PathBuf {
    station.home.join("trajectory.dropped")
}

pub(crate) fn count(station: &Station, records: usize, error: &anyhow::Error) {
    let mut unreported = UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner);
    unreported.get_or_insert_with(|| (0, Problem::of(error))).0 += records;
    let _ = OpenOptions::new().append(true).create(true).open(path(station)).and_then(|file| {
        file.lock()?;
        file.set_len(file.metadata()?.len() + records as u64).and(file.unlock())
    });
}

pub(crate) fn total(station: &Station) -> Result<u64> {
    let path = path(station);
    Ok(store::found(path.metadata(), &path)?.map_or(0, |file| file.len()))
}

/// What to tell a person of the records that this process has dropped since it last asked.
pub fn take_dropped() -> Option<String> {
    let (records, problem) = UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner).take()?;
    let code = problem.code.name();
    Some(format!("the trajectory dropped {records} of this tool's records: {problem} ({code})"))
}
