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

use crate::plan::Plan;

const DAY: i64 = 86400;

/// Days are those of UTC, so that every process agrees on them.
fn day_dir(spend: &Path, at: Timestamp) -> PathBuf {
    spend.join(at.strftime("%F").to_string())
}

pub fn next_day(at: Timestamp) -> Timestamp {
    Timestamp::from_second((at.as_second() / DAY + 1) * DAY).unwrap_or(at)
}

pub(crate) fn dir(station: &Station) -> PathBuf {
    station.home.join("spend")
}

pub fn spent_today(station: &Station) -> Result<Usage> {
    total(&day_dir(&dir(station), Timestamp::now()))
}

impl crate::Attempt {
    /// Adds to a day's spending a cost that the agent did not state. It counts once.
    pub fn charge(&self, station: &Station, usd: f64, at: Timestamp) -> Result<()> {
        let path = day_dir(&dir(station), at).join(format!("{}-estimate.json", self.id()));
        store::create(&path, &Usage { cost_usd: Some(usd), ..Usage::default() }).map(drop)
    }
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

/// The caps on one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caps {
    /// What its bead has left.
    pub(crate) bead: Allowance,
    pub(crate) day: Allowance,
    pub(crate) dir: PathBuf,
    /// Where all that share this budget note what they use. It is made at the first fork.
    pub(crate) family: PathBuf,
}

impl Caps {
    pub(crate) fn share(&self, attempt: AttemptId, used: Usage) -> Result<()> {
        store::write(&self.family.join(format!("{attempt}.json")), &used)
    }

    fn reached(&self, attempt: AttemptId, used: Usage, today: Usage) -> Option<Cap> {
        let bead = self.left_for(attempt).unwrap_or(self.bead);
        let caps = [(Cap::Bead, bead.less(used)), (Cap::Day, self.day.less(today))];
        caps.into_iter().find(|(_, left)| left.is_spent()).map(|(cap, _)| cap)
    }

    /// What the bead has left, once the other attempts of the family have had theirs.
    pub(crate) fn left_for(&self, attempt: AttemptId) -> Result<Allowance> {
        Ok(self.bead.less(sum(of_others(&self.family, attempt)?)))
    }
}

/// A supervisor's account of its attempt.
#[derive(Default)]
pub(crate) struct Meter {
    used: Usage,
    /// The folder of the day that is being written, and what had been used before that day.
    day: Option<(PathBuf, Usage)>,
}

impl Meter {
    /// The cap that leaves nothing for a further turn. Others may have used it up meanwhile.
    pub(crate) fn reached(&self, Plan { caps, attempt, .. }: &Plan) -> Option<Cap> {
        caps.reached(
            *attempt,
            self.used,
            total(&day_dir(&caps.dir, Timestamp::now())).unwrap_or_default(),
        )
    }

    /// Notes all that the attempt has used so far, and says which cap that reaches.
    pub(crate) fn note(
        &mut self,
        caps: &Caps,
        attempt: AttemptId,
        used: Usage,
        now: Timestamp,
    ) -> Option<Cap> {
        let today = day_dir(&caps.dir, now);
        let before = self
            .day
            .take()
            .filter(|(day, _)| *day == today)
            .map_or(self.used, |(_, before)| before);
        let own = used.beyond(before);
        let written = store::write(&today.join(format!("{attempt}.json")), &own);
        // Where the station's total cannot be had, this attempt's own share is still held to the cap.
        let day = written.and_then(|()| total(&today)).unwrap_or(own);
        (self.used, self.day) = (used, Some((today, before)));
        let _ = caps.family.exists().then(|| caps.share(attempt, used));
        caps.reached(attempt, used, day)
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
        let (evening, morning) =
            (Timestamp::from_second(DAY - 1).unwrap(), next_day(Timestamp::UNIX_EPOCH));
        let ((mut one, one_id), (mut other, other_id)) =
            ((Meter::default(), AttemptId::generate()), (Meter::default(), AttemptId::generate()));
        for (used, at) in [(200, evening), (400, evening), (400, evening), (700, morning)] {
            assert_eq!(one.note(&caps, one_id, tokens(used), at), None);
        }
        assert_eq!(
            [evening, morning].map(|at| total(&day_dir(dir.path(), at)).unwrap()),
            [tokens(400), tokens(300)]
        );
        assert_eq!(other.note(&caps, other_id, tokens(200), morning), Some(Cap::Day));
        assert_eq!(one.note(&caps, one_id, tokens(1000), morning), Some(Cap::Bead));
    }
}
