//! Reading how landed work stands: from the forge or, with none, from git alone.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use grid_forge::Forge;
use grid_git::{ProposedBranch, Repo};
use grid_model::pr::{CheckState, Mergeable};
use grid_model::report::{Land, Pr, PrState};
use grid_model::{BeadId, Code, Job, Problem};
use grid_station::{Place, Station};
use grid_sys::store;
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::life::Claim;

/// A job, and what was last known of its pull request.
struct Asked {
    place: Place,
    known: Option<Pr>,
    landed: Option<String>,
}

/// What git worked out, and for which commits of the base and the branch.
#[derive(Serialize, Deserialize)]
struct Proof {
    commits: String,
    pr: Pr,
}

impl grid_model::Versioned for Proof {
    const VERSION: u64 = 1;
}

fn proof_path(station: &Station, bead: &BeadId) -> PathBuf {
    station.home.join(format!("cache/pr/{bead}.json"))
}

fn proven(station: &Station, bead: &BeadId, commits: &str) -> Option<Pr> {
    store::read_cache::<Proof>(&proof_path(station, bead))
        .filter(|proof| proof.commits == commits)
        .map(|proof| proof.pr)
}

/// Sets each job's `pr`, asking once for each substation. Gives for each job why that failed.
pub fn read_prs(station: &Station, jobs: &mut [&mut Job]) -> Vec<Option<Problem>> {
    let mut problems = vec![None; jobs.len()];
    let mut groups: BTreeMap<String, (Vec<usize>, Vec<Asked>)> = BTreeMap::new();
    for (at, job) in jobs.iter().enumerate() {
        match ask(station, job) {
            Ok(asked) => {
                let (indexes, group) =
                    groups.entry(asked.place.substation.name.clone()).or_default();
                indexes.push(at);
                group.push(asked);
            }
            Err(error) => problems[at] = Some(Problem::of(&error)),
        }
    }
    for (indexes, group) in groups.into_values() {
        let answers = answer(station, &group).map_err(|error| Problem::of(&error));
        for (nth, at) in indexes.into_iter().enumerate() {
            let bead = &group[nth].place.bead;
            let none = || {
                Code::NoPullRequest
                    .error(format!("nothing has been proposed for {bead}"))
                    .hint(format!("run `grid-land {bead}`"))
            };
            let pr = answers
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|all| all[nth].clone().ok_or_else(none));
            problems[at] = pr
                .and_then(|pr| note(station, jobs[at], &pr).map_err(|error| Problem::of(&error)))
                .err();
        }
    }
    problems
}

fn ask(station: &Station, job: &Job) -> Result<Asked> {
    let (id, place) = (job.id()?, station.place(&job.bead()?)?);
    let known = station.recall_part::<Pr>(&id)?.or(job.get()?);
    let pushed = station
        .recall_part::<Land>(&id)?
        .or(job.get()?)
        .filter(|land| land.pushed)
        .and_then(|land| land.head);
    Ok(Asked {
        place,
        known,
        landed: Claim::of(station, &id)?.and_then(|claim| claim.landed).or(pushed),
    })
}

fn answer(station: &Station, asked: &[Asked]) -> Result<Vec<Option<Pr>>> {
    let repo = Repo::open(station, &asked[0].place.substation)?;
    match grid_forge::choose(station, &repo.urls()?)? {
        Some(forge) => from_forge(&repo, &*forge, asked),
        None => from_git(station, &repo, asked),
    }
}

fn from_forge(repo: &Repo, forge: &dyn Forge, asked: &[Asked]) -> Result<Vec<Option<Pr>>> {
    let (began, mut numbers) = (Instant::now(), Vec::new());
    for Asked { place, known, .. } in asked {
        // One that was turned down may have been followed by another.
        numbers.push(
            match known
                .as_ref()
                .filter(|known| known.state != PrState::Closed)
                .and_then(|known| known.number)
            {
                Some(number) => Some(number),
                None => {
                    let found = forge.find(&place.branch)?;
                    found
                        .iter()
                        .find(|found| found.pr.state == PrState::Open)
                        .or(found.first())
                        .and_then(|found| found.pr.number)
                }
            },
        );
    }
    let mut reported = forge.report(&numbers.iter().flatten().copied().collect::<Vec<_>>())?;
    for pr in reported.iter_mut().filter(|pr| pr.state == PrState::Open) {
        if let Some(report) =
            pr.report.as_mut().filter(|report| report.mergeable == Mergeable::Conflict)
        {
            report.conflicts = repo.conflicts_with(&report.base, &report.head, began.elapsed())?;
        }
    }
    Ok(numbers
        .iter()
        .map(|number| reported.iter().find(|pr| pr.number == *number).cloned())
        .collect())
}

fn from_git(station: &Station, repo: &Repo, asked: &[Asked]) -> Result<Vec<Option<Pr>>> {
    let remote = repo.remote_now()?;
    let commits = |one: &Asked| {
        format!("{} {}", remote.state_of(&one.place.branch), one.landed.as_deref().unwrap_or(""))
    };
    let mut answers: Vec<_> =
        asked.iter().map(|one| proven(station, &one.place.bead, &commits(one))).collect();
    let open: Vec<_> = (0..asked.len()).filter(|at| answers[*at].is_none()).collect();
    let branches = open.iter().map(|at| {
        let Asked { place, known, landed } = &asked[*at];
        let seen =
            known.as_ref().and_then(|known| known.report.as_ref()).map(|report| &*report.head);
        ProposedBranch { name: &place.branch, last_seen: seen.or(landed.as_deref()) }
    });
    let judged = if open.is_empty() {
        Vec::new()
    } else {
        repo.proposals(&remote, &branches.collect::<Vec<_>>())?
    };
    for (at, pr) in open.into_iter().zip(judged) {
        if let Some(pr) = &pr {
            let proof = Proof { commits: commits(&asked[at]), pr: pr.clone() };
            let _ = store::write_cache(&proof_path(station, &asked[at].place.bead), &proof);
        }
        answers[at] = pr;
    }
    Ok(answers)
}

fn note(station: &Station, job: &mut Job, pr: &Pr) -> Result<()> {
    job.set(pr);
    let id = job.id()?;
    if station.recall_part::<Pr>(&id)?.as_ref() == Some(pr) {
        return Ok(());
    }
    if let Some(report) = pr.report.as_ref().filter(|report| !report.checks.is_empty()) {
        let named = |state| {
            report
                .checks
                .iter()
                .filter(|check| check.state == state)
                .map(|check| &check.name)
                .collect::<Vec<_>>()
        };
        let failed = named(CheckState::Failed);
        let outcome = if failed.is_empty() { "passed" } else { "failed" };
        let payload = json!({ "outcome": outcome, "head": report.head, "failed": failed, "number": pr.number });
        let entry = Entry::new(
            Kind::CiConcluded,
            format!("{id}:{}:{outcome}", report.head),
            &About::job(job),
            payload,
        );
        Trajectory::of(station).append_best_effort(
            (!failed.is_empty() || named(CheckState::Pending).is_empty()).then_some(entry),
        );
    }
    station.remember(&id, |known| known.set(pr))
}
