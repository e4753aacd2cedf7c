//! Commits that are not the bead's: those that were forced off the base, and a person's own.

use std::collections::HashSet;

use anyhow::{Result, bail};
use grid_model::report::WithheldKind;
use grid_model::{Code, text};

use super::Rules;
use crate::land::{Landing, RemoteBranch};
use crate::objects::Commit;
use crate::reflog::ReflogEntry;

impl Landing<'_> {
    /// A head that has the bead's own changes on today's base, if `commits` has any that are not its.
    pub(super) fn without_foreign_commits(
        &mut self,
        commits: &[Commit],
        remote: &RemoteBranch,
        rules: Rules,
    ) -> Result<Option<String>> {
        let forced_off = self.forced_off_base(commits, remote)?;
        let mut foreign = self.of_other_branches(commits, remote)?;
        foreign.extend(&forced_off);
        let newest = self.newest_of(&Vec::from_iter(foreign))?;
        let Some(first) = newest.first() else {
            return self.without_copied_commits(commits, remote, rules);
        };
        let base = &remote.base;
        let reason = if forced_off.contains(first.as_str()) {
            format!("was forced off {}", base.branch)
        } else {
            "is on another branch of this clone, and was never pushed".into()
        };
        let short = text::head(first, 12);
        self.withhold(WithheldKind::Commit, short.into(), &format!("{reason}, so it is taken out"));
        let Some(tree) = self.replayed(&remote.head, &newest, &remote.base_tip)? else {
            let message =
                format!("the work is built on {short}, which {reason}, and conflicts without it");
            let hint = format!(
                "run `git rebase --onto {base} {short}` in {}, then land again",
                self.tree.place.path.display()
            );
            bail!(Code::ForeignWork.error(message).hint(hint));
        };
        Ok(Some(self.squash(commits, &tree, Some(&remote.base_tip), rules.message)?))
    }

    /// The commits at which the base has stood. It no longer has them, or they would be public.
    fn forced_off_base<'c>(
        &self,
        commits: &'c [Commit],
        remote: &RemoteBranch,
    ) -> Result<HashSet<&'c str>> {
        let tips = self.tips_of_base(remote)?;
        Ok(commits.iter().map(|it| it.id.as_str()).filter(|id| tips.contains(*id)).collect())
    }

    pub(super) fn tips_of_base(&self, remote: &RemoteBranch) -> Result<HashSet<String>> {
        let repo = self.tree.repo;
        let reflog = repo.reflog(repo.common_dir(), &remote.base.tracking_ref())?;
        let mut tips: HashSet<String> = reflog.into_iter().map(|entry| entry.commit).collect();
        tips.insert(self.tree.marker.base_sha.clone());
        Ok(tips)
    }

    /// The commits that the agent or grid has made in this worktree.
    pub(super) fn made_here<'r>(&'r self, reflog: &'r [ReflogEntry]) -> HashSet<&'r str> {
        let by_git = reflog.iter().filter(|entry| has_made_commit(entry)).map(|it| &it.commit);
        by_git.chain(&self.tree.marker.own_commits).map(String::as_str).collect()
    }

    /// The commits that the agent has merged or rebased onto from a person's branch.
    fn of_other_branches<'c>(
        &self,
        commits: &'c [Commit],
        remote: &RemoteBranch,
    ) -> Result<HashSet<&'c str>> {
        let repo = self.tree.repo;
        let reflog = repo.reflog(&self.tree.git_dir, "HEAD")?;
        let made_here = self.made_here(&reflog);
        let mut others: HashSet<&str> =
            commits.iter().map(|it| it.id.as_str()).filter(|id| !made_here.contains(id)).collect();
        if others.is_empty() || reflog.is_empty() {
            return Ok(HashSet::new());
        }
        // What the branch had when it was checked out is its own, whatever other branch has that too.
        let mut list = repo.plain_git().subcommand("rev-list --ignore-missing");
        list = list.args(repo.excluding_own_branches()?).args(["--branches", "--not"]);
        list = list.args(self.tree.marker.checkout.iter().map(|checkout| &checkout.commit));
        let elsewhere: HashSet<String> = list.args(remote.published()).arg("--").lines()?;
        others.retain(|id| elsewhere.contains(*id));
        if !others.is_empty() {
            // The agent may have merged a branch that the remote has.
            let list = repo.plain_git().subcommand("rev-list").arg(&remote.head);
            let unpushed: HashSet<String> =
                list.arg("--not").args(repo.public_refs()?).arg("--").lines()?;
            others.retain(|id| unpushed.contains(*id));
        }
        Ok(others)
    }
}

/// Whether `HEAD` moved because a commit was made, and not to one that was there.
pub(crate) fn has_made_commit(entry: &ReflogEntry) -> bool {
    let (command, rest) = entry.cause.split_once(':').unwrap_or_default();
    let only_moves = ["checkout", "reset", "(start)", "(reset)", "(finish)", "(abort)"];
    !command.is_empty()
        && !only_moves.iter().any(|word| command.ends_with(word))
        && !rest.trim().eq_ignore_ascii_case("fast-forward")
}
