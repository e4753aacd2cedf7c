//! Trying set-up and verify on the base, before any agent is paid.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_station::Place;

use super::checkout::ProvisionOptions;
use crate::repo::Repo;
use crate::tree::AtPath;

impl<'a> Repo<'a> {
    /// Makes a worktree at `place`, verifies it, and removes it again.
    pub fn try_commands(&'a self, place: &Place) -> Result<()> {
        let _step = place.begin_step(self.station)?;
        if !matches!(self.find(place)?, AtPath::Nothing)
            || self.branch_tip(&place.branch)?.is_some()
        {
            let problem =
                Code::PathOccupied.error(format!("{} has a worktree or a branch", place.bead));
            bail!(problem.hint(format!(
                "`grid-reap {}` removes what an earlier trial has left",
                place.bead
            )));
        }
        let options = ProvisionOptions { fetch_age: Duration::ZERO, submodule_repositories: None };
        let mut tree = self.provision(place, options)?;
        let head = tree.head()?;
        let verified = tree.run_verify(Code::VerifyFailed);
        let torn_down = tree.tear_down();
        self.undo_add(place, Some(&head))?;
        verified.and(torn_down)
    }
}
