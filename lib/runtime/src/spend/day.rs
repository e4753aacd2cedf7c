//! The entries of the last 24 hours, and their sum.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_model::report::Usage;
use grid_model::{Allowance, AttemptId, Versioned};
use grid_station::Station;
use grid_sys::store;
use jiff::{SignedDuration, Timestamp};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::attempt::layout::EXIT;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// How long an attempt may take from its promise until it has its folder.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(5);

/// What one attempt has used on one day.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) used: Usage,
    /// Present in the latest entry of an attempt that was promised money.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<PromisedRun>,
}

impl Versioned for Entry {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
pub(super) struct PromisedRun {
    /// The attempt's folder, from the station's own.
    pub(super) attempt: PathBuf,
    /// What it may still spend, for as long as it runs.
    pub(super) open_usd: f64,
    /// What it is charged if it ends now, without stating its cost.
    pub(super) estimated_usd: Option<f64>,
    pub(super) is_notional: bool,
}

pub(crate) fn dir(station: &Station) -> PathBuf {
    station.home.join("spend")
}

fn day_dir(spend: &Path, at: Timestamp) -> PathBuf {
    spend.join(at.strftime("%F").to_string())
}

pub(super) fn entry_path(spend: &Path, attempt: AttemptId, at: Timestamp) -> PathBuf {
    day_dir(spend, at).join(format!("{attempt}.json"))
}

/// What the station's agents have used in the last 24 hours. An entry counts in full for 24 hours
/// from when it last grew, so no such span can hold more than the cap.
#[derive(Default)]
pub struct DaySpending {
    /// Each entry with that time, oldest first.
    entries: Vec<(Timestamp, Usage)>,
    /// What each run that is under way may still spend.
    pub(super) promised: Vec<f64>,
    /// Whether any of the dollars were not billed, but ran on a subscription.
    pub is_notional: bool,
}

impl DaySpending {
    pub fn of(station: &Station) -> Result<Self> {
        Self::read(&dir(station), Timestamp::now())
    }

    /// The same, and fails if nothing more could be recorded.
    pub fn of_writable(station: &Station) -> Result<Self> {
        let spend = dir(station);
        for folder in [&day_dir(&spend, Timestamp::now()), &spend] {
            if !store::exists(folder)? {
                continue;
            }
            if !folder.is_dir() {
                bail!("{} is no folder", folder.display());
            }
            access(folder, AccessFlags::W_OK)
                .with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        Self::of(station)
    }

    pub(super) fn read(spend: &Path, now: Timestamp) -> Result<Self> {
        let mut spending = Self::default();
        // Tomorrow has entries if the clock has stepped back over midnight.
        for day in [now - DAY, now, now + DAY].map(|at| day_dir(spend, at)) {
            for name in store::names(&day)? {
                let path = day.join(name);
                let Some(file) = store::found(path.metadata(), &path)? else { continue };
                let written_at = Timestamp::try_from(file.modified()?)?;
                if written_at > now - DAY
                    && let Some(entry) = store::read(&path)?
                {
                    spending.add(spend, entry, written_at, now);
                }
            }
        }
        spending.entries.sort_by_key(|(written_at, _)| *written_at);
        Ok(spending)
    }

    fn add(&mut self, spend: &Path, mut entry: Entry, written_at: Timestamp, now: Timestamp) {
        if let Some(run) = entry.run {
            let attempt = spend.with_file_name(&run.attempt);
            let has_started = attempt.exists() || written_at > now - LONGEST_START;
            if has_started && !attempt.join(EXIT).exists() {
                self.promised.push(run.open_usd);
            } else {
                entry.used.cost_usd = entry.used.cost_usd.or(run.estimated_usd);
            }
            self.is_notional |= run.is_notional;
        }
        self.entries.push((written_at, entry.used));
    }

    pub fn total(&self) -> Usage {
        sum(&self.entries)
    }

    /// The money that is neither spent nor promised.
    pub(super) fn free_usd(&self, cap: Allowance) -> f64 {
        cap.less(self.total()).usd - self.promised.iter().sum::<f64>()
    }

    /// When some of the cap is free again, if it is used up.
    pub fn spent_until(&self, cap: Allowance) -> Option<Timestamp> {
        let mut left = cap;
        for (written_at, used) in self.entries.iter().rev() {
            left = left.less(*used);
            if left.is_spent() {
                return Some(*written_at + DAY);
            }
        }
        None
    }
}

fn sum(entries: &[(Timestamp, Usage)]) -> Usage {
    entries.iter().fold(Usage::default(), |sum, (_, used)| sum + *used)
}
