//! Freeing the sessions, logs and caches that nothing needs any more. Worktrees, branches, salvage,
//! records and the trajectory are never touched.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use grid_lifecycle::BeadEvent;
use grid_model::BeadId;
use grid_model::report::Liveness;
use grid_runtime::{Attempt, Roster};
use grid_station::Station;
use grid_sys::store;

/// The day's caps read the spending of the last 24 hours, which lies in two days' folders.
const SPENDING_IS_NEEDED_FOR: Duration = Duration::from_secs(3 * 86400);

/// What is freed of one kind.
pub struct Freed {
    pub kind: &'static str,
    pub count: usize,
    pub bytes: u64,
}

/// The size of all below a path, and the time since any of it last changed.
fn size_and_age(path: &Path) -> (u64, Duration) {
    let mut bytes = 0;
    let mut age = Duration::MAX;
    let mut unvisited = vec![path.to_owned()];
    while let Some(path) = unvisited.pop() {
        let Ok(file) = path.symlink_metadata() else { continue };
        age = age.min(file.modified().ok().and_then(|at| at.elapsed().ok()).unwrap_or_default());
        if file.is_dir() {
            unvisited
                .extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.path()));
        } else {
            bytes += file.len();
        }
    }
    (bytes, age)
}

/// Whether the bead is claimed or has a worktree, whose story its sessions and logs tell.
fn is_in_use(station: &Station, bead: &BeadId) -> Result<bool> {
    let record = grid_records::read(station, bead)?;
    Ok(record.is_active() || station.place(&record.bead).is_ok_and(|place| place.path.exists()))
}

/// The bead of a session that is over, and that nothing goes on with.
fn bead_of_finished(station: &Station, session: &BeadId) -> Result<Option<BeadId>> {
    if Roster(station).bead_of(session)?.is_some() {
        return Ok(None);
    }
    let bead = match Attempt::latest(station, session)? {
        Some(latest) if latest.liveness()? != Liveness::Ended => return Ok(None),
        Some(latest) => Some(latest.bead().clone()),
        None => Roster(station).closure(session)?.map(|closure| closure.bead),
    };
    match bead {
        Some(bead) if !is_in_use(station, &bead)? => Ok(Some(bead)),
        _ => Ok(None),
    }
}

struct Pruner<'a> {
    station: &'a Station,
    least_age: Duration,
    is_dry_run: bool,
}

impl Pruner<'_> {
    /// Frees each old entry of the folders, if `release` agrees. That is given the entry's name.
    fn free(
        &self,
        kind: &'static str,
        folders: &[&str],
        release: impl Fn(&str) -> Result<bool>,
    ) -> Result<Freed> {
        let mut freed = Freed { kind, count: 0, bytes: 0 };
        for folder in folders.iter().map(|folder| self.station.home.join(folder)) {
            for name in store::names(&folder)? {
                let (bytes, age) = size_and_age(&folder.join(&name));
                // What cannot be read is kept.
                if age >= self.least_age && release(&name).unwrap_or(false) {
                    self.delete(&folder.join(&name))?;
                    freed.count += 1;
                    freed.bytes += bytes;
                }
            }
        }
        Ok(freed)
    }

    /// A folder is moved away first, so that a kill leaves no half of a session.
    fn delete(&self, path: &Path) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        let trash = self.station.home.join("cache/pruned");
        let empty_trash = || store::found(fs::remove_dir_all(&trash), &trash);
        empty_trash()?;
        store::make_dir(&trash)?;
        fs::rename(path, trash.join("entry"))
            .with_context(|| format!("cannot remove {}", path.display()))?;
        empty_trash().map(drop)
    }
}

/// Frees what has not changed for `least_age`.
pub fn prune(station: &Station, least_age: Duration, is_dry_run: bool) -> Result<[Freed; 4]> {
    let pruner = Pruner { station, least_age, is_dry_run };
    let release_session = |name: &str| {
        let session = name.parse()?;
        let Some(bead) = bead_of_finished(station, &session)? else { return Ok(false) };
        if !is_dry_run {
            grid_records::update(station, &bead, &[BeadEvent::SessionPruned(session)])?;
        }
        Ok(true)
    };
    let for_spending = Pruner { least_age: least_age.max(SPENDING_IS_NEEDED_FOR), ..pruner };
    Ok([
        pruner.free("sessions", &["sessions"], release_session)?,
        pruner.free("logs", &["logs"], |name| Ok(!is_in_use(station, &name.parse()?)?))?,
        pruner.free("caches", &["cache/checks", "cache/comments", "cache/pr"], |_| Ok(true))?,
        for_spending.free("days of spending", &["spend"], |_| Ok(true))?,
    ])
}
