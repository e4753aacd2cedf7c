//! The obligations: what the station owes its records and its processes, whoever was killed.
//!
//! Each looks only at what is open, so a tick costs the same however long the history is. With
//! nothing to do, it writes nothing.

mod attempts;
mod claims;
mod pass;
mod stalls;
mod worktrees;

use anyhow::Result;
use grid_model::Problem;
use grid_model::report::word;
use grid_station::Station;
use grid_sys::Lock;
use grid_trajectory::{About, Entry, Kind, Topic, Trajectory};
use serde_json::json;

use self::pass::Pass;
pub use self::pass::{Obligation, Tick};

/// Each pass does a bounded amount, and so does a tick.
const MOST_PASSES: u32 = 1000;

const OBLIGATIONS: [Obligation; 6] = [
    Obligation::Intake,
    Obligation::Settle,
    Obligation::Reaped,
    Obligation::Liveness,
    Obligation::Closed,
    Obligation::Leases,
];

/// Runs passes until nothing changes. Without `asks_ledger`, what people did in the ledger waits.
pub fn tick(station: &Station, asks_ledger: bool) -> Result<Tick> {
    let mut _one_at_a_time = None;
    if station.home.exists() {
        _one_at_a_time = Some(Lock::take(&station.home.join("locks/tick"))?);
    }
    let mut tick = Tick::default();
    for words in grid_forge::lacking_features(station) {
        let note = Entry::new(Kind::Note, &words, &About::default(), json!({ "text": words }));
        if Trajectory::of(station).append(&[note]).is_ok_and(|added| added > 0) {
            tick.news.push(words);
        }
    }
    while tick.passes < MOST_PASSES {
        tick.passes += 1;
        let asks_ledger = asks_ledger && tick.passes == 1;
        let mut changed = 0;
        for obligation in OBLIGATIONS {
            changed += run(station, obligation, asks_ledger, &mut tick);
        }
        if changed == 0 {
            break;
        }
    }
    Ok(tick)
}

/// Gives one obligation its turn, and says how many things it changed.
fn run(station: &Station, obligation: Obligation, asks_ledger: bool, tick: &mut Tick) -> u32 {
    let trajectory = Trajectory::of(station);
    let mut pass = Pass { station, trajectory, tick, asks_ledger, changed: 0 };
    let mut result = match obligation {
        Obligation::Intake => attempts::take_in(&mut pass),
        Obligation::Settle => attempts::settle(&mut pass),
        Obligation::Reaped => worktrees::note_removals(&mut pass),
        Obligation::Liveness => stalls::follow_heartbeats(&mut pass),
        Obligation::Closed => claims::follow_closures(&mut pass),
        Obligation::Leases => claims::release_abandoned(&mut pass),
    };
    let changed = pass.changed;
    *tick.changed.entry(obligation).or_default() += changed;
    // A pass that left the ledger out has not shown that asking it works.
    if result.is_ok() && obligation == Obligation::Closed && !asks_ledger {
        return changed;
    }
    let failure = result.as_ref().err().map(Problem::of);
    result = result.and(count_failure(station, &word(obligation), failure.as_ref()));
    match result {
        Ok(()) => tick.failures.remove(&obligation),
        Err(error) => tick.failures.insert(obligation, Problem::of(&error)),
    };
    changed
}

/// Files one note when an obligation has failed too often in a row, and one when it works again.
fn count_failure(station: &Station, name: &str, failure: Option<&Problem>) -> Result<()> {
    let trajectory = Trajectory::of(station);
    let mark = format!("failures:{name}");
    let earlier: u32 = trajectory.mark(&mark)?.unwrap_or(0);
    let is_noted = earlier > 0 && trajectory.opened(Topic::Stuck, name)?.is_some();
    let note = |text: String| {
        Entry::unique(Kind::Note, &About::default(), json!({ "obligation": name, "text": text }))
    };
    let mut entries = Vec::new();
    match failure {
        None if earlier == 0 => Ok(()),
        None => {
            if is_noted {
                let text = format!("the obligation {name} works again");
                entries.push(note(text).closes(Topic::Stuck, name));
            }
            trajectory.set_mark(&mark, None::<&u32>, &entries)
        }
        Some(_) if is_noted => Ok(()),
        Some(problem) => {
            let count = earlier + 1;
            if count >= station.settings.recovery.failed_passes.0 {
                let text =
                    format!("the obligation {name} has failed {count} passes running: {problem}");
                entries.push(note(text).opens(Topic::Stuck, name));
            }
            trajectory.set_mark(&mark, Some(&count), &entries)
        }
    }
}
