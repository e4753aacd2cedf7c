//! The latest look at the backlog. `grid-dispatch` works it out, since that takes the ledger and the
//! remote, and the status shows it, even while those hang. No decision reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_model::{BeadId, Code, Problem, Versioned, derived_name, time};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The hidden option with which `grid-dispatch` takes a look and keeps it.
pub const OPTION: &str = "--keep-backlog";
/// How long a person waits for a new look.
const PATIENCE: Duration = Duration::from_secs(2);
/// Pauses end and branches move although nothing in the station changes.
const LONGEST_USE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub at: Timestamp,
    /// The [`state`] from just before the look.
    pub state: Option<String>,
    pub count: usize,
    /// The most urgent of those.
    pub first: Vec<Item>,
    /// For each claimed bead, those in the backlog that wait for it.
    pub waiting_for: BTreeMap<BeadId, Vec<BeadId>>,
    /// The beads that were merged in the last 24 hours, the latest first.
    pub merged: Vec<Item>,
}

impl Versioned for Backlog {
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: BeadId,
    pub title: String,
    pub priority: i64,
    /// Why it waits. For a merged bead it is what went wrong in the merge, if anything did.
    pub reason: String,
}

/// What can be shown of the backlog now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Look {
    pub backlog: Option<Backlog>,
    /// Why that is an earlier one, if it is.
    pub failure: Option<String>,
}

fn path(station: &Station) -> PathBuf {
    station.home.join("cache/backlog.json")
}

/// A digest that changes with the built-in ledger, the records, the pauses and the settings. bd gives
/// no such sign.
pub fn state(station: &Station) -> Option<String> {
    if station.bd_workspace().is_some() {
        return None;
    }
    let mut signs = vec![serde_json::to_string(&station.settings).ok()?];
    for name in
        ["ledger.sqlite", "ledger.sqlite-wal", "records", "pauses", crate::pauses::BY_HAND_FILE]
    {
        let file = station.home.join(name).metadata().ok().filter(|file| file.len() > 0);
        signs.push(format!("{:?}", file.map(|file| (file.len(), file.modified().ok()))));
    }
    Some(derived_name(&Vec::from_iter(signs.iter().map(String::as_str)), 16))
}

pub fn keep(station: &Station, backlog: &Backlog) -> Result<()> {
    store::write_cache(&path(station), backlog)
}

pub fn look(station: &Station) -> Look {
    look_within(station, PATIENCE)
}

/// Has a new look taken unless nothing has changed since the last.
pub fn look_within(station: &Station, patience: Duration) -> Look {
    let has_ledger =
        station.bd_workspace().is_some() || station.home.join("ledger.sqlite").exists();
    if !has_ledger || station.settings.substation.is_empty() {
        return Look::default();
    }
    let is_current = |kept: &Backlog| {
        kept.state.is_some()
            && kept.state == state(station)
            && time::since(kept.at, Timestamp::now()) < LONGEST_USE
    };
    let kept = store::read_cache(&path(station));
    if kept.as_ref().is_some_and(is_current) {
        return Look { backlog: kept, failure: None };
    }
    let run =
        station.sibling("grid-dispatch", patience).named("looking at the backlog").arg(OPTION);
    match run.checked(Code::LedgerFailed) {
        Ok(_) => Look { backlog: store::read_cache(&path(station)), failure: None },
        Err(error) => Look { backlog: kept, failure: Some(Problem::of(&error).message) },
    }
}
