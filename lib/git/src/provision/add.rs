//! Making a bead's worktree, or adopting and finishing the one that is there.
//!
//! 1. It refuses if a folder above the path has a `.git` file that leads nowhere.
//! 2. It adopts a worktree that is already there, as it is, even one made by hand on the right
//!    branch.
//! 3. It fetches the base and the `grid/*` branches, unless a fetch began within
//!    `worktree.fetch_age`.
//! 4. It makes the branch at the remote's tip, with no upstream. A branch that exists, here or on
//!    the remote, is adopted with its commits. It is fast-forwarded if the remote's is ahead, and
//!    never reset.
//! 5. It checks out the files, or takes a spare.
//! 6. It checks out the submodules that are initialised in the root checkout. LFS and other filters
//!    run as git runs them.
//! 7. It copies in the files that `.worktreeinclude` names, and an untracked folder of hooks.
//! 8. It runs the `post-checkout` hook as `git worktree add` would, with set-up's environment. Any
//!    exit status but 0, and grid's own 3, is a failure.
//! 9. It runs `worktree.setup`.
//!
//! If a step fails, the new worktree and a branch that it made are removed again. If the tool is
//! killed, the next `add` finishes the job, and until then nothing is landed from that worktree.
//! `grid-spawn` runs the same steps itself.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Worktree;
use grid_station::{Place, Repository, Station};
use grid_sys::Lock;

use super::checkout::ProvisionOptions;
use crate::private;
use crate::repo::{Repo, branch_ref};
use crate::status::{Entry, EntryKind, names_of};
use crate::tree::{AtPath, Tree};

/// Makes the bead's worktree, or adopts the one that is there. `_step` is the place's step lock.
pub fn add(station: &Station, place: &Place, _step: &Lock) -> Result<Worktree> {
    // A worktree that is ready is found without running git, which would be a fifth of the time
    // that it takes to start an agent. In every other case, the full path below gives the error.
    if let Some(repo) = Repo::open_without_config(station, &place.substation)
        && place.path.exists()
        && ensure_no_stale_ancestor(place.parent()).is_ok()
        && let Ok(mut tree) = repo.ready_tree(place)
        && tree.marker.pending_command.is_none()
        && !private::is_away(&tree.git_dir)
        && !tree.marker.repeats_setup
        && !tree.needs_mending()?
    {
        tree.note_stashes()?;
        return Ok(tree.record());
    }
    let options = ProvisionOptions {
        fetch_age: station.settings.worktree.fetch_age.0,
        submodule_repositories: None,
    };
    let repo = Repo::open(station, &place.substation)?;
    let mut tree = repo.provision(place, options)?;
    tree.note_stashes()?;
    Ok(tree.record())
}

impl<'a> Repo<'a> {
    /// Returns the bead's worktree fully provisioned, from whatever state it is in.
    pub(crate) fn provision(
        &'a self,
        place: &Place,
        options: ProvisionOptions,
    ) -> Result<Tree<'a>> {
        ensure_no_stale_ancestor(place.parent())?;
        match self.find(place)? {
            AtPath::Tree(mut tree) => {
                tree.mend()?;
                // What is written from now on is somebody's work.
                tree.settle_command()?;
                self.bring_sandbox_home(place, &tree.git_dir)?;
                if tree.marker.repeats_setup {
                    tree.reopen_setup()?;
                    tree.save_marker()?;
                }
                if !tree.marker.ready {
                    self.finish_provisioning(&mut tree, options)?;
                }
                Ok(*tree)
            }
            remains @ (AtPath::Nothing | AtPath::HalfMade) => {
                place.ensure_vacant()?;
                self.clear_remains(place, &remains)?;
                self.make_worktree(place, options)
            }
        }
    }

    /// Sets up a worktree that somebody made by hand, or whose set-up was cut short.
    fn finish_provisioning(&self, tree: &mut Tree, options: ProvisionOptions) -> Result<()> {
        // Landing would take each file that was never checked out for a deleted one.
        if !tree.git_dir.join("index").exists() {
            let message = format!("{} was never checked out", tree.place.path.display());
            let hint =
                "run `git reset --hard` there, or remove it with `git worktree remove --force`";
            bail!(Code::NotProvisioned.error(message).hint(hint));
        }
        self.prepare_root()?;
        if tree.marker.base_sha.is_empty() {
            let base = self.fetch(options.fetch_age)?;
            let base_tip = self.base_tip(&base)?;
            let fork = self.merge_base(&branch_ref(&tree.place.branch), &base_tip)?;
            tree.marker.base_sha = fork.unwrap_or(base_tip);
            tree.marker.base = base.branch;
        }
        // Ignored files count too, since only what provisioning writes may be deleted unsaved.
        let status = tree.status()?;
        let mut before: BTreeSet<String> = names_of(&tree.classify(&status)?.unsaved());
        before.extend(status.entries_of(EntryKind::Ignored).map(Entry::name));
        tree.run_setup(before)
    }
}

/// Below a `.git` file that leads nowhere, git fails or falls through to the wrong repository.
fn ensure_no_stale_ancestor(dir: &Path) -> Result<()> {
    for ancestor in dir.ancestors() {
        if let Some(target) = Repository::git_dir_of(ancestor)?
            && !target.is_dir()
        {
            let message =
                format!("{}/.git leads to {}, which is gone", ancestor.display(), target.display());
            let hint = "remove that .git file, or set worktree.dir to a folder outside it";
            bail!(Code::StaleAncestor.error(message).hint(hint));
        }
    }
    Ok(())
}
