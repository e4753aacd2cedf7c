//! Reaping the worktrees of jobs, and choosing them for `--all`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use grid_core::record::{Land, LandOutcome, PrState, Reap};
use grid_core::{Bead, Job, Lock, Place, Problem, Station};
use grid_git::{GateName, Reaped, Reaping, Repo};
use grid_ledger::Ledger;

use crate::claims::Claim;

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
        job.ensure_at(&place)?;
        Ok(place)
    };
    let placed: Vec<_> =
        jobs.iter().map(|job| place_of(job).map_err(|error| Problem::of(&error))).collect();
    let ReapOptions { dry_run, allow, is_patient } = options;
    let how = Reaping { dry_run, allow, is_patient, merged_heads: &merged_heads(station) };
    let places: Vec<_> = placed.iter().flatten().cloned().collect();
    let mut results =
        by_substation(station, &places, |repo, places| repo.reap(places, how)).into_iter();
    let record = |(job, placed): (&mut &mut Job, Result<Place, Problem>)| {
        let reaped = placed.and_then(|_| results.next().unwrap_or_else(|| Ok(Reaped::default())));
        let Reaped { reap, problem } = reaped
            .unwrap_or_else(|problem| Reaped { reap: Reap::default(), problem: Some(problem) });
        job.set(&reap);
        problem
    };
    (
        jobs.iter_mut().zip(placed).map(record).collect(),
        places.into_iter().map(|place| place.substation.name).collect(),
    )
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
    let caller = grid_core::resolved(caller);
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
                bead.as_ref().is_none_or(|bead: &Bead| bead.is_closed() && claim.is_settled)
            });
        Ok((!is_over).then_some("it is claimed and has not landed"))
    };
    places.into_iter().map(|place| reason(&place).map(|reason| (place, reason))).collect()
}
