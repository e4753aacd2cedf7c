//! Adding, listing and restoring worktrees, as jobs.

use anyhow::Result;
use grid_git::{Overview, Repo, SalvageEntry};
use grid_model::{Bead, Code, Job, Problem, text};
use grid_runtime::provisioned;
use grid_station::{Place, Station};
use grid_trajectory::{About, Entry, Kind, Topic, Trajectory};
use serde_json::{Value, json};

use crate::reap::{by_substation, merged_heads};

pub fn add_worktree(station: &Station, job: &mut Job) -> Result<()> {
    let bead = job.bead()?;
    let place = station.place(&bead)?;
    place.ensure_named_by(job)?;
    let step = place.begin_step(station)?;
    let worktree = grid_git::add(station, &place, &step)?;
    Trajectory::of(station).append_best_effort([provisioned(&About::job(job), &worktree)]);
    place.set_worktree(job, worktree)?;
    // Later steps may be given the id alone, and no ledger need know it.
    if bead.0.len() > 1 {
        station.remember(&place.bead, |known| known.copy::<Bead>(job))?;
    }
    Ok(())
}

/// The record of a worktree's removal.
pub(crate) fn reaped(place: &Place, id: &str, about: &About, salvage: Value) -> Entry {
    let payload = json!({ "id": id, "path": place.path, "salvage": salvage });
    Entry::new(Kind::WorktreeReaped, id, about, payload)
        .closes(Topic::Worktree, id)
        .closes(Topic::Held, &place.bead)
}

/// The record that a worktree is kept, unless there is none or that has been said.
pub(crate) fn held(
    trajectory: &Trajectory,
    place: &Place,
    about: &About,
    reason: &str,
) -> Option<Entry> {
    let (worktree, reason) = (grid_git::noted_worktree(place)?, text::head(reason, 1000));
    let said = trajectory.opened(Topic::Held, place.bead.as_str()).ok().flatten();
    said.is_none_or(|said| said.text("reason") != reason || said.text("id") != worktree.id).then(
        || {
            let bytes = grid_git::disk_usage(place);
            let payload =
                json!({ "id": worktree.id, "path": place.path, "bytes": bytes, "reason": reason });
            Entry::unique(Kind::WorktreeHeld, about, payload).opens(Topic::Held, &place.bead)
        },
    )
}

/// Every worktree, bound to its bead by its name alone.
pub fn list_worktrees(station: &Station) -> Result<Vec<(Job, Result<Overview, Problem>)>> {
    let (places, merged_heads) = (station.places()?, merged_heads(station));
    let overviews =
        by_substation(station, &places, |repo, places| repo.overviews(places, &merged_heads));
    let jobs = places.iter().map(|place| Job::new(&Bead::named(place.bead.as_str())));
    Ok(jobs.zip(overviews.into_iter().map(Result::flatten)).collect())
}

/// All of the station's salvage, newest first.
pub fn salvage(station: &Station) -> Result<Vec<SalvageEntry>> {
    let mut entries = Vec::new();
    for substation in station.substations()? {
        entries.extend(grid_git::salvage(&substation.repository)?);
    }
    entries.sort_by_key(|entry| std::cmp::Reverse((entry.saved_at, entry.id.clone())));
    entries.dedup_by(|one, other| one.id == other.id);
    Ok(entries)
}

/// Restores the salvage of that id, or the newest one of that bead.
pub fn restore(station: &Station, name: &str) -> Result<Job> {
    let id = name.strip_prefix("refs/grid/salvage/").unwrap_or(name);
    let missing = || {
        Code::NoSalvage
            .error(format!("nothing is saved for {name}"))
            .hint("`grid-worktree restore --list` shows what is")
    };
    let entry = salvage(station)?
        .into_iter()
        .find(|entry| entry.id == id || entry.bead.as_str() == id)
        .ok_or_else(missing)?;
    let worktree = Repo::open(station, &station.substation(&entry.substation)?)?.restore(&entry)?;
    let mut job = crate::job_for(station, &entry.bead, crate::Detail::Noted)?;
    Trajectory::of(station).append_best_effort([provisioned(&About::job(&job), &worktree)]);
    job.set(&worktree);
    job.set_key("restored", &entry.id);
    Ok(job)
}
