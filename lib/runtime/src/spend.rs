//! What agents have used each day, and how much more an attempt may use.
//!
//! Each supervisor keeps one file for each day on which its agent used anything. So all of them see
//! the station's total while they run, and a kill loses none of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::report::{Cap, Usage};
use grid_model::{Allowance, AttemptId};
use grid_station::Station;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const SECONDS_PER_DAY: i64 = 86400;

/// Days are those of UTC, so that every process agrees on them.
fn day_dir(spend: &Path, at: Timestamp) -> PathBuf {
    spend.join(at.strftime("%F").to_string())
}

/// The start of the day after the one that `at` lies in.
pub fn next_day(at: Timestamp) -> Timestamp {
    Timestamp::from_second((at.as_second() / SECONDS_PER_DAY + 1) * SECONDS_PER_DAY).unwrap_or(at)
}

pub(crate) fn dir(station: &Station) -> PathBuf {
    station.home.join("spend")
}

/// What all of the station's agents have used today.
pub fn spent_today(station: &Station) -> Result<Usage> {
    total(&day_dir(&dir(station), Timestamp::now()))
}

/// Adds to a day's spending a cost that an attempt's agent did not state. It counts once.
pub(crate) fn add_estimate(
    station: &Station,
    attempt: AttemptId,
    usd: f64,
    at: Timestamp,
) -> Result<()> {
    let path = day_dir(&dir(station), at).join(format!("{attempt}-estimate.json"));
    store::create(&path, &Usage { cost_usd: Some(usd), ..Usage::default() })?;
    Ok(())
}

fn total(day: &Path) -> Result<Usage> {
    Ok(sum(read_all(day, |_| true)?))
}

/// What each of the other attempts of a family has used.
pub(crate) fn of_others(family: &Path, own: AttemptId) -> Result<Vec<Usage>> {
    read_all(family, |name| name != format!("{own}.json"))
}

fn read_all(dir: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Usage>> {
    let mut usages = Vec::new();
    for name in store::names(dir)?.iter().filter(|name| is_wanted(name)) {
        usages.push(store::read(&dir.join(name))?.unwrap_or_default());
    }
    Ok(usages)
}

fn sum(usages: Vec<Usage>) -> Usage {
    usages.into_iter().fold(Usage::default(), |sum, usage| sum + usage)
}

/// The caps on one attempt. An attempt and all its descendants are a family, and share the caps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caps {
    /// What the bead had left when the family's first attempt started.
    pub(crate) bead: Allowance,
    pub(crate) day: Allowance,
    /// The station's folder of daily spending.
    pub(crate) dir: PathBuf,
    /// The folder in which each attempt of the family notes what it uses. The first fork makes it.
    pub(crate) family: PathBuf,
}

impl Caps {
    /// Tells the rest of the family what an attempt has used.
    pub(crate) fn share(&self, attempt: AttemptId, used: Usage) -> Result<()> {
        store::write(&self.family.join(format!("{attempt}.json")), &used)
    }

    fn reached(&self, attempt: AttemptId, used: Usage, today: Usage) -> Option<Cap> {
        if self.left_for(attempt).unwrap_or(self.bead).less(used).is_spent() {
            Some(Cap::Bead)
        } else if self.day.less(today).is_spent() {
            Some(Cap::Day)
        } else {
            None
        }
    }

    /// What the bead has left after what the other attempts of the family have used.
    pub(crate) fn left_for(&self, attempt: AttemptId) -> Result<Allowance> {
        Ok(self.bead.less(sum(of_others(&self.family, attempt)?)))
    }
}

/// A supervisor's account of what its attempt uses.
pub(crate) struct Meter {
    caps: Caps,
    attempt: AttemptId,
    used: Usage,
    /// The folder of the day that was last written.
    day: Option<PathBuf>,
    /// What the attempt had used before that day.
    used_before_day: Usage,
}

impl Meter {
    pub(crate) fn new(caps: Caps, attempt: AttemptId) -> Self {
        Self { caps, attempt, used: Usage::default(), day: None, used_before_day: Usage::default() }
    }

    /// The cap that leaves nothing for a further turn. Other attempts may have used it up meanwhile.
    pub(crate) fn reached(&self) -> Option<Cap> {
        let today = total(&day_dir(&self.caps.dir, Timestamp::now())).unwrap_or_default();
        self.caps.reached(self.attempt, self.used, today)
    }

    /// Notes all that the attempt has used so far, and says which cap that reaches.
    pub(crate) fn note(&mut self, used: Usage, now: Timestamp) -> Option<Cap> {
        let today = day_dir(&self.caps.dir, now);
        if self.day.as_ref() != Some(&today) {
            self.day = Some(today.clone());
            self.used_before_day = self.used;
        }
        self.used = used;
        let own_today = used.beyond(self.used_before_day);
        let written = store::write(&today.join(format!("{}.json", self.attempt)), &own_today);
        // Where the station's total cannot be had, this attempt's own share is still held to the cap.
        let all_today = written.and_then(|()| total(&today)).unwrap_or(own_today);
        if self.caps.family.exists() {
            let _ = self.caps.share(self.attempt, used);
        }
        self.caps.reached(self.attempt, used, all_today)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_total_counts_once_and_on_the_day_that_it_grew() {
        let dir = tempfile::tempdir().unwrap();
        let allowance = |tokens| Allowance { usd: 1.0, tokens };
        let caps = Caps {
            bead: allowance(1000),
            day: allowance(500),
            dir: dir.path().into(),
            family: dir.path().join("family"),
        };
        let tokens = |input_tokens| Usage { input_tokens, ..Usage::default() };
        let evening = Timestamp::from_second(SECONDS_PER_DAY - 1).unwrap();
        let morning = next_day(Timestamp::UNIX_EPOCH);
        let mut one = Meter::new(caps.clone(), AttemptId::generate());
        let mut other = Meter::new(caps, AttemptId::generate());
        for (used, at) in [(200, evening), (400, evening), (400, evening), (700, morning)] {
            assert_eq!(one.note(tokens(used), at), None);
        }
        assert_eq!(
            [evening, morning].map(|at| total(&day_dir(dir.path(), at)).unwrap()),
            [tokens(400), tokens(300)]
        );
        assert_eq!(other.note(tokens(200), morning), Some(Cap::Day));
        assert_eq!(one.note(tokens(1000), morning), Some(Cap::Bead));
    }
}
