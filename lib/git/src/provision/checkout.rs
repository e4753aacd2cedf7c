//! Making a new worktree: its branch, its registration and its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::Code;
use grid_station::{Place, Repository};
use grid_sys::store;

use super::ProvisionOptions;
use super::spare::Taken;
use crate::call::Git;
use crate::repo::{Tip, branch_ref};
use crate::tree::{BEING_MADE, Marker, Origin, Tree};
use crate::{Base, Repo, files, parallel};

/// Where a new worktree begins.
struct Start {
    base: Base,
    base_sha: String,
    commit: String,
    is_new_branch: bool,
}

impl<'a> Repo<'a> {
    /// Leaves either a provisioned worktree or nothing.
    pub(super) fn make(
        &'a self,
        place: &Place,
        ProvisionOptions { fetch_age, modules }: ProvisionOptions,
    ) -> Result<Tree<'a>> {
        let start = self.choose_start(place, fetch_age)?;
        self.settle_in()?;
        let take_spare = || self.take_spare(place, &start.commit);
        let (spare, registered) = parallel::both(take_spare, || self.register(place, &start));
        registered.and_then(|()| self.fill(place, &start, spare?, modules)).or_else(|error| {
            let new_branch = start.is_new_branch.then_some(&*start.commit);
            self.undo(place, new_branch).with_context(|| format!("{error:#}, and then"))?;
            Err(error)
        })
    }

    /// A branch that exists, here or on the remote, is adopted and never reset.
    fn choose_start(&self, place: &Place, fetch_age: Duration) -> Result<Start> {
        let base = self.fetch(fetch_age)?;
        let names =
            [base.tracking_ref(), branch_ref(&place.branch), base.tracking_ref_of(&place.branch)];
        let mut tips = self.tips(names.clone())?;
        let [base_tip, ours, theirs] = names.clone().map(|name| tips.remove(&name));
        let base_tip = match base_tip {
            Some(tip) => tip.sha,
            None => self.base_tip(&self.fetch(Duration::ZERO)?)?,
        };
        if let Some(Tip { worktree: Some(other), .. }) = &ours {
            bail!(
                Code::BranchInUse
                    .error(format!("{} is checked out in {}", place.branch, other.display()))
                    .hint("switch that checkout to another branch")
            );
        }
        let (is_new_branch, published) =
            (ours.is_none(), theirs.as_ref().map(|tip| tip.sha.clone()));
        let commit = match (ours, theirs) {
            (Some(ours), Some(theirs))
                if ours.sha != theirs.sha && self.is_ancestor(&ours.sha, &theirs.sha)? =>
            {
                self.git()
                    .subcommand("update-ref")
                    .args([&names[1], &theirs.sha, &ours.sha])
                    .run()?;
                theirs.sha
            }
            (ours, theirs) => ours.or(theirs).map_or(base_tip.clone(), |tip| tip.sha),
        };
        if published.as_ref() == Some(&commit) {
            self.record_shared_head(place, &commit)?;
        }
        let fork = if commit == base_tip { None } else { self.merge_base(&commit, &base_tip)? };
        Ok(Start { base, base_sha: fork.unwrap_or(base_tip), commit, is_new_branch })
    }

    /// Only this much needs the repository's lock. The files are written outside it.
    fn register(&self, place: &Place, start: &Start) -> Result<()> {
        let git = self
            .git()
            .without_hooks()
            .subcommand("worktree add -q --no-checkout --lock --reason")
            .arg(BEING_MADE);
        let git = if start.is_new_branch {
            // With tracking, `git push` under `push.default=upstream` would move the base.
            git.args(["--no-track", "-b", &place.branch]).arg(&place.path).arg(&start.commit)
        } else {
            git.arg(&place.path).arg(&place.branch)
        };
        let output = self.run_locked(git, &self.lock()?)?;
        anyhow::ensure!(output.status.success(), output.failure(Code::CheckoutFailed));
        Ok(())
    }

    fn fill(
        &'a self,
        place: &Place,
        start: &Start,
        spare: Option<Taken>,
        modules: Option<&Path>,
    ) -> Result<Tree<'a>> {
        let admin =
            Repository::git_dir_of(&place.path)?.context("git made no worktree")?.canonicalize()?;
        let git = self.git_at(&place.path);
        spare.iter().try_for_each(|spare| spare.hand_over(place, &admin))?;
        if !spare.as_ref().is_some_and(|spare| spare.is_exact) {
            self.write_files(git.clone(), &start.commit)?;
            spare.map(|_| git.subcommand("clean -ffdxq").run()).transpose()?;
        }
        let marker = Marker {
            base: start.base.branch.clone(),
            base_sha: start.base_sha.clone(),
            origin: Some(self.origin(&start.commit, &admin.join("index"))?),
            ..Marker::new(place)?
        };
        let mut tree = Tree { repo: self, place: place.clone(), admin, marker };
        tree.marker.ready = !tree.needs_setup();
        tree.save_marker()?;
        store::remove(&tree.admin.join("locked"))?;
        if !tree.marker.ready {
            modules.map(|modules| files::copy(modules, &tree.admin.join("modules"))).transpose()?;
            tree.run_setup(BTreeSet::new())?;
        }
        Ok(tree)
    }

    /// Makes the index and the files those of `commit`, writing only what differs.
    pub(super) fn write_files(&self, git: Git, commit: &str) -> Result<()> {
        let git = if self.config.get("checkout.workers").is_some() {
            git
        } else {
            git.with_config(&format!("checkout.workers={}", parallel::width()))
        };
        let output =
            git.subcommand("read-tree --reset -u --no-recurse-submodules").arg(commit).output()?;
        if !output.status.success() {
            let problem = output.failure(Code::CheckoutFailed);
            let hint = "install the filter that .gitattributes asks for, such as git-lfs";
            bail!(if output.stderr.contains("filter") { problem.hint(hint) } else { problem });
        }
        Ok(())
    }

    /// git writes the index after the files.
    pub(super) fn origin(&self, commit: &str, index: &Path) -> Result<Origin> {
        Ok(Origin {
            commit: commit.into(),
            recipe: self.recipe()?,
            written_at: files::changed_at(&fs::metadata(index)?),
        })
    }
}
