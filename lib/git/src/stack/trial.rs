//! Verifying a tree that no worktree has, and remembering the trees that have passed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use grid_model::{Code, Problem, derived_name};
use grid_station::Place;
use grid_sys::{Lock, store};

use super::remote::FetchedBase;
use crate::provision::ProvisionOptions;
use crate::repo::Repo;

/// For how long it is remembered that a tree has passed.
const PASS_MAX_AGE: Duration = Duration::from_secs(30 * 86400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialOutcome {
    /// This tree passed the same commands earlier, so they were not run again.
    AlreadyPassed,
    Passed,
    /// The output is in the verify log of the trial's place.
    Failed,
}

impl<'a> Repo<'a> {
    /// Runs `land.verify` on a tree, in a worktree at `place` that is removed again. A command that
    /// gives no verdict is an error. A failure is not remembered, since it may be a fluke.
    pub fn verify_tree(
        &'a self,
        place: &Place,
        base: &FetchedBase,
        tree: &str,
    ) -> Result<TrialOutcome> {
        let step = place.begin_step(self.station)?;
        if store::exists(&self.pass_path(tree))? {
            return Ok(TrialOutcome::AlreadyPassed);
        }
        self.discard_unused(place, &step)?;
        self.begin_branch(place, &self.commit_tree(tree, [&base.tip], "Trial")?, &step)?;
        let verified = self.provision_and_verify(place);
        self.discard_unused(place, &step)?;
        match verified {
            Ok(()) => {
                self.note_passed(tree)?;
                self.forget_old_passes()?;
                Ok(TrialOutcome::Passed)
            }
            Err(error) if Problem::of(&error).code == Code::VerifyFailed => {
                Ok(TrialOutcome::Failed)
            }
            Err(error) => Err(error),
        }
    }

    /// Runs `land.verify` on the base by itself, one caller at a time. Only a verdict that is no older
    /// than `age` is taken as it is, since a base also turns red when a service goes or a date passes.
    pub fn verify_base(
        &'a self,
        place: &Place,
        base: &FetchedBase,
        age: Duration,
    ) -> Result<TrialOutcome> {
        // A step lock is not waited for as long as a verify may take.
        let _turn = Lock::take(&place.step_lock().with_extension("turn"))?;
        let pass = self.pass_path(&base.tree);
        let failure = pass.with_extension("failed");
        let is_recent = |path: &Path| age_of(path).is_some_and(|elapsed| elapsed < age);
        if is_recent(&pass) {
            return Ok(TrialOutcome::AlreadyPassed);
        }
        if is_recent(&failure) {
            return Ok(TrialOutcome::Failed);
        }
        store::remove(&pass)?;
        let outcome = self.verify_tree(place, base, &base.tree)?;
        if outcome == TrialOutcome::Failed {
            store::write_bytes(&failure, b"")?;
        }
        Ok(outcome)
    }

    fn provision_and_verify(&'a self, place: &Place) -> Result<()> {
        let options = ProvisionOptions { fetch_age: Duration::MAX, submodule_repositories: None };
        let mut tree = self.provision(place, options)?;
        let verified = tree.run_verify(Code::StepFailed);
        verified.and(tree.tear_down())
    }

    /// Remembers that a tree has passed `land.verify`.
    pub(crate) fn note_passed(&self, tree: &str) -> Result<()> {
        store::write_bytes(&self.pass_path(tree), b"")
    }

    fn pass_path(&self, tree: &str) -> PathBuf {
        let settings = &self.station.settings;
        let [setup, verify] = [&settings.worktree.setup, &settings.land.verify]
            .map(|command| command.as_deref().unwrap_or(""));
        self.passes_folder().join(derived_name(&[tree, setup, verify], 40))
    }

    fn passes_folder(&self) -> PathBuf {
        self.state_dir().join("verified")
    }

    fn forget_old_passes(&self) -> Result<()> {
        for name in store::names(&self.passes_folder())? {
            let path = self.passes_folder().join(name);
            if age_of(&path).is_some_and(|age| age > PASS_MAX_AGE) {
                store::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn age_of(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
