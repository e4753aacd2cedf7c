//! What keeps agents from starting anywhere in the station.

mod refusals;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use grid_model::Allowance;
use grid_model::report::{Exit, word};
use grid_model::settings::AgentKind;
use grid_runtime::Attempt;
use grid_station::Station;
use grid_sys::{os, store};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::refusals::lift_pauses;
pub(crate) use self::refusals::{cause_of, is_lone, spent_probes};
use crate::{cost, notify};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseCause {
    RateLimited,
    Auth,
    NoCredit,
    DayBudget,
    LowDisk,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub cause: PauseCause,
    /// Absent where all agents wait.
    pub agent: Option<AgentKind>,
    pub reason: String,
    /// When it began. It names the pause, however often that is extended.
    pub since: Timestamp,
    /// When an agent is tried again. Absent where that depends on the disk.
    pub until: Option<Timestamp>,
}

impl grid_model::Versioned for Pause {
    const VERSION: u64 = 1;
}

impl Pause {
    pub fn binds(&self, agent: Option<AgentKind>) -> bool {
        self.agent.is_none() || self.agent == agent
    }

    /// Puts it on record and tells the notify command, unless that has been done.
    pub(crate) fn announce(&self, station: &Station) {
        let subject = format!("{}:{}:{}", word(self.cause), word(self.agent), self.since);
        let entry = Entry::new(Kind::Paused, &subject, &About::default(), json!(self));
        if Trajectory::of(station).append(&[entry]).unwrap_or(1) > 0 {
            notify::post(station, "pause", &subject, &About::default(), json!(self));
        }
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let who = self.agent.map_or("dispatch".into(), word);
        let until = self.until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
        write!(f, "{who} is paused{until}: {}", self.reason)
    }
}

/// Takes in what an attempt's end means for the station. Each exit counts once.
pub fn note_exit(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<()> {
    if let Some(usd) = cost::estimate(attempt.agent(), exit, &station.settings) {
        attempt.charge(station, usd, exit.ended_at.unwrap_or(attempt.began().at))?;
    }
    refusals::note(station, attempt, exit)
}

fn onset_path(station: &Station, cause: PauseCause) -> PathBuf {
    station.home.join(format!("cache/pauses/{}.json", word(cause)))
}

/// The pauses of the whole station as a dispatcher first saw them. They are worked out and not
/// recorded, so only this tells one from the next. A full disk may not take the note.
#[derive(Default)]
pub(crate) struct Onsets(HashMap<PauseCause, Pause>);

impl Onsets {
    /// Dates those of the pauses that go on, and forgets those that are over.
    pub(crate) fn follow(&mut self, station: &Station, pauses: &mut [Pause]) {
        for cause in [PauseCause::DayBudget, PauseCause::LowDisk] {
            let (path, seen) = (onset_path(station, cause), self.0.remove(&cause));
            let Some(pause) = pauses.iter_mut().find(|pause| pause.cause == cause) else {
                let _ = store::remove(&path);
                continue;
            };
            match seen.filter(|seen| seen.until == pause.until) {
                Some(seen) => pause.since = seen.since,
                None => drop(store::write_cache(&path, pause)),
            }
            self.0.insert(cause, pause.clone());
        }
    }
}

/// The pauses that hold now.
pub fn pauses(station: &Station) -> Result<Vec<Pause>> {
    let (now, settings) = (Timestamp::now(), &station.settings);
    let mut pauses = refusals::pauses(station, now)?;
    // These are worked out each time, so a higher cap or a freed disk ends them at once.
    let tomorrow = grid_runtime::next_day(now);
    let of_all = |cause, reason, until| {
        let seen = store::read_cache::<Pause>(&onset_path(station, cause));
        let since = seen.filter(|seen| seen.until == until).map_or(now, |seen| seen.since);
        Pause { cause, agent: None, reason, since, until }
    };
    let spent = grid_runtime::spent_today(station)?;
    if Allowance::of_day(settings).less(spent).is_spent() {
        pauses.push(of_all(
            PauseCause::DayBudget,
            format!("today's {spent} reach the day's budget"),
            Some(tomorrow),
        ));
    }
    let folders = station
        .substation_names()
        .into_iter()
        .filter_map(|name| Some(station.substation(&name).ok()?.worktrees));
    let least = settings.budget.free_disk;
    if let Some(low) = folders
        .chain([station.home.clone()])
        .find(|folder| os::free_bytes(folder).is_some_and(|free| free < least.as_u64()))
    {
        pauses.push(of_all(
            PauseCause::LowDisk,
            format!("less than {least} is free for {}", low.display()),
            None,
        ));
    }
    Ok(pauses)
}
