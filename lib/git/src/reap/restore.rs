//! Bringing a salvage back as a worktree.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::Worktree;
use grid_sys::store;
use jiff::Timestamp;

use super::salvage::SalvageEntry;
use crate::files::{self, Descend, FileTime};
use crate::provision::ProvisionOptions;
use crate::repo::{Repo, branch_ref, current_branch};
use crate::tree::{AtPath, Tree};

impl<'a> Repo<'a> {
    /// Makes the worktree as it was: commits, index, files. The salvage stays until it expires.
    pub fn restore(&'a self, salvage: &SalvageEntry) -> Result<Worktree> {
        let place = self.substation.existing_or_new_place(&salvage.bead);
        let _step_lock = place.begin_step(self.station)?;
        place.ensure_vacant()?;
        let Some(files_commit) = self.commit_of(&salvage.reference())? else {
            bail!(Code::NoSalvage.error(format!("the ref {} is gone", salvage.reference())));
        };
        if let AtPath::Tree(mut tree) = self.find(&place)? {
            tree.mend()?;
            tree.ensure_nothing_to_overwrite(salvage)?;
        }
        // A branch that has been made again since is never moved.
        let branch = branch_ref(&place.branch);
        if let Some(tip) = &salvage.branch
            && matches!(self.commit_of(&branch), Ok(None))
        {
            self.git().subcommand("update-ref").args([&branch, tip, ""]).run()?;
        }

        let folder = self.salvage_dir(&salvage.id);
        self.restore_large_files(&folder.join("lfs"))?;
        let submodules = files::if_exists(folder.join("modules"));
        let options = ProvisionOptions {
            fetch_age: Duration::MAX,
            submodule_repositories: submodules.as_deref(),
        };
        let mut tree = self.provision(&place, options)?;
        let began = FileTime::just_before(Timestamp::now());
        tree.add_to_reflog(&salvage.other_commits)?;
        tree.check_out_salvage(salvage, &files_commit)?;
        if let Some(submodules) = submodules {
            // Provisioning has moved the submodules' `HEAD`s, so the repositories are copied again.
            replace(&submodules, &tree.git_dir.join("modules"))?;
        }
        tree.copy_back(&folder.join("files"))?;
        tree.sync_files(began)?;
        tree.mark_as_generated(&tree.status()?, &salvage.generated_files)?;
        Ok(tree.record())
    }

    /// Puts back into the store of LFS what has been pruned from it.
    fn restore_large_files(&self, saved_store: &Path) -> Result<()> {
        files::walk(saved_store, |saved, metadata| {
            let target = self.lfs_store().join(saved.strip_prefix(saved_store)?);
            if metadata.is_file() && !store::exists(&target)? {
                files::link_or_copy(saved, &target)?;
            }
            Ok(Descend::Enter)
        })
    }
}

impl Tree<'_> {
    fn ensure_nothing_to_overwrite(&self, salvage: &SalvageEntry) -> Result<()> {
        let status = self.status()?;
        let has_no_changes = self.classify(&status)?.all().is_empty();
        if has_no_changes && status.head == salvage.head && status.submodules.is_empty() {
            return Ok(());
        }
        let message = format!("{} has a worktree, which a restore would overwrite", salvage.bead);
        let hint = format!(
            "land it or reap it first, or read the salvage with `git show {}`",
            salvage.reference()
        );
        bail!(Code::PathOccupied.error(message).hint(hint))
    }

    /// Puts commits into the reflog of `HEAD`, which is where they were found, by moving `HEAD` to
    /// each of them and back.
    fn add_to_reflog(&self, commits: &[String]) -> Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        let branch = current_branch(self.git())?;
        let head = self.head()?;
        for commit in commits.iter().chain([&head]) {
            self.git().subcommand("update-ref --no-deref -m restored HEAD").arg(commit).run()?;
        }
        if let Some(branch) = branch {
            self.attach_head(&branch)?;
        }
        Ok(())
    }

    /// Restores `HEAD`, then the files that git saved, and then the index.
    fn check_out_salvage(&self, salvage: &SalvageEntry, files_commit: &str) -> Result<()> {
        if let Some(saved_head) = &salvage.head
            && !self.head().is_ok_and(|head| head == *saved_head)
        {
            self.git().subcommand("update-ref --no-deref HEAD").arg(saved_head).run()?;
        }
        self.git()
            .subcommand("read-tree --reset -u --no-recurse-submodules --no-sparse-checkout")
            .arg(files_commit)
            .run()?;
        self.git()
            .subcommand("read-tree --reset --no-recurse-submodules --no-sparse-checkout")
            .arg(salvage.index.as_deref().unwrap_or(files_commit))
            .run()
    }

    /// Copies back the files that were saved outside git. A plain folder is merged with the one in
    /// the worktree, and anything else replaces what is there.
    fn copy_back(&self, saved_files: &Path) -> Result<()> {
        let mut copied = Vec::new();
        files::walk(saved_files, |saved, metadata| {
            let relative = saved.strip_prefix(saved_files)?;
            let target = self.place.path.join(relative);
            if metadata.is_dir() && !saved.ends_with(".git") && !are_repositories(saved, &target)? {
                return Ok(Descend::Enter);
            }
            if !files::has_plain_parents(&self.place.path, relative) {
                bail!("a link or a file is in the way of {}", relative.display());
            }
            replace(saved, &target)?;
            copied.push(relative.to_owned());
            Ok(Descend::Skip)
        })?;
        self.sync_paths(copied)
    }
}

/// Whether both the saved folder and its target are repositories. If only the saved one has a
/// `.git`, that may have been saved alone, from beside files that the worktree tracks and that must
/// stay.
fn are_repositories(saved: &Path, target: &Path) -> Result<bool> {
    Ok(store::exists(&saved.join(".git"))? && store::exists(&target.join(".git"))?)
}

fn replace(from: &Path, to: &Path) -> Result<()> {
    files::delete(to)?;
    files::copy(from, to)
}
