//! Giving a bead its worktree.

mod checkout;
mod root;
mod setup;
mod spare;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Worktree;
use grid_station::{Place, Repository, Station};
use grid_sys::Lock;

pub use root::{Freshness, RegisteredRoot, RootReport};

use crate::Repo;
use crate::repo::branch_ref;
use crate::status::Kind;
use crate::tree::{Found, Tree};

/// What a new worktree is made from.
#[derive(Clone, Copy)]
pub(crate) struct ProvisionOptions<'a> {
    pub(crate) fetch_age: Duration,
    /// Repositories for its submodules, with commits that their remotes may lack.
    pub(crate) modules: Option<&'a Path>,
}

/// Makes the bead's worktree, or adopts the one that is there. `_step` is the place's step lock.
pub fn add(station: &Station, place: &Place, _step: &Lock) -> Result<Worktree> {
    // Running git would be a fifth of the time that it takes to start an agent.
    if let Some(repo) = Repo::open_for_finding(station, &place.substation)
        && place.path.exists()
        && ensure_no_stale_ancestor(place.parent()).is_ok()
        && let Ok(tree) = repo.ready_tree(place)
    {
        return Ok(tree.record());
    }
    let supplies =
        ProvisionOptions { fetch_age: station.settings.worktree.fetch_age.0, modules: None };
    Ok(Repo::open(station, &place.substation)?.provision(place, supplies)?.record())
}

impl<'a> Repo<'a> {
    pub(crate) fn provision(
        &'a self,
        place: &Place,
        supplies: ProvisionOptions,
    ) -> Result<Tree<'a>> {
        ensure_no_stale_ancestor(place.parent())?;
        let found = self.find(place)?;
        let Found::Tree(mut tree) = found else {
            place.ensure_vacant()?;
            self.clear_remains(place, &found)?;
            return self.make(place, supplies);
        };
        if !tree.marker.ready {
            // Landing would take each file that was never checked out for a deleted one.
            if !tree.admin.join("index").exists() {
                bail!(
                    Code::NotProvisioned
                        .error(format!("{} was never checked out", place.path.display()))
                        .hint("run `git reset --hard` there, or remove it with `git worktree remove --force`")
                );
            }
            self.settle_in()?;
            if tree.marker.base_sha.is_empty() {
                let base = self.fetch(supplies.fetch_age)?;
                let tip = self.base_tip(&base)?;
                tree.marker.base_sha =
                    self.merge_base(&branch_ref(&place.branch), &tip)?.unwrap_or(tip);
                tree.marker.base = base.branch;
            }
            // Ignored files count too: only what provisioning writes may go unsaved.
            let mut before = tree.work_so_far()?;
            let ignored =
                tree.status()?.entries.into_iter().filter(|entry| entry.kind == Kind::Ignored);
            before.extend(ignored.map(|entry| entry.name()));
            tree.run_setup(before)?;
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
