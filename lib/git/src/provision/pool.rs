//! The pool of [spares](super::spare): how many it should hold, and filling it ahead of time.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use grid_model::Versioned;
use grid_station::{Pipeline, Station, Substation};
use grid_sys::{Lock, random_hex, store};
use serde::{Deserialize, Serialize};

use super::spare::{is_untouched, record_of, write_record};
use crate::call::Git;
use crate::files;
use crate::repo::Repo;

/// With one of these on, a worktree's files or index depend on more than its commit.
const SETTINGS_THAT_FORBID_SPARES: [&str; 3] =
    ["core.sparsecheckout", "core.splitindex", "core.ignorestat"];

/// How many spares `grid-worktree warm` has asked for.
#[derive(Default, Serialize, Deserialize)]
struct PoolSize {
    count: usize,
}

impl Versioned for PoolSize {
    const VERSION: u64 = 1;
}

/// The folder of spares. The substations of one repository share it.
pub(crate) fn pool_of(substation: &Substation) -> PathBuf {
    substation.worktrees.join(".spares").join(substation.repository_key())
}

fn size_file(substation: &Substation) -> PathBuf {
    substation.repository.state().join("spares.json")
}

/// How many spares the pool should hold. A dispatcher is about to begin more beads, so its steps keep
/// one for each job. Any other reap deletes those again.
fn wanted_spares(station: &Station, substation: &Substation) -> Result<usize> {
    let warmed: PoolSize = store::read(&size_file(substation))?.unwrap_or_default();
    if Pipeline::current(station).is_some() {
        return Ok(warmed.count);
    }
    Ok(warmed.count.max(station.settings.dispatch.jobs.0))
}

/// The spares that the pool has too many.
pub(crate) fn surplus_spares(station: &Station, substation: &Substation) -> Result<Vec<PathBuf>> {
    let pool = pool_of(substation);
    let names = store::names(&pool)?;
    Ok(names.iter().skip(wanted_spares(station, substation)?).map(|name| pool.join(name)).collect())
}

impl Repo<'_> {
    pub(super) fn pool(&self) -> PathBuf {
        pool_of(&self.substation)
    }

    /// Where a spare lies while it is being made. Only the holder of the pool's lock uses this.
    fn unfinished_spare(&self) -> PathBuf {
        self.pool().join(".making")
    }

    pub(super) fn allows_spares(&self) -> bool {
        !SETTINGS_THAT_FORBID_SPARES.iter().any(|key| self.config.is_on(key))
    }

    /// How many more spares the pool should hold.
    pub(crate) fn lacking_spares(&self) -> Result<usize> {
        if !self.allows_spares() {
            return Ok(0);
        }
        let wanted = wanted_spares(self.station, &self.substation)?;
        Ok(wanted.saturating_sub(store::names(&self.pool())?.len()))
    }

    pub(super) fn add_to_pool(&self, spare: &Path) -> Result<()> {
        store::rename(spare, &self.pool().join(random_hex()?))
    }

    /// Makes the pool hold `count` spares at the base's tip, and returns how many it holds.
    pub fn warm(&self, count: usize) -> Result<usize> {
        let count = if self.allows_spares() { count } else { 0 };
        let _lock = Lock::take(&self.state_dir().join("spares.lock"))?;
        store::write(&size_file(&self.substation), &PoolSize { count })?;
        let pool = self.pool();
        let unfinished = self.unfinished_spare();
        files::delete(&unfinished)?;
        let mut existing = store::names(&pool)?;
        for surplus in existing.split_off(count.min(existing.len())) {
            if fs::rename(pool.join(surplus), &unfinished).is_ok() {
                files::delete(&unfinished)?;
            }
        }
        if count > 0 {
            let base_tip = self.base_tip(&self.fetch(Duration::ZERO)?)?;
            self.prepare_root()?;
            for _ in 0..count {
                let spare = existing.pop().map(|name| pool.join(name));
                self.refresh_spare(spare.as_deref(), &base_tip)?;
            }
        }
        Ok(store::names(&pool)?.len())
    }

    /// Brings one of the pool's spares to `commit`, or makes a new one. The caller holds the pool's
    /// lock.
    fn refresh_spare(&self, spare: Option<&Path>, commit: &str) -> Result<()> {
        let unfinished = self.unfinished_spare();
        if let Some(spare) = spare {
            if self.spare_is_current(spare, commit) {
                return Ok(());
            }
            // If `add` has taken the spare meanwhile, a new one is made from nothing.
            let _ = fs::rename(spare, &unfinished);
        }
        let finished = self.finish_spare(commit);
        if finished.is_err() {
            let _ = files::delete(&unfinished);
        }
        finished
    }

    fn spare_is_current(&self, spare: &Path, commit: &str) -> bool {
        let Some(record) = record_of(spare) else { return false };
        record.commit == commit
            && record.is_of_mount_at(spare).unwrap_or(false)
            && self.checkout_settings_digest().is_ok_and(|now| now == record.settings_digest)
            && is_untouched(spare, record.written_at)
    }

    /// Brings the unfinished spare to `commit`, and puts it in the pool. The caller holds the
    /// pool's lock.
    fn finish_spare(&self, commit: &str) -> Result<()> {
        let spare = self.unfinished_spare();
        let index = spare.join("index");
        if let Some(usable) = self.make_spare_usable(&spare, commit) {
            self.update_spare(self.spare_git(&spare), &usable, commit)?;
        } else {
            files::delete(&spare)?;
            fs::create_dir_all(spare.join("tree"))?;
            self.write_files(self.spare_git(&spare), commit)?;
        }
        // Until the index is from a later second than a file, git reads that file at every status.
        sleep_past_second_of(&index)?;
        self.spare_git(&spare).subcommand("update-index -q --refresh --force-write-index").run()?;
        write_record(&spare, &self.checkout_record(commit, &spare, &index)?)?;
        self.add_to_pool(&spare)
    }

    /// A git command that treats a spare as the repository's checkout.
    fn spare_git(&self, spare: &Path) -> Git {
        let tree = spare.join("tree");
        self.git_at(&tree)
            .env("GIT_DIR", self.common_dir())
            .env("GIT_WORK_TREE", &tree)
            .env("GIT_INDEX_FILE", spare.join("index"))
            .with_config("core.fsmonitor=false")
            .without_hooks()
    }
}

/// Sleeps until the second in which `file` was written is over.
fn sleep_past_second_of(file: &Path) -> Result<()> {
    // The filesystem's clock lags a little behind the system's.
    const MARGIN: Duration = Duration::from_millis(20);
    let written = fs::metadata(file)?.modified()?;
    let into_second =
        Duration::from_nanos(written.duration_since(UNIX_EPOCH)?.subsec_nanos().into());
    let wait = Duration::from_secs(1) - into_second + MARGIN;
    std::thread::sleep(wait.saturating_sub(written.elapsed().unwrap_or_default()));
    Ok(())
}
