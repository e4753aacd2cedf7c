//! Removing the worktrees that are safe to remove.

mod gates;
mod history;
mod overview;
mod remains;
mod remove;
mod restore;
mod salvage;
mod trash;
mod unique;
mod verdict;

use anyhow::{Result, bail};
use grid_model::report::{Reap, ReapOutcome};
use grid_model::{Code, Problem};
use grid_station::Place;
use grid_station::Script;
use grid_sys::Lock;
use nix::sys::resource::{Resource, getrlimit};

pub use overview::{Overview, WorktreeContents, disk_usage};
pub use remains::vanished;
pub use salvage::{SalvageEntry, salvage};
pub use trash::{SWEEP_ROLE, sweep_later};
pub use verdict::GateName;

use self::gates::Inspection;
use self::remove::Removal;
use crate::tree::{Found, Tree, lock_reason, locked};
use crate::{Repo, parallel};

/// How many worktrees are judged at a time. What they share is asked once for each batch, so it is
/// as large as the limit on open files allows: each worktree's lock is one.
pub fn batch_size() -> usize {
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    open_files.saturating_sub(200).clamp(16, 2000) as usize
}

/// Names the commits that the forge has merged from a branch, as far as it can tell.
pub type MergedHeads<'a> = &'a (dyn Fn(&Repo, &str) -> Vec<String> + Sync);

/// How to reap.
#[derive(Clone, Copy)]
pub struct Reaping<'a> {
    pub dry_run: bool,
    /// The gates that may be `present`.
    pub allow: &'a [GateName],
    /// Whether to wait for a step that is under way in a worktree, or to refuse at once.
    pub is_patient: bool,
    pub merged_heads: MergedHeads<'a>,
    /// Is told of the worktrees that are about to be removed.
    pub intend: &'a dyn Fn(&[&Place]),
}

/// What became of one worktree.
#[derive(Default)]
pub struct Reaped {
    pub reap: Reap,
    pub problem: Option<Problem>,
}

impl Reaped {
    fn refuse(&mut self, error: &anyhow::Error) {
        (self.reap.outcome, self.problem) = (ReapOutcome::Refused, Some(Problem::of(error)));
    }
}

impl<'a> Repo<'a> {
    /// Reaps the worktrees of different beads, and says what became of each, in their order.
    pub fn reap(&'a self, places: &[Place], how: Reaping) -> Vec<Reaped> {
        let mut all = Vec::new();
        for batch in places.chunks(batch_size()) {
            let steps: Vec<_> =
                batch.iter().map(|place| Lock::try_take(&place.step_lock())).collect();
            let is_busy: Vec<_> = steps.iter().map(|step| matches!(step, Ok(None))).collect();
            let steps = steps
                .into_iter()
                .zip(batch)
                .map(|(step, place)| Ok(step?.ok_or_else(|| place.busy())?));
            let mut reaped = self.reap_batch(batch, steps.collect(), how);
            // Waiting for one lock while holding others could deadlock two reapers.
            for at in (0..batch.len()).filter(|at| how.is_patient && is_busy[*at]) {
                let step = batch[at].begin_step(self.station);
                reaped[at] = self.reap_batch(&batch[at..=at], vec![step], how).remove(0);
            }
            all.extend(reaped);
        }
        all
    }

    fn reap_batch(
        &'a self,
        places: &[Place],
        steps: Vec<Result<Lock>>,
        how: Reaping,
    ) -> Vec<Reaped> {
        let mut results: Vec<_> = places.iter().map(|_| Reaped::default()).collect();
        let (mut held, mut trees, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (place, step)) in places.iter().zip(steps).enumerate() {
            match step.and_then(|step| Ok((step, self.find(place)?, place.ensure_vacant()?))) {
                Ok((step, found, ())) => {
                    held.push(step);
                    match found {
                        Found::Tree(tree) => trees.push((at, *tree)),
                        found => absent.push((at, found)),
                    }
                }
                Err(error) => results[at].refuse(&error),
            }
        }
        let mut passed = self.judge(trees, how, &mut results);
        if how.dry_run {
            passed
                .drain(..)
                .for_each(|(at, ..)| results[at].reap.outcome = ReapOutcome::WouldRemove);
        }
        if self.station.settings.worktree.teardown.is_some() {
            let torn =
                parallel::map(passed, |(at, mut tree, _)| (at, tree.tear_down().map(|()| tree)));
            let trees = torn.into_iter().filter_map(|(at, tree)| {
                tree.map_err(|error| results[at].refuse(&error)).ok().map(|tree| (at, tree))
            });
            // The command took time, and may have done anything.
            passed = self.judge(trees.collect(), how, &mut results);
        }
        (how.intend)(&passed.iter().map(|(_, tree, _)| &tree.place).collect::<Vec<_>>());
        let lacks_spares = !passed.is_empty() && self.lacks_spares().unwrap_or(false);
        let trashed =
            parallel::map(&passed, |(_, tree, seen)| tree.save_and_trash(seen, lacks_spares));
        let mut removals = Vec::new();
        for ((at, tree, seen), trashed) in passed.iter().zip(trashed) {
            match trashed {
                Ok(salvage) => {
                    (results[*at].reap.outcome, results[*at].reap.salvage) =
                        (ReapOutcome::Removed, salvage);
                    removals.push((*at, Removal::of(tree, seen)));
                }
                Err(error) => results[*at].refuse(&error),
            }
        }
        let (indexes, removals): (Vec<_>, Vec<_>) = removals.into_iter().unzip();
        if let Err(error) = self.unregister(&removals) {
            indexes.into_iter().for_each(|at| results[at].problem = Some(Problem::of(&error)));
        }
        for (at, found) in absent {
            results[at].reap.outcome = ReapOutcome::Absent;
            if !how.dry_run {
                match self.finish_off(&places[at], &found) {
                    Ok(salvage) => results[at].reap.salvage = salvage,
                    Err(error) => results[at].refuse(&error),
                }
            }
        }
        results
    }

    /// The one decision, for dry runs and real ones. Gives the worktrees that may go.
    fn judge(
        &self,
        trees: Vec<(usize, Tree<'a>)>,
        how: Reaping,
        results: &mut [Reaped],
    ) -> Vec<(usize, Tree<'a>, Inspection)> {
        let inspections =
            self.inspect(&trees.iter().map(|(_, tree)| tree).collect::<Vec<_>>(), how.merged_heads);
        let registered = if trees.is_empty() {
            Ok(Vec::new())
        } else {
            crate::tree::registered_paths(&self.substation.repository)
        };
        let mut passed = Vec::new();
        for ((at, tree), seen) in trees.into_iter().zip(inspections) {
            results[at].reap.gates = Some(seen.findings.gates());
            let verdict = || {
                tree.ensure_removable(&seen, registered.as_ref().map_err(Problem::of)?)?;
                Ok(seen.findings.verdict(&tree.place.bead, how.allow)?)
            };
            match verdict() {
                Ok(()) => passed.push((at, tree, seen)),
                Err(error) => results[at].refuse(&error),
            }
        }
        passed
    }
}

impl Tree<'_> {
    /// The refusals that no gate shows and no option overrides.
    fn ensure_removable(&self, seen: &Inspection, registered: &[std::path::PathBuf]) -> Result<()> {
        if let Some(reason) = lock_reason(&self.admin)? {
            bail!(locked(&self.place, &reason));
        }
        self.ensure_no_unfinished_operation(seen.status.as_ref())?;
        let top = &self.place.path;
        let prefix = [top.as_os_str().as_encoded_bytes(), b"/"].concat();
        if let Some(inner) = registered.iter().find(|other| {
            other.as_os_str().as_encoded_bytes().starts_with(&prefix) && other.exists()
        }) {
            bail!(
                Code::NestedRepository
                    .error(format!(
                        "another worktree, {}, lies inside that of {}",
                        inner.display(),
                        self.place.bead
                    ))
                    .hint("remove it first, with `git worktree remove`")
            );
        }
        Ok(())
    }

    fn tear_down(&mut self) -> Result<()> {
        let station = self.repo.station;
        let Some(command) = &station.settings.worktree.teardown else { return Ok(()) };
        let (timeout, log) =
            (station.settings.worktree.timeout.0, &station.log_path(&self.place.bead, "teardown"));
        self.run_script(&Script {
            setting: "worktree.teardown",
            command,
            timeout,
            failure: Code::TeardownFailed,
            log,
        })
    }
}
