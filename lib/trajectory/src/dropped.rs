//! Counting the records that could not be appended.
//!
//! The count is the length of a file with no data in it, which can grow even on a full disk.

use std::fs::OpenOptions;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use grid_model::Problem;
use grid_station::Station;
use grid_sys::store;

/// What this process has dropped and not yet told a person about.
struct Unreported {
    records: usize,
    first_problem: Problem,
}

static UNREPORTED: Mutex<Option<Unreported>> = Mutex::new(None);

fn counter_path(station: &Station) -> PathBuf {
    station.home.join("trajectory.dropped")
}

/// Notes that `problem` has kept this many records out of the trajectory.
pub(crate) fn count(station: &Station, records: usize, problem: Problem) {
    let mut unreported = UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner);
    unreported.get_or_insert(Unreported { records: 0, first_problem: problem }).records += records;
    // If even this fails, the person still hears of it from `take_dropped`.
    let _ = add_to_counter(station, records);
}

fn add_to_counter(station: &Station, records: usize) -> io::Result<()> {
    let file = OpenOptions::new().append(true).create(true).open(counter_path(station))?;
    file.lock()?;
    let grown = file.set_len(file.metadata()?.len() + records as u64);
    file.unlock()?;
    grown
}

/// How many records all of the station's processes have dropped.
pub(crate) fn total(station: &Station) -> Result<u64> {
    let path = counter_path(station);
    Ok(store::found(path.metadata(), &path)?.map_or(0, |file| file.len()))
}

/// A warning about the records that this process has dropped since the last call, if there are any.
pub fn take_dropped() -> Option<String> {
    let Unreported { records, first_problem: problem } =
        UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner).take()?;
    let code = problem.code.name();
    Some(format!("the trajectory dropped {records} of this tool's records: {problem} ({code})"))
}
