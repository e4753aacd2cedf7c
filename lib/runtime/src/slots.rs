//! The station's job slots. A slot is a lock that a supervisor holds, or that bears the mark of a
//! batch job, so the limit binds every caller.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::os::Watch;
use grid_sys::process::Mark;
use grid_sys::{Lock, store};

use crate::attempt::PROGRESS;
use crate::{Attempt, Liveness, Progress};

/// A killed supervisor frees its slot without a word, so waiters also look this often.
const SAFETY_NET: Duration = Duration::from_millis(500);
/// Ends the name of a slot that is borrowed. It has a number of its own, and does not count.
const LENT: &str = ".lent";

pub struct Slots {
    pub(crate) dir: PathBuf,
    pub(crate) limit: usize,
    /// The folder of a parent, which lends its own slot to one child at a time while it waits.
    pub(crate) lender: Option<PathBuf>,
}

pub(crate) struct Slot {
    pub(crate) number: usize,
    /// Its note is the attempt's [`Mark`] until the slot is released.
    lock: Lock,
    loan: Option<Lock>,
}

impl Slots {
    pub fn of(station: &Station) -> Self {
        Self {
            dir: station.home.join("slots"),
            limit: station.settings.dispatch.jobs.0,
            lender: None,
        }
    }

    /// The numbers in use, and whether each counts. All do, since another caller may have a higher limit.
    fn taken(&self) -> Result<Vec<(usize, bool)>> {
        let mut taken = Vec::new();
        for name in store::names(&self.dir)? {
            if is_taken(&self.dir.join(&name))? {
                taken.extend(
                    name.trim_end_matches(LENT)
                        .parse()
                        .map(|number| (number, !name.ends_with(LENT))),
                );
            }
        }
        Ok(taken)
    }

    fn left(&self, taken: &[(usize, bool)]) -> usize {
        self.limit.saturating_sub(taken.iter().filter(|(_, counts)| *counts).count())
    }

    /// The lock that a borrower holds, if the parent waits and has lent to none.
    fn offer(&self) -> Result<Option<PathBuf>> {
        let waits = |dir: &&PathBuf| {
            store::read_cache::<Progress>(&dir.join(PROGRESS))
                .is_some_and(|parent| parent.is_waiting)
        };
        match self.lender.as_ref().filter(waits).map(|dir| dir.join("loan")) {
            Some(loan) if !is_taken(&loan)? => Ok(Some(loan)),
            _ => Ok(None),
        }
    }

    pub fn free(&self) -> Result<usize> {
        Ok(self.left(&self.taken()?) + usize::from(self.offer()?.is_some()))
    }

    pub(crate) fn none_free(&self) -> Problem {
        Code::NoSlot
            .error(format!("all {} job slots are in use", self.limit))
            .hint("`grid-spawn run` waits for one, and dispatch.jobs sets their number")
    }

    pub(crate) fn take(&self) -> Result<Slot> {
        let _counting = Lock::take(&self.dir.join(".counting"))?;
        let taken = self.taken()?;
        let loan = self.offer()?.map(|loan| Lock::try_take(&loan)).transpose()?.flatten();
        if loan.is_none() && self.left(&taken) == 0 {
            bail!(self.none_free());
        }
        let mut number = 0;
        while taken.iter().any(|(used, _)| *used == number) || self.has_orphans(number)? {
            number += 1;
        }
        let name = format!("{number}{}", if loan.is_some() { LENT } else { "" });
        Ok(Slot { number, lock: Lock::take(&self.dir.join(name))?, loan })
    }

    /// An agent that has outlived its supervisor holds no slot, but still uses the number.
    fn has_orphans(&self, number: usize) -> Result<bool> {
        for ending in ["", LENT] {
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

fn is_taken(lock: &Path) -> Result<bool> {
    if Lock::is_held(lock)? {
        return Ok(true);
    }
    match Mark::in_lock(lock)? {
        Some(mark) if mark.has_open_job()? => {
            let attempt = mark.job.map(Attempt::at).transpose()?.flatten();
            attempt.map_or(Ok(false), |attempt| Ok(attempt.liveness()? != Liveness::Ended))
        }
        _ => Ok(false),
    }
}

impl Slot {
    pub(crate) fn locks(&self) -> impl Iterator<Item = &Lock> {
        std::iter::once(&self.lock).chain(&self.loan)
    }

    /// Frees the slot, and wakes those who wait for one.
    pub(crate) fn release(self, dir: &Path) {
        let _ = self.lock.note("");
        drop((self.lock, self.loan));
        ring(dir);
    }
}

/// Wakes those who wait for a slot.
pub(crate) fn ring(dir: &Path) {
    let _ = Lock::take(&dir.join(".freed")).map(|bell| bell.note("1"));
}
