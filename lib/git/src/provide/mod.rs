//! Giving a bead its worktree.

mod checkout;
mod furnish;
mod root;
mod spare;

use std::path::Path;

use anyhow::{Result, bail};
use grid_core::record::Worktree;
use grid_core::{Code, Lock, Place, Repository};

pub use root::{Freshness, RootReport};

use crate::Repo;
use crate::repo::local;
use crate::tree::{Found, Tree};

impl<'a> Repo<'a> {
    /// Makes the bead's worktree, or adopts the one that is there. `_step` is the place's step lock.
    pub fn add(&'a self, place: &Place, _step: &Lock) -> Result<Worktree> {
        Ok(self.provide(place)?.record())
    }

    pub(crate) fn provide(&'a self, place: &Place) -> Result<Tree<'a>> {
        ensure_no_stale_ancestor(place.parent())?;
        let found = self.find(place)?;
        let Found::Tree(mut tree) = found else {
            place.ensure_vacant()?;
            self.clear_remains(place, &found)?;
            return self.make(place);
        };
        if !tree.marker.ready {
            self.settle_in()?;
            if tree.marker.base_sha.is_empty() {
                let base = self.fetch(self.station.settings.worktree.fetch_age.0)?;
                let tip = self.base_tip(&base)?;
                tree.marker.base_sha = self.merge_base(&local(&place.branch), &tip)?.unwrap_or(tip);
                tree.marker.base = base.branch;
            }
            let before = tree.status()?;
            tree.furnish(&before)?;
        }
        Ok(*tree)
    }
}

/// Below a `.git` file that leads nowhere, git fails or falls through to the wrong repository.
fn ensure_no_stale_ancestor(dir: &Path) -> Result<()> {
    for ancestor in dir.ancestors() {
        if let Some(target) = Repository::git_dir_of(ancestor)?.filter(|target| !target.is_dir()) {
            bail!(
                Code::StaleAncestor
                    .error(format!(
                        "{}/.git leads to {}, which is gone",
                        ancestor.display(),
                        target.display()
                    ))
                    .hint("remove that .git file, or set worktree.dir to a folder outside it")
            );
        }
    }
    Ok(())
}
