//! The pushes that need no worktree and no guard, since they publish only merges of what is public.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{BeadId, Code, text};
use grid_station::Place;
use grid_sys::Output;

use crate::call::failure_of;
use crate::repo::{Repo, branch_ref};
use crate::upstream::Base;

impl Repo<'_> {
    /// Moves each of the remote's branches forward to its commit, all of them or none. The caller
    /// has just fetched.
    pub fn push_merges(&self, branches: &[(&str, &str)]) -> Result<()> {
        let commits = branches.iter().map(|(_, commit)| commit);
        let list = self.plain_git().subcommand("rev-list --no-merges --max-count=1");
        let unpublished =
            list.args(commits).arg("--not").args(self.public_refs()?).arg("--").text()?;
        if !unpublished.is_empty() {
            let commit = text::head(&unpublished, 12);
            let message = format!("nothing was pushed, since the remote no longer has {commit}");
            bail!(Code::PushFailed.error(message));
        }
        let refspec = |(branch, commit): &(&str, &str)| format!("{commit}:{}", branch_ref(branch));
        self.push_without_hooks(&branches.iter().map(refspec).collect::<Vec<_>>())
    }

    /// Records that a restack has moved the bead's branch, so that its commits count as grid's own.
    pub fn note_restack(&self, place: &Place, from: &str, to: &str) -> Result<()> {
        self.record_push(place, Some(from), to)
    }

    /// Deletes the branch of a bead's stack base.
    pub fn delete_stack_base(&self, bead: &BeadId) -> Result<()> {
        let branch = self.own_branches().prefix_of(bead).stack_base(bead);
        self.push_without_hooks(&[format!(":{}", branch_ref(&branch))])
    }

    /// Fails unless the remote lets this clone push. Its own rules speak only at a real push.
    pub fn ensure_may_push(&self, base: &Base, branch: &str) -> Result<()> {
        let tip = match self.commit_of(&base.tracking_ref())? {
            Some(tip) => tip,
            // A fetch mends a ref that a power cut has emptied.
            None => self.base_tip(&self.fetch(Duration::ZERO)?)?,
        };
        let refspec = format!("{tip}:{}", branch_ref(branch));
        let output = self.try_push_without_hooks(&["--dry-run".into(), refspec])?;
        if !output.status.success() {
            let hint = "check that `git push` works with no prompt, or make a fork the remote";
            bail!(failure_of(&output, Code::PushFailed).hint(hint));
        }
        Ok(())
    }

    fn push_without_hooks(&self, refspecs: &[String]) -> Result<()> {
        let mut arguments = refspecs.to_vec();
        if refspecs.len() > 1 {
            arguments.push("--atomic".into());
        }
        let output = self.try_push_without_hooks(&arguments)?;
        if !output.status.success() {
            bail!(failure_of(&output, Code::PushFailed));
        }
        Ok(())
    }

    /// A pre-push hook would test the root checkout, which has nothing to do with these commits.
    pub(super) fn try_push_without_hooks(&self, arguments: &[String]) -> Result<Output> {
        self.push_durably(|target| {
            let git = target.push_command(self.git().without_hooks())?;
            git.args(["--recurse-submodules=no", self.remote()?]).args(arguments).output()
        })
    }
}
