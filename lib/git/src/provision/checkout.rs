//! Making a new worktree: its branch, its registration and its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_station::{Place, Repository};
use grid_sys::{MountId, store};
use jiff::Timestamp;

use super::spare::UsableSpare;
use crate::call::Git;
use crate::files::{self, FileTime};
use crate::marker::{CheckoutRecord, Marker};
use crate::power::sync_registration;
use crate::repo::{Repo, Tip, branch_ref};
use crate::tree::Tree;
use crate::upstream::Base;
use crate::{parallel, registration};

#[derive(Clone, Copy)]
pub(crate) struct ProvisionOptions<'a> {
    /// How old a fetch may be and still be reused.
    pub(crate) fetch_age: Duration,
    /// Saved repositories for the submodules, with commits that their remotes may lack.
    pub(crate) submodule_repositories: Option<&'a Path>,
}

/// Where a new worktree begins.
struct Start {
    base: Base,
    /// Where `commit` forks from the base.
    base_sha: String,
    /// The commit to check out.
    commit: String,
    /// Whether the local branch has yet to be made.
    is_new_branch: bool,
}

impl<'a> Repo<'a> {
    /// Makes a worktree at a free path. Leaves either a provisioned worktree or nothing.
    pub(super) fn make_worktree(
        &'a self,
        place: &Place,
        options: ProvisionOptions,
    ) -> Result<Tree<'a>> {
        let start = self.choose_start(place, options.fetch_age)?;
        self.prepare_root()?;
        let error = match self.check_out(place, &start, options) {
            Ok(tree) => return Ok(tree),
            Err(error) => error,
        };
        let new_branch_at = if start.is_new_branch { Some(start.commit.as_str()) } else { None };
        self.undo_add(place, new_branch_at).with_context(|| format!("{error:#}, and then"))?;
        Err(error)
    }

    /// A branch that exists, here or on the remote, is adopted and never reset.
    fn choose_start(&self, place: &Place, fetch_age: Duration) -> Result<Start> {
        let base = self.fetch(fetch_age)?;
        let local_ref = branch_ref(&place.branch);
        let tracking_ref = base.tracking_ref_of(&place.branch);
        let stack_base_ref = base.tracking_ref_of(&place.stack_base_branch());
        let wanted = [&base.tracking_ref(), &local_ref, &tracking_ref, &stack_base_ref];
        let mut tips = self.tips(wanted.map(String::clone))?;
        let base_tip = match tips.remove(&base.tracking_ref()) {
            Some(tip) => tip.sha,
            None => self.base_tip(&self.fetch(Duration::ZERO)?)?,
        };
        let local = tips.remove(&local_ref);
        let published = tips.remove(&tracking_ref).map(|tip| tip.sha);
        if let Some(Tip { worktree: Some(other), .. }) = &local {
            bail!(
                Code::BranchInUse
                    .error(format!("{} is checked out in {}", place.branch, other.display()))
                    .hint("switch that checkout to another branch")
            );
        }
        let commit = match (&local, &published) {
            (Some(local), Some(published)) => {
                self.fast_forward(&local_ref, &local.sha, published)?
            }
            (Some(local), None) => local.sha.clone(),
            (None, Some(published)) => published.clone(),
            (None, None) => base_tip.clone(),
        };
        if published.as_ref() == Some(&commit) {
            self.record_shared_head(place, &commit)?;
        }
        // A stacked bead's own change starts at its stack base.
        let base_tip = tips.remove(&stack_base_ref).map_or(base_tip, |tip| tip.sha);
        let fork = if commit == base_tip { None } else { self.merge_base(&commit, &base_tip)? };
        let base_sha = fork.unwrap_or(base_tip);
        Ok(Start { base, base_sha, commit, is_new_branch: local.is_none() })
    }

    /// Moves a ref from one commit to another if that loses nothing. Returns where the ref is then.
    fn fast_forward(&self, name: &str, from: &str, to: &str) -> Result<String> {
        if from == to || !self.is_ancestor(from, to)? {
            return Ok(from.into());
        }
        self.git().subcommand("update-ref").args([name, to, from]).run()?;
        Ok(to.into())
    }

    fn check_out(
        &'a self,
        place: &Place,
        start: &Start,
        options: ProvisionOptions,
    ) -> Result<Tree<'a>> {
        let began = FileTime::just_before(Timestamp::now());
        let (spare, git_dir) = parallel::both(
            || self.take_spare(place, &start.commit),
            || self.register_worktree(place, start),
        );
        let git_dir = git_dir?;
        self.fill_worktree(place, &git_dir, &start.commit, spare?)?;
        self.sync_names_of_worktree(place, began)?;

        let index = git_dir.join("index");
        let marker = Marker {
            base: start.base.branch.clone(),
            base_sha: start.base_sha.clone(),
            checkout: Some(self.checkout_record(&start.commit, &place.path, &index)?),
            ..Marker::new(place)?
        };
        let mut tree = Tree { repo: self, place: place.clone(), git_dir, marker };
        tree.marker.ready = !tree.needs_setup()?;
        tree.save_marker()?;
        registration::unlock(&tree.git_dir)?;
        if !tree.marker.ready {
            if let Some(saved) = options.submodule_repositories {
                files::copy(saved, &tree.git_dir.join("modules"))?;
            }
            tree.run_setup(BTreeSet::new())?;
        }
        Ok(tree)
    }

    /// Makes a worktree with no files, and returns its git directory. Only this much needs the
    /// repository's lock.
    fn register_worktree(&self, place: &Place, start: &Start) -> Result<PathBuf> {
        let git = self
            .git()
            .without_hooks()
            .subcommand("worktree add -q --no-checkout --lock")
            .args(["--reason", registration::BEING_MADE]);
        let git = if start.is_new_branch {
            // With tracking, `git push` under `push.default=upstream` would move the base.
            git.args(["--no-track", "-b", &place.branch]).arg(&place.path).arg(&start.commit)
        } else {
            git.arg(&place.path).arg(&place.branch)
        };
        let output = self.run_locked(git, &self.lock()?)?;
        if !output.status.success() {
            bail!(output.failure(Code::CheckoutFailed));
        }
        let git_dir =
            Repository::git_dir_of(&place.path)?.context("git made no worktree")?.canonicalize()?;
        self.share_git_crypt_keys(&git_dir)?;
        sync_registration(&place.path, &git_dir)?;
        Ok(git_dir)
    }

    /// git-crypt looks for its keys in a worktree's own git directory, and only the root's has them.
    fn share_git_crypt_keys(&self, git_dir: &Path) -> Result<()> {
        if self.common_dir().join("git-crypt").is_dir() {
            std::os::unix::fs::symlink("../../git-crypt", git_dir.join("git-crypt"))?;
        }
        Ok(())
    }

    /// Syncs the folders that lead to a new worktree's `.git` file, registration and branch. Its
    /// other files are too many to sync, and are checked after a power cut instead.
    fn sync_names_of_worktree(&self, place: &Place, since: FileTime) -> Result<()> {
        let registrations = registration::folder(self.repository());
        let branch = self.common_dir().join(branch_ref(&place.branch));
        let mut folders = BTreeSet::new();
        // The path is `WORKTREES/SUBSTATION/BEAD`, and each of those may be new.
        folders.extend(place.path.ancestors().take(4));
        folders.extend(registrations.ancestors().take(2));
        folders.extend(branch.ancestors().skip(1).take(2));
        folders.retain(|folder| FileTime::of(folder) >= Some(since));
        store::sync_all(folders.into_iter().map(PathBuf::from))
    }

    /// Gives an empty worktree the files and the index of `commit`.
    fn fill_worktree(
        &self,
        place: &Place,
        git_dir: &Path,
        commit: &str,
        spare: Option<UsableSpare>,
    ) -> Result<()> {
        let Some(spare) = spare else { return self.write_files(self.git_at(&place.path), commit) };
        spare.move_into(place, git_dir)?;
        if !spare.is_exact {
            self.update_spare(self.strict_git(&place.path), &spare, commit)?;
        }
        Ok(())
    }

    /// Makes the index and the files those of `commit`, writing only what differs.
    pub(super) fn write_files(&self, mut git: Git, commit: &str) -> Result<()> {
        if self.config.get("checkout.workers").is_none() {
            git = git.with_config(&format!("checkout.workers={}", parallel::width()));
        }
        let output =
            git.subcommand("read-tree --reset -u --no-recurse-submodules").arg(commit).output()?;
        if output.status.success() {
            return Ok(());
        }
        let problem = output.failure(Code::CheckoutFailed);
        if output.stderr.contains("filter") {
            bail!(problem.hint("install the filter that .gitattributes asks for, such as git-lfs"));
        }
        bail!(problem)
    }

    /// Describes a checkout of `commit` that has just been written to `top`.
    pub(super) fn checkout_record(
        &self,
        commit: &str,
        top: &Path,
        index: &Path,
    ) -> Result<CheckoutRecord> {
        Ok(CheckoutRecord {
            commit: commit.into(),
            settings_digest: self.checkout_settings_digest()?,
            // git writes the index after the files.
            written_at: FileTime::changed(&fs::metadata(index)?),
            mount: Some(MountId::of(top)?),
        })
    }
}
