//! The pushes that need no worktree and no guard, since they publish only merges of what is public.

use anyhow::{Result, bail};
use grid_model::{BeadId, Code, text};
use grid_station::Place;

use crate::repo::{Repo, branch_ref};

impl Repo<'_> {
    /// Moves each of the remote's branches forward to its commit, all of them or none. The caller
    /// has just fetched.
    pub fn push_merges(&self, branches: &[(&str, &str)]) -> Result<()> {
        let commits = branches.iter().map(|(_, commit)| commit);
        let public = format!("--remotes={}", self.remote()?);
        let list = self.plain_git().subcommand("rev-list --no-merges --max-count=1");
        let unpublished = list.args(commits).args(["--not", &public, "--"]).text()?;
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

    /// Deletes the branch of a bead's stack base. grid deletes no other branch of the remote.
    pub fn delete_stack_base(&self, bead: &BeadId) -> Result<()> {
        self.push_without_hooks(&[format!(":{}", branch_ref(&bead.stack_base_branch()))])
    }

    /// A pre-push hook would test the root checkout, which has nothing to do with these commits.
    fn push_without_hooks(&self, refspecs: &[String]) -> Result<()> {
        self.push_durably(|target| {
            let mut git = target.push_command(self.git().without_hooks())?;
            if refspecs.len() > 1 {
                git = git.arg("--atomic");
            }
            git.args(["--recurse-submodules=no", self.remote()?])
                .args(refspecs)
                .or_fail(Code::PushFailed)
        })
    }
}
