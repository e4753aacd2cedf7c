//! The places that the service reads and writes.

use std::path::PathBuf;

use grid_model::{Code, Problem};
use grid_station::Station;
use grid_transcripts::Homes;

/// The places that the service reads and writes.
pub struct Roots {
    /// Where the agents keep their transcripts, unless a request names other folders.
    pub homes: Homes,
    /// The folder for the service's own files.
    pub store: Option<PathBuf>,
    /// The station of the repository in which the service runs.
    pub station: Option<Station>,
    /// Where runtimes keep their files if `station` is absent or not in use.
    pub fallback_station: Option<Station>,
}

impl Roots {
    pub(crate) fn stations(&self) -> impl Iterator<Item = &Station> {
        self.station.iter().chain(&self.fallback_station)
    }
}

/// The error for a request that has to write when there is no store.
pub(crate) fn no_store() -> Problem {
    Code::BadUsage
        .error("there is no folder to write in")
        .hint("set HOME or XDG_STATE_HOME, or give --store")
}
