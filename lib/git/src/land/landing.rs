//! The worktree that the steps of a landing work on.

use anyhow::Result;
use grid_model::report::Worktree;
use grid_station::Place;
use grid_sys::Lock;

use crate::repo::Repo;
use crate::status::names_of;
use crate::tree::Tree;

/// A worktree that is being landed. No other step can touch the worktree while this value lives.
pub struct Landing<'a> {
    pub(super) tree: Tree<'a>,
    _step_lock: Lock,
}

impl<'a> Repo<'a> {
    /// Locks the bead's worktree, which must be fully provisioned and have no agent running in it.
    pub fn landing(&'a self, place: &Place) -> Result<Landing<'a>> {
        let step_lock = place.begin_step(self.station)?;
        let tree = self.ready_tree(place)?;
        place.ensure_vacant()?;
        Ok(Landing { tree, _step_lock: step_lock })
    }
}

impl Landing<'_> {
    /// The worktree as a job describes it.
    pub fn worktree(&self) -> Worktree {
        self.tree.record()
    }

    /// The files that verify or a commit hook changed, and that are therefore not committed.
    pub fn left_out(&self) -> Result<Vec<String>> {
        if self.tree.marker.generated_files.is_empty() {
            return Ok(Vec::new());
        }
        let status = self.tree.status()?;
        Ok(names_of(&self.tree.classify(&status)?.generated))
    }
}
