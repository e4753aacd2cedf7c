//! The station's job slots. A slot is a lock that a supervisor holds, so the limit binds every caller.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use grid_core::os::Watch;
use grid_core::process::Mark;
use grid_core::{Code, Lock, Problem, Station, store};

/// A killed supervisor frees its slot without a word, so waiters also look this often.
const SAFETY_NET: Duration = Duration::from_millis(500);

pub struct Slots {
    pub(crate) dir: PathBuf,
    pub(crate) limit: usize,
}

pub(crate) struct Slot {
    pub(crate) number: usize,
    /// Its note is the attempt's [`Mark`] until the slot is released.
    pub(crate) lock: Lock,
}

impl Slots {
    pub fn of(station: &Station) -> Self {
        Self { dir: station.home.join("slots"), limit: station.settings.dispatch.jobs.0 }
    }

    /// All are counted, since another caller may have a higher limit.
    fn taken(&self) -> Result<Vec<usize>> {
        let mut taken = Vec::new();
        for name in store::names(&self.dir)? {
            if Lock::is_held(&self.dir.join(&name))? {
                taken.extend(name.parse::<usize>());
            }
        }
        Ok(taken)
    }

    pub fn free(&self) -> Result<usize> {
        Ok(self.limit.saturating_sub(self.taken()?.len()))
    }

    pub(crate) fn none_free(&self) -> Problem {
        Code::NoSlot
            .error(format!("all {} job slots are in use", self.limit))
            .hint("`grid-spawn run` waits for one, and dispatch.jobs sets their number")
    }

    pub(crate) fn take(&self) -> Result<Slot> {
        let _counting = Lock::take(&self.dir.join(".counting"))?;
        let taken = self.taken()?;
        if taken.len() >= self.limit {
            bail!(self.none_free());
        }
        let mut number = 0;
        while taken.contains(&number) || self.has_orphans(number)? {
            number += 1;
        }
        Ok(Slot { number, lock: Lock::take(&self.dir.join(number.to_string()))? })
    }

    /// An agent that has outlived its supervisor holds no slot, but still uses the number.
    fn has_orphans(&self, number: usize) -> Result<bool> {
        let note = Lock::read_note(&self.dir.join(number.to_string()))?;
        let Ok(mark) = serde_json::from_str::<Mark>(&note) else { return Ok(false) };
        Ok(!mark.processes()?.is_empty())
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

impl Slot {
    /// Frees the slot, and wakes those who wait for one.
    pub(crate) fn release(self, dir: &Path) {
        let _ = self.lock.note("");
        drop(self.lock);
        let _ = Lock::take(&dir.join(".freed")).map(|bell| bell.note("1"));
    }
}
