//! Bringing a salvage back as a worktree.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Worktree;
use grid_sys::store;

use super::SalvageEntry;
use crate::provision::ProvisionOptions;
use crate::repo::branch_ref;
use crate::tree::{Found, Tree};
use crate::upstream::current_branch;
use crate::{Repo, files};

impl<'a> Repo<'a> {
    /// Makes the worktree as it was: commits, index, files. The salvage stays until it expires.
    pub fn restore(&'a self, entry: &SalvageEntry) -> Result<Worktree> {
        let (place, bead) = (self.substation.place(entry.bead.clone()), &entry.bead);
        let _step = place.begin_step(self.station)?;
        place.ensure_vacant()?;
        let Some(saved) = self.commit_of(&entry.reference())? else {
            bail!(Code::NoSalvage.error(format!("the ref {} is gone", entry.reference())));
        };
        if let Found::Tree(tree) = self.find(&place)? {
            let status = tree.status()?;
            let sorted = tree.classify(&status)?;
            if !sorted.work.is_empty()
                || !sorted.loose.is_empty()
                || status.head != entry.head
                || !status.modules.is_empty()
            {
                bail!(
                    Code::PathOccupied
                        .error(format!("{bead} has a worktree, which a restore would overwrite"))
                        .hint(format!(
                            "land it or reap it first, or read the salvage with `git show {}`",
                            entry.reference()
                        ))
                );
            }
        }
        // A branch that has been made again since is never moved.
        let name = branch_ref(&place.branch);
        if let Some(tip) =
            entry.branch.as_ref().filter(|_| matches!(self.commit_of(&name), Ok(None)))
        {
            self.git().subcommand("update-ref").args([&name, tip, ""]).run()?;
        }
        let folder = self.salvage_dir(&entry.id);
        let modules = Some(folder.join("modules")).filter(|modules| modules.exists());
        let mut tree = self.provision(
            &place,
            ProvisionOptions { fetch_age: Duration::MAX, modules: modules.as_deref() },
        )?;
        tree.replay(&entry.others)?;
        if let Some(head) = entry.head.as_ref().filter(|head| {
            !tree.git().subcommand("rev-parse HEAD").text().is_ok_and(|now| now == **head)
        }) {
            tree.git().subcommand("update-ref --no-deref HEAD").arg(head).run()?;
        }
        tree.git()
            .subcommand("read-tree --reset -u --no-recurse-submodules --no-sparse-checkout")
            .arg(&saved)
            .run()?;
        tree.git()
            .subcommand("read-tree --reset --no-recurse-submodules --no-sparse-checkout")
            .arg(entry.index.as_ref().unwrap_or(&saved))
            .run()?;
        // Provisioning has moved their HEADs.
        modules.map(|modules| replace(&modules, &tree.admin.join("modules"))).transpose()?;
        tree.put_back(&folder.join("files"))?;
        tree.mark_as_generated(&tree.status()?, &entry.litter)?;
        Ok(tree.record())
    }
}

impl Tree<'_> {
    /// Puts commits into the reflog of `HEAD`, which is where they were known from.
    fn replay(&self, commits: &[String]) -> Result<()> {
        let (branch, head) =
            (current_branch(self.git())?, self.git().subcommand("rev-parse HEAD").text()?);
        for commit in commits.iter().chain(commits.first().map(|_| &head)) {
            self.git().subcommand("update-ref --no-deref -m restored HEAD").arg(commit).run()?;
        }
        branch.map_or(Ok(()), |branch| {
            self.git().subcommand("symbolic-ref HEAD").arg(branch_ref(&branch)).run()
        })
    }

    /// A `.git` that was saved alone lay beside files that git tracks.
    fn is_repository_of_its_own(&self, saved: &Path, folder: &Path) -> Result<bool> {
        let there = self.place.path.join(folder.strip_prefix(saved)?);
        Ok(store::exists(&folder.join(".git"))? && store::exists(&there.join(".git"))?)
    }

    fn put_back(&self, saved: &Path) -> Result<()> {
        files::walk(saved, |path, about| {
            let is_whole = !about.is_dir()
                || path.ends_with(".git")
                || self.is_repository_of_its_own(saved, path)?;
            if is_whole {
                let relative = path.strip_prefix(saved)?;
                anyhow::ensure!(
                    files::has_plain_parents(&self.place.path, relative),
                    "a link or a file is in the way of {}",
                    relative.display()
                );
                replace(path, &self.place.path.join(relative))?;
            }
            Ok(!is_whole)
        })
    }
}

fn replace(from: &Path, to: &Path) -> Result<()> {
    files::delete(to).and_then(|()| files::copy(from, to))
}
