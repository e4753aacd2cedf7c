//! What keeps agents from starting anywhere in the station.

mod alike;
mod by_hand;
mod pause;
mod refusals;
mod timed;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::{BeadRecord, PauseCause};
use grid_model::report::word;
use grid_model::{Allowance, NOTIONAL_DOLLARS};
use grid_runtime::DaySpending;
use grid_station::Station;
use grid_sys::{os, store};
use jiff::Timestamp;

pub use self::alike::note_landing;
pub(crate) use self::by_hand::BY_HAND_FILE;
pub use self::by_hand::{pause, resume};
pub use self::pause::Pause;
pub(crate) use self::refusals::is_refused_alone;
pub use self::refusals::{note_attempt, refusals_to_yield_for};
pub use self::timed::lift;
use crate::file::pausing_dir;

/// The causes of the pauses that have no file of their own.
const WORKED_OUT: [PauseCause; 7] = [
    PauseCause::ForgeAuth,
    PauseCause::DayBudget,
    PauseCause::SpendingUnknown,
    PauseCause::LowDisk,
    PauseCause::RedBase,
    PauseCause::CommandNotFound,
    PauseCause::BranchDeclined,
];

/// The pauses that hold now.
pub fn current(station: &Station) -> Result<Vec<Pause>> {
    let now = Timestamp::now();
    let mut pauses = Vec::from_iter(by_hand::current(station)?);
    pauses.extend(timed::current(station, now)?);
    // The others are worked out each time, so they end as soon as their causes do.
    pauses.extend(of_spending(station));
    pauses.extend(of_records(station)?);
    if let Some(folder) = folder_that_is_low_on_disk(station) {
        let least = station.settings.budget.free_disk;
        let reason = format!("less than {least} is free for {}", folder.display());
        pauses.push(of_all_agents(station, PauseCause::LowDisk, reason, None));
    }
    Ok(pauses)
}

fn of_spending(station: &Station) -> Option<Pause> {
    let spending = match DaySpending::of_writable(station) {
        Ok(spending) => spending,
        Err(error) => {
            let reason = format!("what agents spend cannot be recorded: {error:#}");
            return Some(of_all_agents(station, PauseCause::SpendingUnknown, reason, None));
        }
    };
    let until = spending.spent_until(Allowance::of_day(&station.settings))?;
    let mut reason =
        format!("the {} of the last 24 hours reach the day's budget", spending.total());
    if spending.is_notional {
        reason += &format!("; {NOTIONAL_DOLLARS}");
    }
    Some(of_all_agents(station, PauseCause::DayBudget, reason, Some(until)))
}

/// One pause for each kind of trouble that a bead is waiting out.
fn of_records(station: &Station) -> Result<Vec<Pause>> {
    let mut pauses: Vec<Pause> = Vec::new();
    for name in store::names(&pausing_dir(station))? {
        // A record that cannot be read is named by whoever looks for its next step.
        let record = name.parse().ok().and_then(|id| crate::read(station, &id).ok());
        if let Some((cause, reason)) = record.and_then(|record| record.pause())
            && pauses.iter().all(|pause| pause.cause != cause)
        {
            pauses.push(of_all_agents(station, cause, reason, None));
        }
    }
    Ok(pauses)
}

/// Since when the base is known to be red: from the pause or, before that, from the round that a
/// bead other than `asking` has for it.
///
/// A bead that has been given the round keeps it, though the beads that were spared theirs pause the
/// station. Of two that were given it at once, the one with the lower id keeps it.
pub(crate) fn base_red_since(station: &Station, asking: &BeadRecord) -> Result<Option<Timestamp>> {
    let mut with_round = crate::active(station)?;
    with_round.retain(|other| {
        other.id != asking.id && other.record.as_ref().is_ok_and(BeadRecord::has_round_for_red_base)
    });
    if asking.has_round_for_red_base() && with_round.iter().all(|other| other.id > asking.id) {
        return Ok(None);
    }
    if let Some(pause) = of_records(station)?.iter().find(|it| it.cause == PauseCause::RedBase) {
        return Ok(Some(pause.since));
    }
    Ok(if with_round.is_empty() { None } else { Some(Timestamp::now()) })
}

fn folder_that_is_low_on_disk(station: &Station) -> Option<PathBuf> {
    let mut folders = Vec::new();
    for name in station.substation_names() {
        folders.extend(station.substation(&name).ok().map(|substation| substation.worktrees));
    }
    folders.push(station.home.clone());
    let least = station.settings.budget.free_disk.as_u64();
    folders.into_iter().find(|folder| os::free_bytes(folder).is_some_and(|free| free < least))
}

fn of_all_agents(
    station: &Station,
    cause: PauseCause,
    reason: String,
    until: Option<Timestamp>,
) -> Pause {
    let first_seen = store::read_cache::<Pause>(&first_seen_path(station, cause));
    let since = match first_seen {
        Some(first_seen) => first_seen.since,
        None => Timestamp::now(),
    };
    Pause { cause, agent: None, reason, since, until }
}

fn first_seen_path(station: &Station, cause: PauseCause) -> PathBuf {
    station.home.join(format!("cache/pauses/{}.json", word(cause)))
}

/// When a dispatcher first saw each pause of the whole station. Such a pause has no file of its own,
/// so only this time tells one from the next. It is kept in memory too, since the disk may be full.
#[derive(Default)]
pub struct PauseStarts(HashMap<PauseCause, Pause>);

impl PauseStarts {
    /// Dates those of the pauses that go on, and forgets those that are over.
    pub fn follow(&mut self, station: &Station, pauses: &mut [Pause]) {
        for cause in WORKED_OUT {
            let path = first_seen_path(station, cause);
            let first_seen = self.0.remove(&cause);
            let Some(pause) = pauses.iter_mut().find(|pause| pause.cause == cause) else {
                let _ = store::remove(&path);
                continue;
            };
            match first_seen {
                Some(first_seen) => pause.since = first_seen.since,
                None => {
                    let _ = store::write_cache(&path, pause);
                }
            }
            self.0.insert(cause, pause.clone());
        }
    }
}
