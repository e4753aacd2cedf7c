//! The station's job slots. A slot is a lock that a supervisor holds, so the limit binds every caller.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_core::os::Watch;
use grid_core::{Code, Lock, Problem, Station, store};

/// A killed supervisor frees its slot without a word, so waiters also look this often.
const SAFETY_NET: Duration = Duration::from_millis(500);

pub struct Slots {
    pub(crate) dir: PathBuf,
    pub(crate) limit: usize,
}

pub(crate) struct Slot {
    pub(crate) number: usize,
    lock: Lock,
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
        let number = (0..=taken.len())
            .find(|number| !taken.contains(number))
            .filter(|_| taken.len() < self.limit);
        let number = number.ok_or_else(|| self.none_free())?;
        Ok(Slot { number, lock: Lock::take(&self.dir.join(number.to_string()))? })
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
        drop(self.lock);
        let _ = Lock::take(&dir.join(".freed")).map(|bell| bell.note("1"));
    }
}
