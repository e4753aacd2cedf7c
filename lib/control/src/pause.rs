//! What keeps agents from starting anywhere in the station.

use std::path::PathBuf;

use anyhow::Result;
use grid_core::record::{Exit, ExitOutcome, FailureClass, word};
use grid_core::settings::AgentKind;
use grid_core::{Station, clock, os, store, text};
use grid_runtime::{Allowance, Attempt};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::notify;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// An agent's pause. It is kept after its time, until the agent has worked again.
#[derive(Serialize, Deserialize)]
struct Noted {
    pause: Pause,
    /// How many tries in a row have failed, and when the latest did.
    failures: u32,
    failed_at: Timestamp,
}

impl Pause {
    pub(crate) fn binds(&self, agent: Option<AgentKind>) -> bool {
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

/// The trouble that every other bead would meet too, if this exit tells of one.
pub(crate) fn cause_of(exit: &Exit) -> Option<PauseCause> {
    match exit.class? {
        FailureClass::RateLimited => Some(PauseCause::RateLimited),
        FailureClass::Auth => Some(PauseCause::Auth),
        FailureClass::Budget if exit.cap.is_none() => Some(PauseCause::NoCredit),
        _ => None,
    }
}

fn dir(station: &Station) -> PathBuf {
    station.home.join("pauses")
}

/// Begins, extends or ends an agent's pause, as an attempt's exit says. Each exit counts once.
pub fn note_exit(station: &Station, attempt: &Attempt, exit: &Exit) -> Result<()> {
    let path = dir(station).join(format!("{}.json", word(attempt.agent())));
    let cause = cause_of(exit);
    if cause.is_none() && !path.exists() {
        return Ok(());
    }
    let _lock = grid_core::Lock::take(&station.home.join("locks/pauses"))?;
    let (noted, ended_at) = (store::read_cache::<Noted>(&path), exit.ended_at.unwrap_or_default());
    // Those that were already running when it failed say nothing new.
    if noted.as_ref().is_some_and(|noted| attempt.began().at < noted.failed_at) {
        return Ok(());
    }
    let Some(cause) = cause else {
        let has_worked = exit.outcome == ExitOutcome::Succeeded || exit.usage.is_some();
        return if has_worked { store::remove(&path) } else { Ok(()) };
    };
    let same = noted.filter(|noted| noted.pause.cause == cause);
    let (since, failures) =
        same.map_or((ended_at, 1), |noted| (noted.pause.since, noted.failures + 1));
    let until =
        ended_at.saturating_add(clock::doubling(station.settings.budget.pause.0, failures)).ok();
    let reason = text::one_line(exit.reason.as_deref().unwrap_or(&word(cause)));
    let pause = Pause { cause, agent: Some(attempt.agent()), reason, since, until };
    pause.announce(station);
    store::write(&path, &Noted { pause, failures, failed_at: ended_at })
}

/// Lets the paused agents be tried again now, and says which those were.
pub fn lift_pauses(station: &Station) -> Result<Vec<AgentKind>> {
    let mut lifted = Vec::new();
    for path in store::names(&dir(station))?.iter().map(|name| dir(station).join(name)) {
        if let Some(mut noted) = store::read_cache::<Noted>(&path)
            .filter(|noted| noted.pause.until > Some(Timestamp::now()))
        {
            noted.pause.until = Some(Timestamp::now());
            store::write(&path, &noted)?;
            lifted.extend(noted.pause.agent);
        }
    }
    Ok(lifted)
}

/// The pauses that hold now.
pub(crate) fn pauses(station: &Station) -> Result<Vec<Pause>> {
    let (now, settings) = (Timestamp::now(), &station.settings);
    let noted = store::names(&dir(station))?
        .into_iter()
        .filter_map(|name| store::read_cache::<Noted>(&dir(station).join(name)));
    let mut pauses: Vec<_> =
        noted.map(|noted| noted.pause).filter(|pause| pause.until > Some(now)).collect();
    // These are worked out each time, so a higher cap or a freed disk ends them at once.
    let tomorrow = grid_runtime::next_day(now);
    let today = |cause, reason, until| Pause {
        cause,
        agent: None,
        reason,
        since: tomorrow - jiff::SignedDuration::from_hours(24),
        until,
    };
    let spent = grid_runtime::spent_today(station)?;
    if Allowance::of_day(settings).less(spent).is_spent() {
        pauses.push(today(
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
        pauses.push(today(
            PauseCause::LowDisk,
            format!("less than {least} is free for {}", low.display()),
            None,
        ));
    }
    Ok(pauses)
}
