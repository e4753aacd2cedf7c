//! Telling why a commit or a push was refused, and keeping the words for the agent.

use anyhow::Result;
use grid_model::{Cause, Code, Problem, log_excerpt, text};
use grid_station::NOT_FOUND_STATUS;
use grid_sys::{Output, store};

use super::landing::Landing;
use super::remote_branch::RemoteBranch;
use crate::call::failure_of;
use crate::hooks::status_of_failed_hook;
use crate::repo::branch_ref;

/// Words with which remotes say that a rule of theirs has spoken, and not a fault.
const DECLINING_WORDS: [&str; 5] = ["declined", "refusing", "denied", "not allowed", "prohibited"];

impl Landing<'_> {
    /// The error for a git command that ran hooks, and failed.
    pub(super) fn refusal(&self, output: &Output, code: Code) -> Result<Problem> {
        let mut problem = failure_of(output, code);
        problem.message = self.masked(&problem.message);
        let station = self.tree.repo.station;
        let words = log_excerpt::of([&output.stdout, output.stderr.as_bytes()].concat().as_slice());
        let log = station.log_path(&self.tree.place.bead, "refusal");
        store::write_private(&log, self.masked(&words).as_bytes())?;
        Ok(match status_of_failed_hook(&output.stderr) {
            Some(NOT_FOUND_STATUS) => problem
                .because(Cause::CommandNotFound)
                .hint("a hook needs a program that is missing: install it, or have worktree.setup do that"),
            Some(_) => problem.because(Cause::HookRefused).hint(format!(
                "hooks are never skipped: mend what they report in {}, then land again",
                self.tree.place.path.display()
            )),
            None => problem,
        })
    }

    /// The error for a push that failed.
    pub(super) fn push_refusal(&self, output: &Output, remote: &RemoteBranch) -> Result<Problem> {
        let problem = self.refusal(output, Code::PushFailed)?;
        if problem.cause.is_some() || !is_declined(output) {
            return Ok(problem);
        }
        if self.takes_public_commit(remote)? {
            return Ok(problem.because(Cause::ContentDeclined));
        }
        let Problem { message, .. } = problem;
        let name = &remote.base.remote;
        let message = format!("{name} takes no branch named {}: {message}", self.tree.place.branch);
        let hint = "set worktree.branch_prefix to one that the remote takes, such as \"feature/\"";
        Ok(Code::PushFailed.error(message).because(Cause::BranchDeclined).hint(hint))
    }

    /// Whether the remote lets such a branch be made with nothing new on it. It is deleted again.
    fn takes_public_commit(&self, remote: &RemoteBranch) -> Result<bool> {
        let repo = self.tree.repo;
        let mut branch = branch_ref(&self.tree.place.branch);
        if remote.tip.is_some() {
            branch += &format!("-trial-{}", text::head(&remote.head, 8));
        }
        // The bead's own push can go on from this commit, should the branch stay.
        let commit = repo.merge_base(&remote.head, &remote.base_tip)?;
        let commit = commit.as_ref().unwrap_or(&remote.base_tip);
        let output = repo.try_push_without_hooks(&[format!("{commit}:{branch}")])?;
        if output.status.success() {
            repo.try_push_without_hooks(&[format!(":{branch}")])?;
        } else if !is_declined(&output) {
            return Err(failure_of(&output, Code::PushFailed).into());
        }
        Ok(output.status.success())
    }
}

fn is_declined(output: &Output) -> bool {
    let mut verdicts = output.stderr.lines().filter(|line| line.contains("[remote rejected]"));
    verdicts.any(|line| DECLINING_WORDS.iter().any(|word| line.contains(word)))
}
