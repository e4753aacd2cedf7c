//! Taking a batch of worktrees through the gates, the tear-down and the removal.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::report::{Reap, ReapOutcome};
use grid_model::{Code, Problem};
use grid_station::{Place, Script};
use grid_sys::{Lock, os};
use nix::sys::resource::{Resource, getrlimit};

use super::gates::Inspection;
use super::remove::Removal;
use super::verdict::GateName;
use crate::merged::MergedHeads;
use crate::repo::Repo;
use crate::tree::{AtPath, Tree};
use crate::{parallel, registration};

/// How many worktrees are judged at a time. What they share is asked once for each batch, so a
/// batch is as large as the limit on open files allows: each worktree's lock is one open file.
pub fn batch_size() -> usize {
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    open_files.saturating_sub(200).clamp(16, 2000) as usize
}

/// How to reap.
#[derive(Clone, Copy)]
pub struct Reaping<'a> {
    pub dry_run: bool,
    /// The gates that may find work without blocking the removal.
    pub allow: &'a [GateName],
    /// Whether to wait for a step that is under way in a worktree, or to refuse at once.
    pub is_patient: bool,
    pub merged_heads: MergedHeads<'a>,
    /// Called with the worktrees that are about to be removed, so that the intent can be recorded.
    pub intend: &'a dyn Fn(&[&Place]),
}

/// What became of one worktree.
#[derive(Default)]
pub struct Reaped {
    pub reap: Reap,
    /// Why the worktree was refused, or why its removal was left unfinished.
    pub problem: Option<Problem>,
}

impl Reaped {
    fn refuse(&mut self, error: &anyhow::Error) {
        self.reap.outcome = ReapOutcome::Refused;
        self.problem = Some(Problem::of(error));
    }
}

/// A worktree that has yet to pass the gates.
struct Candidate<'a> {
    /// The worktree's position in the batch, and in the batch's results.
    index: usize,
    tree: Tree<'a>,
}

/// A worktree that may be removed.
struct Approved<'a> {
    index: usize,
    tree: Tree<'a>,
    inspection: Inspection,
}

impl<'a> Repo<'a> {
    /// Reaps the worktrees of different beads, and says what became of each, in their order.
    pub fn reap(&'a self, places: &[Place], how: Reaping) -> Vec<Reaped> {
        let mut all = Vec::new();
        for batch in places.chunks(batch_size()) {
            let mut step_locks = Vec::new();
            let mut busy = Vec::new();
            for (index, place) in batch.iter().enumerate() {
                step_locks.push(match Lock::try_take(&place.step_lock()) {
                    Ok(Some(lock)) => Ok(lock),
                    Ok(None) => {
                        busy.push(index);
                        Err(place.busy().into())
                    }
                    Err(error) => Err(error),
                });
            }
            let mut results = self.reap_batch(batch, step_locks, how);
            if how.is_patient {
                // Waiting for one lock while holding others could deadlock two reapers, so the busy
                // worktrees come afterwards, one at a time.
                for index in busy {
                    let step_lock = batch[index].begin_step(self.station);
                    let alone = &batch[index..=index];
                    results[index] = self.reap_batch(alone, vec![step_lock], how).remove(0);
                }
            }
            all.extend(results);
        }
        all
    }

    /// `step_locks` has, for each place, its lock or the reason why the lock could not be taken.
    fn reap_batch(
        &'a self,
        places: &[Place],
        step_locks: Vec<Result<Lock>>,
        how: Reaping,
    ) -> Vec<Reaped> {
        let mut results: Vec<_> = places.iter().map(|_| Reaped::default()).collect();
        let mut held_locks = Vec::new();
        let mut candidates = Vec::new();
        let mut absent = Vec::new();
        for (index, step_lock) in step_locks.into_iter().enumerate() {
            let found = step_lock.and_then(|step_lock| {
                let mut found = self.find(&places[index])?;
                places[index].ensure_vacant()?;
                if let AtPath::Tree(tree) = &mut found
                    && !how.dry_run
                {
                    tree.mend()?;
                    tree.settle_command()?;
                    self.take_over_from_sandbox(&tree.place, &tree.git_dir)?;
                }
                held_locks.push(step_lock);
                Ok(found)
            });
            match found {
                Ok(AtPath::Tree(tree)) => candidates.push(Candidate { index, tree: *tree }),
                Ok(remains) => absent.push((index, remains)),
                Err(error) => results[index].refuse(&error),
            }
        }

        let mut approved = self.judge(candidates, how, &mut results);
        if how.dry_run {
            for worktree in approved {
                results[worktree.index].reap.outcome = ReapOutcome::WouldRemove;
            }
        } else {
            if self.station.settings.worktree.teardown.is_some() {
                let torn_down = tear_down_all(approved, &mut results);
                // The command took time and may have done anything, so the gates are probed again.
                approved = self.judge(torn_down, how, &mut results);
            }
            let places: Vec<_> = approved.iter().map(|worktree| &worktree.tree.place).collect();
            (how.intend)(&places);
            self.remove_all(&approved, &mut results);
        }

        for (index, remains) in absent {
            results[index].reap.outcome = ReapOutcome::Absent;
            if !how.dry_run {
                match self.reap_remains(&places[index], &remains) {
                    Ok(salvage) => results[index].reap.salvage = salvage,
                    Err(error) => results[index].refuse(&error),
                }
            }
        }
        results
    }

    /// The one decision, for dry runs and real ones. Returns the worktrees that may be removed, and
    /// records the refusal of each other one.
    fn judge(
        &self,
        candidates: Vec<Candidate<'a>>,
        how: Reaping,
        results: &mut [Reaped],
    ) -> Vec<Approved<'a>> {
        if candidates.is_empty() {
            return Vec::new();
        }
        let trees: Vec<&Tree> = candidates.iter().map(|candidate| &candidate.tree).collect();
        let inspections = self.inspect(&trees, how.merged_heads);
        let all_worktrees = registration::worktree_paths(self.repository());
        let decide = |tree: &Tree, inspection: &Inspection| -> Result<()> {
            tree.ensure_removable(inspection, all_worktrees.as_ref().map_err(Problem::of)?)?;
            inspection.findings.verdict(&tree.place.bead, how.allow)?;
            match &inspection.status {
                Some(status) => tree.ensure_small_enough_to_save(status),
                None => Ok(()),
            }
        };
        let mut approved = Vec::new();
        for (Candidate { index, tree }, inspection) in candidates.into_iter().zip(inspections) {
            results[index].reap.gates = Some(inspection.findings.gates());
            match decide(&tree, &inspection) {
                Ok(()) => approved.push(Approved { index, tree, inspection }),
                Err(error) => results[index].refuse(&error),
            }
        }
        approved
    }

    /// The positions of the worktrees that the pool has room for. A process that still works in a
    /// worktree would find itself in the next bead's, so such a worktree is deleted.
    fn choose_spares(&self, approved: &[Approved]) -> Result<Vec<usize>> {
        let lacking = self.lacking_spares()?;
        if lacking == 0 {
            return Ok(Vec::new());
        }
        let in_use = os::working_folders()?;
        let unused = approved.iter().filter(|worktree| {
            !in_use.iter().any(|folder| folder.starts_with(&worktree.tree.place.path))
        });
        Ok(unused.take(lacking).map(|worktree| worktree.index).collect())
    }

    fn remove_all(&self, approved: &[Approved], results: &mut [Reaped]) {
        if approved.is_empty() {
            return;
        }
        let spares = self.choose_spares(approved).unwrap_or_default();
        let outcomes = parallel::map(approved, |worktree| {
            worktree.tree.save_and_move_away(&worktree.inspection, spares.contains(&worktree.index))
        });
        let mut trashed = Vec::new();
        let mut removals = Vec::new();
        for (worktree, outcome) in approved.iter().zip(outcomes) {
            let result = &mut results[worktree.index];
            match outcome {
                Ok(salvage) => {
                    result.reap.outcome = ReapOutcome::Removed;
                    result.reap.salvage = salvage;
                    trashed.push(worktree.index);
                    removals.push(Removal::of(&worktree.tree, &worktree.inspection));
                }
                Err(error) => result.refuse(&error),
            }
        }
        if let Err(error) = self.unregister(&removals) {
            for index in trashed {
                results[index].problem = Some(Problem::of(&error));
            }
        }
    }
}

/// Runs `worktree.teardown` in each worktree. Returns the worktrees in which it succeeded, and
/// records the refusal of each other one.
fn tear_down_all<'a>(
    mut approved: Vec<Approved<'a>>,
    results: &mut [Reaped],
) -> Vec<Candidate<'a>> {
    let outcomes = parallel::map(&mut approved, |worktree| worktree.tree.tear_down());
    let mut torn_down = Vec::new();
    for (Approved { index, tree, .. }, outcome) in approved.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => torn_down.push(Candidate { index, tree }),
            Err(error) => results[index].refuse(&error),
        }
    }
    torn_down
}

impl Tree<'_> {
    /// The refusals that no gate shows and no option overrides.
    fn ensure_removable(&self, inspection: &Inspection, all_worktrees: &[PathBuf]) -> Result<()> {
        if let Some(reason) = registration::lock_reason(&self.git_dir)? {
            bail!(registration::worktree_locked(&self.place, &reason));
        }
        self.ensure_no_unfinished_operation(inspection.status.as_ref())?;
        for other in all_worktrees {
            if is_inside(other, &self.place.path) && other.exists() {
                let inner = other.display();
                let bead = &self.place.bead;
                bail!(
                    Code::NestedRepository
                        .error(format!("another worktree, {inner}, lies inside that of {bead}"))
                        .hint("remove it first, with `git worktree remove`")
                );
            }
        }
        Ok(())
    }

    pub(crate) fn tear_down(&mut self) -> Result<()> {
        let station = self.repo.station;
        let Some(command) = &station.settings.worktree.teardown else { return Ok(()) };
        self.run_script(&Script {
            setting: "worktree.teardown",
            command,
            timeout: station.settings.worktree.timeout.0,
            failure: Code::TeardownFailed,
            unfinished: Code::TeardownFailed,
            not_found: None,
            log: &station.log_path(&self.place.bead, "teardown"),
        })
    }
}

/// Whether `path` is below `folder`. Both are canonical, so their bytes can be compared. That is
/// much quicker than comparing components, and this runs for each pair of worktrees.
fn is_inside(path: &Path, folder: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.starts_with(b"/"))
}
