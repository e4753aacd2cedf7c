//! Reaping the worktrees of jobs, and choosing them for `--all`.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_git::{GateName, Reaped, Reaping, Repo};
use grid_ledger::Ledger;
use grid_lifecycle::{BeadEvent, BeadRecord, Remedy, Step};
use grid_model::report::{Reap, ReapOutcome};
use grid_model::{AttemptId, BeadId, Job, Problem};
use grid_station::{Place, Station};
use grid_sys::process::Identity;
use grid_sys::{Lock, os};
use grid_trajectory::{About, Effect, Entry, Trajectory};
use serde_json::json;

use crate::merges::merged_heads;
use crate::outcome::store_outcome;
use crate::worktrees::{by_substation, kept_entry, reaped_entry};

#[derive(Clone, Copy)]
pub struct ReapOptions<'a> {
    pub dry_run: bool,
    pub allow: &'a [GateName],
    /// Whether to wait for a step that is under way in a worktree.
    pub is_patient: bool,
}

/// A worktree that `--all` comes across.
pub struct ReapCandidate {
    pub bead: BeadId,
    /// Why it is left alone, if it is.
    pub spared: Option<&'static str>,
}

/// A job whose worktree is to be reaped.
struct Target {
    /// The job's place in the batch.
    index: usize,
    place: Place,
    about: About,
    record: BeadRecord,
}

/// A removal whose intent is in the trajectory.
struct Removal {
    effect: Effect,
    worktree_id: String,
}

/// Adds `reap` to each job. Gives for each job why it was refused, if it was.
pub fn reap(
    station: &Station,
    jobs: &mut [&mut Job],
    options: ReapOptions,
) -> Vec<Option<Problem>> {
    let mut problems = vec![None; jobs.len()];
    let mut targets = Vec::new();
    for (index, job) in jobs.iter_mut().enumerate() {
        job.set(&Reap::default());
        match Target::of(station, job, index) {
            Ok(target) => targets.push(target),
            Err(error) => problems[index] = Some(Problem::of(&error)),
        }
    }
    let removals = RefCell::new(HashMap::new());
    let results = remove(station, &targets, options, &removals);
    let trajectory = Trajectory::of(station);
    let mut entries = Vec::new();
    for (target, reaped) in targets.iter().zip(results) {
        let Reaped { reap, mut problem } = reaped;
        if !options.dry_run {
            let removal = removals.borrow_mut().remove(&target.place.bead);
            entries.extend(target.entries(&trajectory, removal, &reap, problem.as_ref()));
            if let Err(error) = target.store(station, &reap, problem.as_ref()) {
                problem.get_or_insert(Problem::of(&error));
            }
        }
        jobs[target.index].set(&reap);
        problems[target.index] = problem;
    }
    trajectory.append_best_effort(entries);
    problems
}

/// Judges the worktrees and removes those that pass. Each removal is noted before it begins.
fn remove(
    station: &Station,
    targets: &[Target],
    options: ReapOptions,
    removals: &RefCell<HashMap<BeadId, Removal>>,
) -> Vec<Reaped> {
    let reaper = Identity::of(std::process::id()).ok().flatten();
    let abouts: HashMap<_, _> = targets.iter().map(|one| (&one.place.bead, &one.about)).collect();
    let intend = |places: &[&Place]| {
        let mut intents = Vec::new();
        for place in places {
            let worktree_id = match grid_git::noted_worktree(place) {
                Some(worktree) => worktree.id,
                // A worktree that was never fully made has no id.
                None => AttemptId::generate().to_string(),
            };
            let effect = Effect::new("reap", abouts[&place.bead]);
            intents.push(
                effect.intent(json!({ "id": worktree_id, "path": place.path, "by": reaper })),
            );
            removals.borrow_mut().insert(place.bead.clone(), Removal { effect, worktree_id });
        }
        Trajectory::of(station).append_best_effort(intents);
    };
    let ReapOptions { dry_run, allow, is_patient } = options;
    let merged_heads = &merged_heads(station);
    let how = Reaping { dry_run, allow, is_patient, merged_heads, intend: &intend };
    let places: Vec<_> = targets.iter().map(|target| target.place.clone()).collect();
    let results = by_substation(station, &places, |repo, places| repo.reap(places, how));
    let refused = |problem| Reaped { reap: Reap::default(), problem: Some(problem) };
    results.into_iter().map(|result| result.unwrap_or_else(refused)).collect()
}

impl Target {
    fn of(station: &Station, job: &Job, index: usize) -> Result<Self> {
        let place = station.place(&job.bead()?)?;
        place.ensure_named_by(job)?;
        let record = grid_records::read(station, &place.bead)?;
        Ok(Self { index, place, about: About::job(job), record })
    }

    /// The trajectory's records of what became of the worktree.
    fn entries(
        &self,
        trajectory: &Trajectory,
        removal: Option<Removal>,
        reap: &Reap,
        problem: Option<&Problem>,
    ) -> Vec<Entry> {
        if let Some(Removal { effect, worktree_id }) = &removal
            && reap.outcome == ReapOutcome::Removed
        {
            let salvage = reap.salvage.as_ref().map(|salvage| salvage.reference.as_str());
            let reaped = reaped_entry(&self.place, worktree_id, &self.about, salvage);
            return vec![effect.done(json!({})), reaped];
        }
        let Some(problem) = problem else { return Vec::new() };
        let mut entries = Vec::from_iter(removal.map(|removal| removal.effect.failed(problem)));
        if Remedy::for_problem(problem) != Remedy::Nothing {
            entries.extend(kept_entry(trajectory, &self.place, &self.about, &problem.message));
        }
        entries
    }

    fn store(&self, station: &Station, reap: &Reap, problem: Option<&Problem>) -> Result<()> {
        let was_not_tried =
            problem.is_some_and(|problem| Remedy::for_problem(problem) == Remedy::Nothing);
        if self.record.claim.is_none() || was_not_tried {
            return Ok(());
        }
        // The failure goes first. An outcome without it would end the retries.
        if problem.is_some() {
            store_outcome(station, &self.record, Step::Reap, problem.cloned())?;
        }
        let attempt = self.record.stamp();
        let mut events = vec![BeadEvent::Reaped { attempt: attempt.clone(), reap: reap.clone() }];
        if problem.is_none() {
            events.push(BeadEvent::StepSucceeded { attempt, step: Step::Reap });
        }
        grid_records::update(station, &self.record.id, &events)?;
        Ok(())
    }
}

/// Empties the trash and drops expired salvage, in the repositories of these jobs and of the
/// settings. Unless it `waits`, a process that outlives this one does that.
pub fn sweep(station: &Station, jobs: &[&mut Job], waits: bool) -> Result<()> {
    let mut substations = Vec::new();
    for job in jobs {
        if let Ok(place) = station.place(&job.bead()?) {
            substations.extend(station.substation(&place.substation.name));
        }
    }
    substations.extend(station.substations().unwrap_or_default());
    let mut swept = BTreeSet::new();
    for substation in substations {
        if !swept.insert(substation.repository.common.clone()) {
            continue;
        }
        if waits {
            Repo::open(station, &substation)?.sweep()?;
        } else {
            grid_git::sweep_later(station, &substation)?;
        }
    }
    Ok(())
}

/// Every worktree, those whose folders have vanished included. `caller` is this command's folder.
pub fn reap_candidates(station: &Station, caller: &Path) -> Result<Vec<ReapCandidate>> {
    let mut places = station.places()?;
    let mut seen = BTreeSet::new();
    for substation in station.substations().unwrap_or_default() {
        if seen.insert(substation.worktrees.clone()) {
            places.extend(grid_git::vanished(station, &substation)?);
        }
    }
    let caller = grid_station::resolved(caller);
    let in_use = os::working_folders().context("cannot list the folders that processes work in")?;
    let mut candidates = Vec::new();
    for place in places {
        let spared = reason_to_spare(station, &place, &caller, &in_use)?;
        candidates.push(ReapCandidate { bead: place.bead, spared });
    }
    Ok(candidates)
}

fn reason_to_spare(
    station: &Station,
    place: &Place,
    caller: &Path,
    in_use: &[PathBuf],
) -> Result<Option<&'static str>> {
    if caller.starts_with(&place.path) {
        return Ok(Some("this command runs in it"));
    }
    if Lock::is_held(&place.step_lock())? {
        return Ok(Some("another grid tool is working on it"));
    }
    // A running agent is the reaper's to refuse.
    if in_use.iter().any(|folder| folder.starts_with(&place.path)) && place.ensure_vacant().is_ok()
    {
        return Ok(Some("a process is at work in it"));
    }
    let record = grid_records::read(station, &place.bead)?;
    let Some(claim) = &record.claim else { return Ok(None) };
    if record.is_landing_done() {
        return Ok(None);
    }
    let is_over = match Ledger::of(station).get(&place.bead) {
        Ok(None) => true,
        Ok(Some(bead)) => bead.is_closed() && claim.is_settled(),
        Err(_) => false,
    };
    Ok(if is_over { None } else { Some("it is claimed and has not landed") })
}
