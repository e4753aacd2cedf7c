//! What keeps agents from starting anywhere in the station.

mod pause;
mod refusals;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use grid_lifecycle::PauseCause;
use grid_model::Allowance;
use grid_model::report::word;
use grid_station::Station;
use grid_sys::{os, store};
use jiff::Timestamp;

pub use self::pause::Pause;
pub(crate) use self::refusals::is_refused_alone;
pub use self::refusals::{lift, note_attempt, refusals_to_yield_for};

/// The pauses that hold now.
pub fn current(station: &Station) -> Result<Vec<Pause>> {
    let now = Timestamp::now();
    let mut pauses = refusals::current(station, now)?;
    // These two are worked out each time, so a higher cap or a freed disk ends them at once.
    let spent = grid_runtime::spent_today(station)?;
    if Allowance::of_day(&station.settings).less(spent).is_spent() {
        let reason = format!("today's {spent} reach the day's budget");
        let tomorrow = Some(grid_runtime::next_day(now));
        pauses.push(of_all_agents(station, PauseCause::DayBudget, reason, tomorrow));
    }
    if let Some(folder) = folder_that_is_low_on_disk(station) {
        let least = station.settings.budget.free_disk;
        let reason = format!("less than {least} is free for {}", folder.display());
        pauses.push(of_all_agents(station, PauseCause::LowDisk, reason, None));
    }
    Ok(pauses)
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
    let since = match store::read_cache::<Pause>(&first_seen_path(station, cause)) {
        Some(first_seen) if first_seen.until == until => first_seen.since,
        _ => Timestamp::now(),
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
        for cause in [PauseCause::DayBudget, PauseCause::LowDisk] {
            let path = first_seen_path(station, cause);
            let first_seen = self.0.remove(&cause);
            let Some(pause) = pauses.iter_mut().find(|pause| pause.cause == cause) else {
                let _ = store::remove(&path);
                continue;
            };
            match first_seen {
                Some(first_seen) if first_seen.until == pause.until => {
                    pause.since = first_seen.since;
                }
                _ => {
                    let _ = store::write_cache(&path, pause);
                }
            }
            self.0.insert(cause, pause.clone());
        }
    }
}
