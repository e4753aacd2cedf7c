//! Adding, listing and restoring worktrees, as jobs.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_agents::Choice;
use grid_git::{Overview, Repo, SalvageEntry};
use grid_lifecycle::{BeadEvent, BeadRecord, Step};
use grid_model::{Bead, Code, Job, Problem, text};
use grid_runtime::provisioned;
use grid_station::{Place, Station};
use grid_trajectory::{About, Entry, Kind, Topic, Trajectory};
use serde_json::json;

use crate::merges::merged_heads;
use crate::outcome::run_step;

pub struct ListedWorktree {
    /// The job of the bead that the worktree is named after.
    pub job: Job,
    pub overview: Result<Overview, Problem>,
}

pub fn add_worktree(station: &Station, job: &mut Job) -> Result<()> {
    run_step(station, Step::AddWorktree, job, |job, record| {
        crate::branch::follow_prefix(station, job, record)?;
        let bead = job.bead()?;
        let place = station.place(&bead)?;
        place.ensure_named_by(job)?;
        let step = place.begin_step(station)?;
        if is_for_contained_agent(station, &place, &bead, record) {
            station.contain(&place)?;
        }
        crate::stack::base::prepare(station, &place, &step)?;
        let worktree = grid_git::add(station, &place, &step)?;
        Trajectory::of(station).append_best_effort([provisioned(&About::job(job), &worktree)]);
        place.set_worktree(job, worktree)?;
        // Later steps may be given the id alone, and no ledger need know it.
        let mut events = vec![BeadEvent::BeadGiven(bead)];
        if station.settings.land.verify.is_some() {
            events.push(BeadEvent::VerifySeen);
        }
        grid_records::update(station, &place.bead, &events)?;
        Ok(())
    })
}

/// Claude Code is only the default, so without a word in the settings it is expected only for a
/// claimed bead, and where it is installed.
fn is_for_contained_agent(
    station: &Station,
    place: &Place,
    bead: &Bead,
    record: &BeadRecord,
) -> bool {
    let Ok(choice) = Choice::of(&station.settings.agent, bead) else { return false };
    let is_expected = station.settings.agent.kind.is_some()
        || (record.claim.is_some() && grid_runtime::check_agent(station, place, &choice).is_ok());
    is_expected && station.contains(choice.kind)
}

/// The trajectory's record that a worktree was removed, with the ref of what was saved from it.
pub(crate) fn reaped_entry(place: &Place, id: &str, about: &About, salvage: Option<&str>) -> Entry {
    let payload = json!({ "id": id, "path": place.path, "salvage": salvage });
    Entry::new(Kind::WorktreeReaped, id, about, payload)
        .closes(Topic::Worktree, id)
        .closes(Topic::Held, &place.bead)
}

/// The trajectory's record that a worktree is kept, unless there is no worktree or it has that record.
pub(crate) fn kept_entry(
    trajectory: &Trajectory,
    place: &Place,
    about: &About,
    reason: &str,
) -> Option<Entry> {
    let worktree = grid_git::noted_worktree(place)?;
    let reason = text::head(reason, 1000);
    if let Ok(Some(earlier)) = trajectory.opened(Topic::Held, place.bead.as_str())
        && earlier.text("reason") == reason
        && earlier.text("id") == worktree.id
    {
        return None;
    }
    let bytes = grid_git::disk_usage(place);
    let payload =
        json!({ "id": worktree.id, "path": place.path, "bytes": bytes, "reason": reason });
    Some(Entry::unique(Kind::WorktreeHeld, about, payload).opens(Topic::Held, &place.bead))
}

/// Does `act` once for the places of each substation, and gives the results in the places' order.
pub(crate) fn by_substation<T>(
    station: &Station,
    places: &[Place],
    act: impl for<'r> Fn(&'r Repo<'r>, &[Place]) -> Vec<T>,
) -> Vec<Result<T, Problem>> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, place) in places.iter().enumerate() {
        groups
            .entry((&place.substation.name, &place.substation.worktrees))
            .or_default()
            .push(index);
    }
    let mut results = BTreeMap::new();
    for indexes in groups.into_values() {
        let group: Vec<_> = indexes.iter().map(|index| places[*index].clone()).collect();
        let of_group: Vec<_> = match Repo::open(station, &group[0].substation) {
            Ok(repo) => act(&repo, &group).into_iter().map(Ok).collect(),
            Err(error) => group.iter().map(|_| Err(Problem::of(&error))).collect(),
        };
        results.extend(indexes.into_iter().zip(of_group));
    }
    results.into_values().collect()
}

pub fn list_worktrees(station: &Station) -> Result<Vec<ListedWorktree>> {
    let places = station.places()?;
    let merged_heads = merged_heads(station);
    let overviews =
        by_substation(station, &places, |repo, places| repo.overviews(places, &merged_heads));
    let mut listed = Vec::new();
    for (place, overview) in places.iter().zip(overviews) {
        let job = Job::new(&Bead::named(place.bead.as_str()));
        listed.push(ListedWorktree { job, overview: overview.flatten() });
    }
    Ok(listed)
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

/// Restores the salvage with that id, or the newest one of the bead with that id.
pub fn restore(station: &Station, name: &str) -> Result<Job> {
    let id = name.strip_prefix("refs/grid/salvage/").unwrap_or(name);
    let mut entries = salvage(station)?.into_iter();
    let Some(entry) = entries.find(|entry| entry.id == id || entry.bead.as_str() == id) else {
        let problem = Code::NoSalvage.error(format!("nothing is saved for {name}"));
        return Err(problem.hint("`grid-worktree restore --list` shows what is").into());
    };
    let worktree = Repo::open(station, &station.substation(&entry.substation)?)?.restore(&entry)?;
    let mut job = grid_records::job_for(station, &entry.bead)?;
    Trajectory::of(station).append_best_effort([provisioned(&About::job(&job), &worktree)]);
    job.set(&worktree);
    job.set_key("restored", &entry.id);
    Ok(job)
}
