//! One attempt's caps, and its supervisor's account of what it uses.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::report::{Cap, Usage};
use grid_model::{Allowance, AttemptId, Code, Problem};
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::day::{DaySpending, Entry, PromisedRun, entry_path};

/// A run is promised at least this much while the day has it, since each restart costs something too.
const SMALLEST_SHARE_USD: f64 = 2.0;
/// Sums of floats that differ by less than this are the same.
const ROUNDING_USD: f64 = 1e-6;

/// What each of the other attempts of a family has used.
pub(crate) fn of_others(family: &Path, own: AttemptId) -> Result<Vec<Usage>> {
    let mut usages = Vec::new();
    for name in store::names(family)?.iter().filter(|name| **name != format!("{own}.json")) {
        usages.push(store::read(&family.join(name))?.unwrap_or_default());
    }
    Ok(usages)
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
    /// Present for a run of Claude Code.
    #[serde(default)]
    pub(crate) promise: Option<Promise>,
}

/// The money at which a run stops itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Promise {
    pub(crate) usd: f64,
    /// The attempt's folder, from the station's own.
    pub(crate) attempt: PathBuf,
    pub(crate) usd_per_mtok: f64,
    /// Whether it runs on a subscription.
    pub(crate) is_notional: bool,
}

impl Caps {
    /// Gives an attempt that is about to start its first entry, and its part of the day's money if it
    /// has a promise. `jobs` is how many may share that money.
    pub(crate) fn open_account(&mut self, attempt: AttemptId, jobs: usize) -> Result<()> {
        let unrecorded = |error: anyhow::Error| {
            Code::Paused.error(format!("what agents spend cannot be recorded: {error:#}"))
        };
        let _lock = Lock::take(&self.dir.with_file_name("locks/spend"))?;
        let now = Timestamp::now();
        let spending = DaySpending::read(&self.dir, now).map_err(unrecorded)?;
        let bead = self.left_for(attempt)?;
        if bead.is_spent() {
            bail!(Code::BudgetReached.error("its parent's budget is used up"));
        }
        if self.day.less(spending.total()).is_spent() {
            let code = if self.family.exists() { Code::BudgetReached } else { Code::Paused };
            bail!(code.error("the day's budget is used up"));
        }
        let free = spending.free_usd(self.day);
        if free < ROUNDING_USD {
            bail!(all_promised());
        }
        if let Some(promise) = &mut self.promise {
            let sharers = jobs.saturating_sub(spending.promised.len()).max(1);
            let share = (free / sharers as f64).max(free.min(SMALLEST_SHARE_USD));
            promise.usd = bead.usd.min(share);
        }
        let entry = self.entry(Usage::default(), Usage::default());
        // An entry with nothing in it need not outlast a power cut.
        Ok(store::write_cache(&entry_path(&self.dir, attempt, now), &entry).map_err(unrecorded)?)
    }

    /// Takes back the entry of an attempt that did not start.
    pub(crate) fn close_account(&self, attempt: AttemptId, opened_at: Timestamp) {
        let _ = store::remove(&entry_path(&self.dir, attempt, opened_at));
    }

    fn entry(&self, used_today: Usage, used: Usage) -> Entry {
        let run = self.promise.as_ref().map(|promise| PromisedRun {
            attempt: promise.attempt.clone(),
            open_usd: (promise.usd - used.cost_usd.unwrap_or(0.0)).max(0.0),
            estimated_usd: used.estimated_usd(promise.usd_per_mtok),
            is_notional: promise.is_notional,
        });
        Entry { used: used_today, run }
    }

    /// Tells the rest of the family what an attempt has used.
    pub(crate) fn share(&self, attempt: AttemptId, used: Usage) -> Result<()> {
        store::write(&self.family.join(format!("{attempt}.json")), &used)
    }

    /// What the bead has left after what the other attempts of the family have used.
    fn left_for(&self, attempt: AttemptId) -> Result<Allowance> {
        let others = of_others(&self.family, attempt)?.into_iter();
        Ok(others.fold(self.bead, |left, used| left.less(self.with_estimate(used))))
    }

    fn with_estimate(&self, used: Usage) -> Usage {
        let estimate = self.promise.as_ref().and_then(|it| used.estimated_usd(it.usd_per_mtok));
        Usage { cost_usd: used.cost_usd.or(estimate), ..used }
    }

    fn reached(&self, attempt: AttemptId, used: Usage, now: Timestamp) -> Result<Option<Cap>> {
        // Each member of a family was promised all that the bead had left, so only estimates can hold
        // them to that together.
        let own = if self.family.exists() { self.with_estimate(used) } else { used };
        let spending = DaySpending::read(&self.dir, now)?;
        let has_spent_share = match (&self.promise, used.cost_usd) {
            (_, None) => false,
            (Some(promise), Some(cost)) => cost > promise.usd - ROUNDING_USD,
            (None, Some(_)) => spending.free_usd(self.day) < ROUNDING_USD,
        };
        Ok(if self.left_for(attempt)?.less(own).is_spent() {
            Some(Cap::Bead)
        } else if self.day.less(spending.total()).is_spent() {
            Some(Cap::Day)
        } else if has_spent_share {
            Some(Cap::Share)
        } else {
            None
        })
    }
}

fn all_promised() -> Problem {
    Code::NoSlot
        .error("the agents that are running may need all that is left of the day's budget")
        .hint("wait for one of them to end, or raise budget.day_usd")
}

/// A supervisor's account of what its attempt uses.
pub(crate) struct Meter {
    caps: Caps,
    attempt: AttemptId,
    used: Usage,
    /// The entry that was last written.
    entry: PathBuf,
    /// What the attempt had used before that entry's day.
    used_before_day: Usage,
}

impl Meter {
    pub(crate) fn new(caps: Caps, attempt: AttemptId, began_at: Timestamp) -> Self {
        let entry = entry_path(&caps.dir, attempt, began_at);
        Self { caps, attempt, used: Usage::default(), entry, used_before_day: Usage::default() }
    }

    /// The cap that leaves nothing for a further turn. Other attempts may have used it up meanwhile.
    pub(crate) fn reached(&self) -> Option<Cap> {
        self.caps
            .reached(self.attempt, self.used, Timestamp::now())
            .unwrap_or(Some(Cap::Unrecorded))
    }

    /// Notes all that the attempt has used so far, and says which cap that reaches.
    pub(crate) fn note(&mut self, used: Usage, now: Timestamp) -> Option<Cap> {
        let reached =
            self.record(used, now).and_then(|()| self.caps.reached(self.attempt, used, now));
        reached.unwrap_or(Some(Cap::Unrecorded))
    }

    fn record(&mut self, used: Usage, now: Timestamp) -> Result<()> {
        let used_earlier = std::mem::replace(&mut self.used, used);
        // Writing would make the folders of a station that has been moved anew.
        if !self.caps.dir.parent().is_some_and(Path::exists) {
            bail!("the station is gone");
        }
        let today = entry_path(&self.caps.dir, self.attempt, now);
        if today != self.entry {
            // The promise and the estimate move to today's entry.
            let closed = Entry { used: used_earlier.beyond(self.used_before_day), run: None };
            store::write(&self.entry, &closed)?;
            self.entry = today;
            self.used_before_day = used_earlier;
        }
        store::write(&self.entry, &self.caps.entry(used.beyond(self.used_before_day), used))?;
        if self.caps.family.exists() {
            self.caps.share(self.attempt, used)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn caps(home: &Path, day_usd: f64) -> Caps {
        Caps {
            bead: Allowance { usd: 10.0, tokens: 1000 },
            day: Allowance { usd: day_usd, tokens: 900 },
            dir: home.join("spend"),
            family: home.join("family"),
            promise: None,
        }
    }

    fn tokens(input_tokens: u64) -> Usage {
        Usage { input_tokens, ..Usage::default() }
    }

    #[test]
    fn a_running_total_counts_once_across_midnight_and_for_24_hours() {
        let home = tempfile::tempdir().unwrap();
        let caps = caps(home.path(), 1.0);
        let today = Timestamp::now();
        let yesterday = today - SignedDuration::from_hours(24);
        let mut one = Meter::new(caps.clone(), AttemptId::generate(), yesterday);
        let mut other = Meter::new(caps.clone(), AttemptId::generate(), today);
        for (used, at) in [(200, yesterday), (400, yesterday), (400, yesterday), (700, today)] {
            assert_eq!(one.note(tokens(used), at), None);
        }
        let total = |at| DaySpending::read(&caps.dir, at).unwrap().total();
        assert_eq!(total(today), tokens(700));
        assert_eq!(total(today + SignedDuration::from_hours(25)), tokens(0));
        assert_eq!(other.note(tokens(200), today), Some(Cap::Day));
        assert_eq!(one.note(tokens(1000), today), Some(Cap::Bead));
    }

    #[test]
    fn no_two_runs_are_promised_the_same_money() {
        for (day_usd, jobs, expected) in [
            (12.0, 4, vec![3.0; 4]),
            (50.0, 4, vec![10.0; 5]),
            (5.0, 64, vec![2.0, 2.0, 1.0]),
            (12.0, 1, vec![10.0, 2.0]),
        ] {
            let home = tempfile::tempdir().unwrap();
            let promised = (0..).map_while(|number| {
                let attempt = format!("sessions/{number}").into();
                let promise = Promise { usd: 0.0, attempt, usd_per_mtok: 1.0, is_notional: false };
                let mut caps = Caps { promise: Some(promise), ..caps(home.path(), day_usd) };
                caps.open_account(AttemptId::generate(), jobs).ok()?;
                Some(caps.promise?.usd)
            });
            assert_eq!(promised.collect::<Vec<_>>(), expected);
        }
    }
}
