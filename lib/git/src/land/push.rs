//! Pushing a commit to the bead's branch, never by force.

use anyhow::{Result, bail};
use grid_model::{Code, text};

use super::landing::Landing;
use super::remote_branch::RemoteBranch;
use crate::shared_history::branch_rewritten;

impl Landing<'_> {
    /// Makes a head pushable again after the agent has rebased commits that were already pushed.
    ///
    /// The remote branch is merged with none of its content, so that the push needs no force. This
    /// is not done if it would undo someone else's change. Returns the new head, if there is one.
    pub fn rejoin(&self, remote: &RemoteBranch) -> Result<Option<String>> {
        let tree = &self.tree;
        let Some(tip) = &remote.tip else { return Ok(None) };
        let agent_started_from_tip = tree.marker.built_on.as_ref() == Some(tip);
        if !remote.has_diverged || !agent_started_from_tip {
            return Ok(None);
        }
        if !tree.repo.keeps_others_work(&tree.place, &remote.base, &remote.head, tip)? {
            return Ok(None);
        }
        tree.git()
            .subcommand("merge -q --no-ff --no-squash --commit --no-autostash --strategy=ours")
            .args(["-m", "Keep the commits that were rewritten", tip])
            .or_fail(Code::CommitFailed)?;
        Ok(Some(tree.head()?))
    }

    /// Fails if a push would have to overwrite commits, or would bring back commits that someone
    /// forced off the branch.
    pub fn ensure_pushable(&self, remote: &RemoteBranch) -> Result<()> {
        let place = &self.tree.place;
        let Some(tip) = &remote.tip else { return Ok(()) };
        if let Some(dropped) = self.tree.repo.forced_off(place, &remote.base, &remote.head, tip)? {
            bail!(branch_rewritten(place, &remote.base, &dropped));
        }
        if !remote.has_diverged {
            return Ok(());
        }
        let name = &remote.base.remote;
        let branch = &place.branch;
        let tip = text::head(tip, 12);
        let worktree = place.path.display();
        let message =
            format!("{branch} on {name} is at {tip}, with commits that the worktree lacks");
        let hint = format!("run `git merge {name}/{branch}` in {worktree}, then land again");
        bail!(Code::RemoteDiverged.error(message).hint(hint))
    }

    /// Pushes the head to the bead's branch and nothing else, whatever git's configuration says.
    pub fn push(&self, remote: &RemoteBranch) -> Result<()> {
        let repo = self.tree.repo;
        let place = &self.tree.place;
        let name = &remote.base.remote;
        let mut git = repo
            .with_absolute_remote(self.tree.git())?
            .with_config(&format!("remote.{name}.mirror=false"))
            .subcommand("push -q --no-follow-tags");
        let has_submodules = place.path.join(".gitmodules").exists();
        if has_submodules && repo.config.get("push.recursesubmodules").is_none() {
            git = git.arg("--recurse-submodules=check");
        }
        let refspec = format!("{}:refs/heads/{}", remote.head, place.branch);
        let pushed = git.args([name, &refspec]).or_fail(Code::PushFailed);
        repo.ensure_still_not_bare("the pre-push hook")?;
        pushed?;
        repo.record_push(place, remote.tip.as_deref(), &remote.head)
    }
}
