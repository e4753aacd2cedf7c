//! The station's job slots. A slot is a lock that a supervisor holds, or that bears the mark of a
//! batch job, so the limit binds every caller.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::report::Liveness;
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::os::Watch;
use grid_sys::process::Mark;
use grid_sys::{Lock, store};

use crate::attempt::layout::PROGRESS;
use crate::attempt::{Attempt, Progress};

/// A killed supervisor frees its slot and wakes nobody, so those who wait also look this often.
const SAFETY_NET: Duration = Duration::from_millis(500);
/// Ends the name of a slot that is borrowed. Such a slot has a number of its own, but does not
/// count against the limit.
const BORROWED: &str = ".lent";

pub struct Slots {
    pub(crate) dir: PathBuf,
    pub(crate) limit: usize,
    /// The folder of a parent, which lends its own slot to one child at a time while it waits.
    pub(crate) lender: Option<PathBuf>,
}

/// A slot that this process holds.
pub(crate) struct Slot {
    pub(crate) number: usize,
    /// The lock's note is the attempt's [`Mark`] until the slot is released.
    lock: Lock,
    /// The lock in the parent's folder, if the slot is borrowed.
    loan: Option<Lock>,
}

struct TakenSlot {
    number: usize,
    is_borrowed: bool,
}

impl Slots {
    pub fn of(station: &Station) -> Self {
        Self {
            dir: station.home.join("slots"),
            limit: station.settings.dispatch.jobs.0,
            lender: None,
        }
    }

    /// The slots in use, with those above the limit, since another caller may have a higher one.
    fn taken(&self) -> Result<Vec<TakenSlot>> {
        let mut taken = Vec::new();
        for name in store::names(&self.dir)? {
            if is_taken(&self.dir.join(&name))?
                && let Ok(number) = name.trim_end_matches(BORROWED).parse()
            {
                taken.push(TakenSlot { number, is_borrowed: name.ends_with(BORROWED) });
            }
        }
        Ok(taken)
    }

    fn left(&self, taken: &[TakenSlot]) -> usize {
        self.limit.saturating_sub(taken.iter().filter(|slot| !slot.is_borrowed).count())
    }

    /// The lock that a borrower would hold, if the parent waits and has lent its slot to no child.
    fn available_loan(&self) -> Result<Option<PathBuf>> {
        let Some(lender) = &self.lender else { return Ok(None) };
        let progress: Progress = store::read_cache(&lender.join(PROGRESS)).unwrap_or_default();
        let loan = lender.join("loan");
        if progress.is_waiting && !is_taken(&loan)? { Ok(Some(loan)) } else { Ok(None) }
    }

    /// How many attempts could start now.
    pub fn free(&self) -> Result<usize> {
        Ok(self.left(&self.taken()?) + usize::from(self.available_loan()?.is_some()))
    }

    pub(crate) fn none_free(&self) -> Problem {
        Code::NoSlot
            .error(format!("all {} job slots are in use", self.limit))
            .hint("`grid-spawn run` waits for one, and dispatch.jobs sets their number")
    }

    pub(crate) fn take(&self) -> Result<Slot> {
        let _counting = Lock::take(&self.dir.join(".counting"))?;
        let taken = self.taken()?;
        let loan = match self.available_loan()? {
            Some(path) => Lock::try_take(&path)?,
            None => None,
        };
        if loan.is_none() && self.left(&taken) == 0 {
            bail!(self.none_free());
        }
        let mut number = 0;
        while taken.iter().any(|slot| slot.number == number) || self.has_orphans(number)? {
            number += 1;
        }
        let ending = if loan.is_some() { BORROWED } else { "" };
        Ok(Slot { number, lock: Lock::take(&self.dir.join(format!("{number}{ending}")))?, loan })
    }

    /// An agent that has outlived its supervisor holds no slot, but still uses the number.
    fn has_orphans(&self, number: usize) -> Result<bool> {
        for ending in ["", BORROWED] {
            if let Some(mark) = Mark::in_lock(&self.dir.join(format!("{number}{ending}")))?
                && !mark.processes()?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn await_free(&self) -> Result<()> {
        if self.free()? == 0 {
            let watch = Watch::new(&[&self.dir]);
            while self.free()? == 0 {
                watch.wait(SAFETY_NET);
            }
        }
        Ok(())
    }
}

/// Whether a supervisor holds the lock, or it bears the mark of a batch job that has not ended.
fn is_taken(lock: &Path) -> Result<bool> {
    if Lock::is_held(lock)? {
        return Ok(true);
    }
    if let Some(mark) = Mark::in_lock(lock)?
        && mark.has_open_job()?
        && let Some(dir) = mark.job
        && let Some(attempt) = Attempt::at(dir)?
    {
        return Ok(attempt.liveness()? != Liveness::Ended);
    }
    Ok(false)
}

impl Slot {
    pub(crate) fn locks(&self) -> impl Iterator<Item = &Lock> {
        std::iter::once(&self.lock).chain(&self.loan)
    }

    pub(crate) fn release(self) {
        let _ = self.lock.note("");
    }
}
