//! Pushing a commit to the bead's branch, never by force.

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};
use grid_station::Place;
use grid_sys::{Output, shell};
use jiff::Timestamp;

use super::guard::Cleared;
use super::landing::Landing;
use super::remote_branch::RemoteBranch;
use crate::call::{Git, SYNC_CONFIG};
use crate::commands::Commits;
use crate::files::FileTime;
use crate::power::sync_folders_of;
use crate::repo::{Repo, branch_ref, tree_revision};
use crate::shared_history::branch_rewritten;

impl Landing<'_> {
    /// Makes a head pushable again after the agent has rebased commits that were already pushed.
    ///
    /// The remote branch is merged with none of its content, so that the push needs no force. This
    /// is not done if it would undo someone else's change. Returns the new head, if there is one.
    /// `is_for_check` says that the agent was sent to make a check pass.
    pub fn rejoin(&mut self, remote: &RemoteBranch, is_for_check: bool) -> Result<Option<String>> {
        let tree = &self.tree;
        let Some(tip) = &remote.tip else { return Ok(None) };
        let agent_started_from_tip = tree.marker.built_on.as_ref() == Some(tip);
        if !remote.has_diverged || !agent_started_from_tip {
            return Ok(None);
        }
        if !tree.repo.keeps_others_work(&tree.place, &remote.base, &remote.head, tip)? {
            return Ok(None);
        }
        if is_for_check && tree.repo.tree_of(&remote.head)? == tree.repo.tree_of(tip)? {
            bail!(self.history_rewritten(remote, tip));
        }
        let parents = [remote.head.clone(), tip.clone()];
        let message = "Keep the commits that were rewritten\n";
        let joined = self.make_commit(&tree_revision(&remote.head), &parents, message, None)?;
        self.move_branch(&joined)?;
        Ok(Some(joined))
    }

    /// A check that judges commits, and not files, would find the old ones again after a rejoin.
    fn history_rewritten(&self, remote: &RemoteBranch, tip: &str) -> Problem {
        let Place { bead, branch, path, .. } = &self.tree.place;
        let message = format!(
            "the agent changed the commits of {branch} and none of its files, so its history must be \
             rewritten, and grid never pushes by force"
        );
        let hint = format!(
            "read those commits, then run `git -C {} push --force-with-lease={branch}:{tip} {} {branch}` \
             and `grid-beadw gate {bead} --retry`. If the check wants a sign-off, set land.signoff",
            shell::quoted(&path.to_string_lossy()),
            remote.base.remote,
        );
        Code::HistoryRewritten.error(message).hint(hint)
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

    /// Pushes what the guard has cleared to the bead's branch, and nothing else, whatever git's
    /// configuration says.
    pub fn push(&mut self, Cleared(remote): &Cleared) -> Result<()> {
        let repo = self.tree.repo;
        let place = self.tree.place.clone();
        let name = &remote.base.remote;
        self.upload_large_files(remote)?;
        let push = |git, target: &PushTarget| {
            let mut git = target.push_command(git)?;
            // Pushing a submodule on demand would publish what no guard has seen.
            let recursion = repo.config.get("push.recursesubmodules");
            let is_turned_off = recursion.is_some() && !repo.config.is_on("push.recursesubmodules");
            if place.path.join(".gitmodules").exists() && !is_turned_off {
                git = git.arg("--recurse-submodules=check");
            }
            let refspec = format!("{}:{}", remote.head, branch_ref(&place.branch));
            git.args([name, &refspec]).output()
        };
        let output = repo.push_durably(|target| {
            self.tree.with_hooks("the pre-push hook", Commits::AreUndone, |git| push(git, target))
        })?;
        if !output.status.success() {
            bail!(self.push_refusal(&output, remote)?);
        }
        repo.record_push(&place, remote.tip.as_deref(), &remote.head)
    }

    /// Does the work of git-lfs's own hook, which has no credentials here.
    fn upload_large_files(&self, remote: &RemoteBranch) -> Result<()> {
        let repo = self.tree.repo;
        if !repo.config.has_any_under("filter.lfs.") || !repo.lfs_store().exists() {
            return Ok(());
        }
        let RemoteBranch { head, tip, base, .. } = remote;
        let none = "0".repeat(head.len());
        let branch = branch_ref(&self.tree.place.branch);
        // In the worktree, an agent's `.lfsconfig` could send the files anywhere.
        repo.with_absolute_remote(repo.git())?
            .subcommand("lfs pre-push")
            .arg(&base.remote)
            .stdin(format!("{head} {head} {branch} {}\n", tip.as_ref().unwrap_or(&none)))
            .or_fail(Code::PushFailed)?;
        Ok(())
    }
}

/// The remote, as a push has to treat it.
pub(super) struct PushTarget<'a> {
    repo: &'a Repo<'a>,
    is_local: bool,
}

impl PushTarget<'_> {
    /// A `git push` that sends only the refs that it is then given.
    pub(super) fn push_command(&self, mut git: Git) -> Result<Git> {
        let name = self.repo.remote()?;
        if self.is_local {
            git = with_syncing_receiver(git, name);
        }
        let git = self.repo.with_absolute_remote(git)?;
        Ok(git
            .with_config(&format!("remote.{name}.mirror=false"))
            .subcommand("push -q --no-follow-tags"))
    }
}

impl Repo<'_> {
    /// Does `push`, and has what it wrote on the disk if the remote is on this machine.
    pub(super) fn push_durably(
        &self,
        push: impl FnOnce(&PushTarget) -> Result<Output>,
    ) -> Result<Output> {
        let local_git_dir = self.local_push_target()?;
        let began = FileTime::just_before(Timestamp::now());
        let output = push(&PushTarget { repo: self, is_local: local_git_dir.is_some() })?;
        if let Some(git_dir) = local_git_dir {
            sync_folders_of(&git_dir, began)?;
        }
        Ok(output)
    }
}

/// A remote on this machine loses power with it, and the worktree is reaped because that remote has
/// the work. git passes none of its own settings on to the receiving side.
fn with_syncing_receiver(git: Git, remote: &str) -> Git {
    let receiver = format!("git -c {} receive-pack", SYNC_CONFIG.join(" -c "));
    git.env("GRID_RECEIVER", receiver)
        .arg(format!("--config-env=remote.{remote}.receivepack=GRID_RECEIVER"))
}
