//! The obligations: what the station owes its records and its processes, whoever was killed.
//!
//! Each looks only at what is open, so a tick costs the same however long the history is. With
//! nothing to do, it writes nothing.

mod attempts;
mod claims;
mod worktrees;

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::Problem;
use grid_station::Station;
use grid_sys::Lock;
use grid_trajectory::{About, Entry, Kind, Topic, Trajectory};
use serde::Serialize;
use serde_json::json;

/// Each pass does a bounded amount, and so does a tick.
const MOST_PASSES: u32 = 1000;

type Obligation = fn(&mut Pass) -> Result<()>;

const OBLIGATIONS: [(&str, Obligation); 6] = [
    ("intake", attempts::take_in),
    ("settle", attempts::settle),
    ("reaped", worktrees::backfill),
    ("liveness", attempts::listen),
    ("closed", claims::heal),
    ("leases", claims::release),
];

/// What a tick did.
#[derive(Debug, Default, Serialize)]
pub struct Tick {
    pub passes: u32,
    /// How many things each obligation put right.
    pub changed: BTreeMap<&'static str, u32>,
    pub scan: ScanCost,
    #[serde(skip)]
    pub failures: BTreeMap<&'static str, Problem>,
    /// The changes that a person should hear of.
    #[serde(skip)]
    pub news: Vec<String>,
}

/// What looking for changes in the worktrees of silent agents took.
#[derive(Debug, Default, Serialize)]
pub struct ScanCost {
    pub worktrees: u32,
    pub entries: u64,
    pub ms: f64,
    /// The worktrees that hold more than `recovery.scan_entries`.
    pub cut_short: u32,
}

/// One obligation's turn.
struct Pass<'a> {
    station: &'a Station,
    trajectory: Trajectory<'a>,
    tick: &'a mut Tick,
    /// Whether the ledger is to be asked which sessions have been closed.
    asks_ledger: bool,
    changed: u32,
}

impl Pass<'_> {
    /// Acts on rows until enough have changed. One that fails does not keep the others waiting.
    fn each<T>(
        &mut self,
        rows: impl IntoIterator<Item = T>,
        act: impl Fn(&mut Self, T) -> Result<bool>,
    ) -> Result<()> {
        let (most, mut failure) = (self.station.settings.recovery.rows.0, Ok(()));
        for row in rows {
            match act(self, row) {
                Ok(is_changed) => self.changed += u32::from(is_changed),
                // Each further row would wait for the same program in vain.
                Err(error) if Problem::of(&error).code == grid_model::Code::TimedOut => {
                    return Err(error);
                }
                Err(error) => failure = failure.and(Err(error)),
            }
            if self.changed >= most {
                break;
            }
        }
        failure
    }
}

/// Runs passes until nothing changes. Without `asks_ledger`, sessions closed from outside wait.
pub fn tick(station: &Station, asks_ledger: bool) -> Result<Tick> {
    let mut tick =
        Tick { changed: OBLIGATIONS.map(|(name, _)| (name, 0)).into(), ..Tick::default() };
    let is_used = station.home.exists();
    let _one_at_a_time =
        is_used.then(|| Lock::take(&station.home.join("locks/tick"))).transpose()?;
    let mut is_moving = true;
    while std::mem::take(&mut is_moving) && tick.passes < MOST_PASSES {
        tick.passes += 1;
        for (name, obligation) in OBLIGATIONS {
            let (trajectory, asks_ledger) =
                (Trajectory::of(station), asks_ledger && tick.passes == 1);
            let mut pass = Pass { station, trajectory, tick: &mut tick, asks_ledger, changed: 0 };
            let failure = obligation(&mut pass).err().map(|error| Problem::of(&error));
            let changed = pass.changed;
            is_moving |= changed > 0;
            *tick.changed.entry(name).or_default() += changed;
            // A pass that left the ledger out has not shown that asking it works.
            if failure.is_none() && name == "closed" && !asks_ledger {
                continue;
            }
            let counted = count_failure(station, name, failure.as_ref());
            match failure.or(counted.err().map(|error| Problem::of(&error))) {
                Some(problem) => tick.failures.insert(name, problem),
                None => tick.failures.remove(name),
            };
        }
    }
    Ok(tick)
}

/// Files one note when an obligation has failed too often running, and one when it works again.
fn count_failure(station: &Station, name: &str, failure: Option<&Problem>) -> Result<()> {
    let (trajectory, mark) = (Trajectory::of(station), format!("failures:{name}"));
    let before: u32 = trajectory.mark(&mark)?.unwrap_or(0);
    let is_noted = before > 0 && trajectory.opened(Topic::Stuck, name)?.is_some();
    let note = |text: String| {
        Entry::unique(Kind::Note, &About::default(), json!({ "obligation": name, "text": text }))
    };
    match failure {
        None if before == 0 => Ok(()),
        None => {
            let mended = is_noted.then(|| {
                note(format!("the obligation {name} works again")).closes(Topic::Stuck, name)
            });
            trajectory.set_mark(&mark, None::<&u32>, mended.as_slice())
        }
        Some(_) if is_noted => Ok(()),
        Some(problem) => {
            let count = before + 1;
            let stuck = (count >= station.settings.recovery.failed_passes.0).then(|| {
                note(format!("the obligation {name} has failed {count} passes running: {problem}"))
                    .opens(Topic::Stuck, name)
            });
            trajectory.set_mark(&mark, Some(&count), stuck.as_slice())
        }
    }
}
