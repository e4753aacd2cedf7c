//! Reaping the worktrees of jobs, and choosing them for `--all`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use grid_git::{GateName, Reaped, Reaping, Repo};
use grid_ledger::Ledger;
use grid_model::report::{Land, LandOutcome, PrState, Reap, ReapOutcome};
use grid_model::{AttemptId, Bead, Code, Job, Problem};
use grid_station::{Place, Station};
use grid_sys::Lock;
use grid_sys::process::Identity;
use grid_trajectory::{About, Effect, Entry, Trajectory};
use serde_json::json;

use crate::life::Claim;
use crate::worktrees;

#[derive(Clone, Copy)]
pub struct ReapOptions<'a> {
    pub dry_run: bool,
    pub allow: &'a [GateName],
    /// Whether to wait for a step that is under way in a worktree.
    pub is_patient: bool,
}

pub(crate) fn merged_heads(station: &Station) -> impl Fn(&Repo, &str) -> Vec<String> + Sync {
    move |repo, branch| {
        let ask = || -> Result<_> {
            let forge = grid_forge::choose(station, &repo.urls()?)?;
            let (found, base) = (
                forge.map(|forge| forge.find(branch)).transpose()?.unwrap_or_default(),
                repo.base()?,
            );
            let merged = found
                .into_iter()
                .filter(|found| found.pr.state == PrState::Merged && found.base == base.branch);
            Ok(merged.map(|found| found.head).collect())
        };
        ask().unwrap_or_default()
    }
}

/// Does `act` once for the places of each substation, and gives the results in the places' order.
pub(crate) fn by_substation<T>(
    station: &Station,
    places: &[Place],
    act: impl for<'r> Fn(&'r Repo<'r>, &[Place]) -> Vec<T>,
) -> Vec<Result<T, Problem>> {
    let mut groups: BTreeMap<&str, (Vec<usize>, Vec<Place>)> = BTreeMap::new();
    for (at, place) in places.iter().enumerate() {
        let (indexes, group) = groups.entry(&place.substation.name).or_default();
        indexes.push(at);
        group.push(place.clone());
    }
    let mut results = BTreeMap::new();
    for (indexes, group) in groups.into_values() {
        match Repo::open(station, &group[0].substation) {
            Ok(repo) => {
                results.extend(indexes.into_iter().zip(act(&repo, &group).into_iter().map(Ok)))
            }
            Err(error) => {
                results.extend(indexes.into_iter().map(|at| (at, Err(Problem::of(&error)))))
            }
        }
    }
    results.into_values().collect()
}

/// Adds `reap` to each job. Gives for each why it was refused, if it was, and the substations to sweep.
pub fn reap(
    station: &Station,
    jobs: &mut [&mut Job],
    options: ReapOptions,
) -> (Vec<Option<Problem>>, BTreeSet<String>) {
    let place_of = |job: &Job| -> Result<Place> {
        let place = station.place(&job.bead()?)?;
        place.ensure_named_by(job)?;
        Ok(place)
    };
    let placed: Vec<_> =
        jobs.iter().map(|job| place_of(job).map_err(|error| Problem::of(&error))).collect();
    let ReapOptions { dry_run, allow, is_patient } = options;
    let (trajectory, reaper) =
        (Trajectory::of(station), Identity::of(std::process::id()).ok().flatten());
    let abouts: HashMap<_, _> = jobs
        .iter()
        .map(|job| About::job(job))
        .filter_map(|about| Some((about.bead.clone()?, about)))
        .collect();
    let intended = RefCell::new(HashMap::new());
    let intend = |places: &[&Place]| {
        trajectory.append_best_effort(places.iter().map(|place| {
            // One that was never fully provisioned has had no record.
            let id = grid_git::noted_worktree(place)
                .map_or_else(|| AttemptId::generate().to_string(), |worktree| worktree.id);
            let effect = Effect::new("reap", &abouts[&place.bead]);
            let intent = effect.intent(json!({ "id": id, "path": place.path, "by": reaper }));
            intended.borrow_mut().insert(place.bead.clone(), (effect, id));
            intent
        }))
    };
    let how = Reaping {
        dry_run,
        allow,
        is_patient,
        merged_heads: &merged_heads(station),
        intend: &intend,
    };
    let places: Vec<_> = placed.iter().flatten().cloned().collect();
    let mut results =
        by_substation(station, &places, |repo, places| repo.reap(places, how)).into_iter();
    let (mut problems, mut entries) = (Vec::new(), Vec::new());
    for (job, placed) in jobs.iter_mut().zip(placed) {
        let reaped =
            placed.clone().and_then(|_| results.next().unwrap_or_else(|| Ok(Reaped::default())));
        let reaped = reaped
            .unwrap_or_else(|problem| Reaped { reap: Reap::default(), problem: Some(problem) });
        if let Some(place) = placed.ok().filter(|_| !dry_run) {
            let intent = intended.borrow_mut().remove(&place.bead);
            entries.extend(records(&trajectory, &place, &abouts[&place.bead], intent, &reaped));
        }
        job.set(&reaped.reap);
        problems.push(reaped.problem);
    }
    trajectory.append_best_effort(entries);
    (problems, places.into_iter().map(|place| place.substation.name).collect())
}

/// What became of a worktree, as records. `intent` names the worktree, if its removal was begun.
fn records(
    trajectory: &Trajectory,
    place: &Place,
    about: &About,
    intent: Option<(Effect, String)>,
    reaped: &Reaped,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    match (intent, reaped.reap.outcome, &reaped.problem) {
        (Some((effect, id)), ReapOutcome::Removed, _) => {
            let salvage = reaped.reap.salvage.as_ref().map(|salvage| &salvage.reference);
            entries.extend([
                effect.done(json!({})),
                worktrees::reaped(place, &id, about, json!(salvage)),
            ]);
        }
        (intent, _, Some(problem)) => {
            entries.extend(intent.map(|(effect, _)| effect.failed(problem)));
            if ![Code::Busy, Code::AgentRunning].contains(&problem.code) {
                entries.extend(worktrees::held(trajectory, place, about, &problem.message));
            }
        }
        _ => {}
    }
    entries
}

/// Empties the trash and drops expired salvage: now, or in a process that ends when it is done.
pub fn sweep(
    station: &Station,
    substations: impl IntoIterator<Item = String>,
    waits: bool,
) -> Result<()> {
    let configured =
        station.substations().unwrap_or_default().into_iter().map(|substation| substation.name);
    let mut swept = BTreeSet::new();
    for name in substations.into_iter().chain(configured) {
        let substation = station.substation(&name)?;
        if swept.insert(substation.repository.common.clone()) {
            if waits {
                Repo::open(station, &substation)?.sweep()?
            } else {
                grid_git::sweep_later(station, &substation)?
            }
        }
    }
    Ok(())
}

/// Every worktree, and for each one that `--all` leaves alone, why.
pub fn reapable(station: &Station, caller: &Path) -> Result<Vec<(Place, Option<&'static str>)>> {
    let mut places = station.places()?;
    let mut seen = BTreeSet::new();
    for substation in station
        .substations()
        .unwrap_or_default()
        .iter()
        .filter(|one| seen.insert(one.worktrees.clone()))
    {
        places.extend(grid_git::vanished(station, substation)?);
    }
    let caller = grid_station::resolved(caller);
    let reason = |place: &Place| -> Result<_> {
        if caller.starts_with(&place.path) {
            return Ok(Some("this command runs in it"));
        }
        if Lock::is_held(&place.step_lock())? {
            return Ok(Some("another grid tool is working on it"));
        }
        let Some(claim) = Claim::of(station, &place.bead)? else { return Ok(None) };
        let land = station.recall_part::<Land>(&place.bead)?;
        let is_over = land.is_some_and(|land| land.outcome != LandOutcome::Failed)
            || Ledger::of(station).get(&place.bead).is_ok_and(|bead| {
                bead.as_ref().is_none_or(|bead: &Bead| bead.is_closed() && claim.is_settled())
            });
        Ok((!is_over).then_some("it is claimed and has not landed"))
    };
    places.into_iter().map(|place| reason(&place).map(|reason| (place, reason))).collect()
}
