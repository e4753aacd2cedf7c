//! Preparing a worktree for another round of work on a branch that has been pushed.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, text};
use grid_station::Place;
use grid_sys::Lock;

use crate::call::Git;
use crate::commands::Commits;
use crate::repo::Repo;
use crate::shared_history::branch_rewritten;
use crate::stack::Merged;
use crate::status::{Entry, Status, names_of};
use crate::tree::Tree;
use crate::upstream::Base;

/// What a landing has left in a worktree since the agent last ran. All beyond it is a person's.
#[derive(Clone, Copy)]
pub struct LandedWork<'a> {
    pub head: &'a str,
    /// Whether a person has said to go on with the worktree as it is.
    pub is_retried: bool,
}

impl<'a> Repo<'a> {
    /// Fetches, and brings into a worktree what others have done to its branch, where git can do
    /// that by itself. A conflict is left to the agent, and landing overwrites nothing. `_step` is
    /// the place's step lock.
    pub fn catch_up(
        &'a self,
        place: &Place,
        landed: Option<LandedWork>,
        _step: &Lock,
    ) -> Result<()> {
        let mut tree = self.ready_tree(place)?;
        self.take_over_from_sandbox(place, &tree.git_dir)?;
        // A generator that finds verify's output in place writes nothing, and so would make no work.
        tree.clear_generated_files()?;
        let base = self.fetch_base(&tree.marker.base, Duration::ZERO)?;
        let tracking_ref = base.tracking_ref_of(&place.branch);
        let status = tree.status()?;
        let Some(ours) = &status.head else { return Ok(()) };
        let theirs = self.commit_of(&tracking_ref)?;
        let forced_off = match &theirs {
            Some(theirs) => self.forced_off(place, &base, ours, theirs)?,
            None => None,
        };
        if let Some(landed) = landed
            && forced_off.is_none()
        {
            tree.ensure_no_files_of_a_person(&status)?;
            tree.ensure_no_commits_of_a_person(ours, landed, &base)?;
        }
        let Some(theirs) = theirs else { return Ok(()) };
        if let Some(dropped) = forced_off {
            let can_follow = tree.is_idle_on_own_branch(&status)
                && self.is_ancestor(ours, &dropped)?
                && tree.classify(&status)?.work.is_empty();
            if !can_follow || !tree.try_reset(&theirs)? {
                bail!(branch_rewritten(place, &base, &dropped));
            }
        } else if !self.is_ancestor(&theirs, ours)? {
            let can_merge =
                tree.is_idle_on_own_branch(&status) && self.conflicts(ours, &theirs)?.is_empty();
            if !can_merge || !tree.try_merge(&tracking_ref)? {
                return Ok(());
            }
        }
        self.record_shared_head(place, &theirs)?;
        tree.marker.built_on = Some(theirs);
        tree.save_marker()
    }

    /// Brings today's base into a worktree, where git can do that by itself.
    pub fn follow_base(&'a self, place: &Place, _step: &Lock) -> Result<()> {
        let mut tree = self.ready_tree(place)?;
        self.take_over_from_sandbox(place, &tree.git_dir)?;
        let base =
            self.fetch_base(&tree.marker.base, self.station.settings.worktree.fetch_age.0)?;
        let status = tree.status()?;
        if let (Some(head), true) = (&status.head, tree.is_idle_on_own_branch(&status))
            && !status.entries.iter().any(Entry::is_staged)
        {
            tree.take_in_base(head, &base)?;
        }
        Ok(())
    }
}

impl Tree<'_> {
    fn ensure_no_files_of_a_person(&self, status: &Status) -> Result<()> {
        let mut names: Vec<String> = names_of(&self.classify(status)?.work);
        names.retain(|name| !self.marker.copies.contains(name));
        if names.is_empty() {
            return Ok(());
        }
        let names = text::some_of(&names);
        let message =
            format!("somebody has changed {names} in the worktree, and a round would push that");
        let hint = format!(
            "move it out of {}, or commit it there if it belongs to the bead",
            self.place.path.display()
        );
        bail!(Code::ForeignWork.error(message).hint(hint))
    }

    /// A person who commits in the worktree and then says to try again means that commit to go out.
    /// One who commits on the branch elsewhere has said no such thing.
    fn ensure_no_commits_of_a_person(
        &self,
        head: &str,
        landed: LandedWork,
        base: &Base,
    ) -> Result<()> {
        let judged = match &self.marker.checkout {
            Some(checkout) if landed.is_retried => &checkout.commit,
            _ => head,
        };
        if head == landed.head || judged == landed.head {
            return Ok(());
        }
        let Place { bead, branch, path, .. } = &self.place;
        let known = [landed.head.into(), base.tracking_ref(), base.tracking_ref_of(branch)];
        let list = self.repo.git().subcommand("rev-list --no-merges --ignore-missing");
        let commits: Vec<String> = list.args([judged, "--not"]).args(known).arg("--").lines()?;
        let mut in_head = Vec::new();
        for commit in commits {
            if self.repo.is_ancestor(&commit, head)? {
                in_head.push(text::head(&commit, 12).to_owned());
            }
        }
        if in_head.is_empty() {
            return Ok(());
        }
        let commits = text::some_of(&in_head);
        let message =
            format!("{branch} has {commits}, which somebody has committed and not pushed");
        let hint = format!(
            "`grid-land {bead}` publishes that. To keep it for yourself, run \
             `git branch mine-{bead} && git reset --keep {}` in {}",
            text::head(landed.head, 12),
            path.display()
        );
        bail!(Code::ForeignWork.error(message).hint(hint))
    }

    /// Merges the base as it was last fetched into the branch, unless that conflicts with a commit or
    /// a file. Returns the new head.
    pub(crate) fn take_in_base(&mut self, head: &str, base: &Base) -> Result<Option<String>> {
        let repo = self.repo;
        let tip = repo.base_tip(base)?;
        if repo.is_ancestor(&tip, head)? {
            return Ok(None);
        }
        let Merged::Tree(tree) = repo.merge(head, &tip)? else { return Ok(None) };
        let merged = repo.join(&tree, &[head, &tip], &format!("Merge {}\n", base.branch))?;
        self.clear_generated_files()?;
        self.note_own_commits(&merged)?;
        Ok(self.try_reset(&merged)?.then_some(merged))
    }

    /// Notes the commits that grid has made up to `commit`, before the branch is moved there. The
    /// guard would take them for a person's as soon as another branch had them.
    pub(crate) fn note_own_commits(&mut self, commit: &str) -> Result<()> {
        let list = self.repo.plain_git().subcommand("rev-list").arg(commit);
        let made: Vec<String> = list.args(["--not", &self.head()?, "--remotes", "--"]).lines()?;
        self.marker.own_commits.extend(made);
        self.save_marker()
    }

    fn is_idle_on_own_branch(&self, status: &Status) -> bool {
        status.branch.as_ref() == Some(&self.place.branch)
            && self.ensure_no_unfinished_operation(Some(status)).is_ok()
    }

    /// Moves the branch to `commit`, and says whether git agreed to.
    fn try_reset(&mut self, commit: &str) -> Result<bool> {
        let reset = self.reset_command(commit);
        self.rewrite_files(|| reset.succeeds())
    }

    /// The command that moves the branch to `commit`, and keeps the changes that are not committed.
    pub(crate) fn reset_command(&self, commit: &str) -> Git {
        self.git()
            // The reaper salvages the commits that are left behind, if the reflog names them.
            .with_config("core.logAllRefUpdates=true")
            .subcommand("reset -q --keep")
            .args([commit, "--"])
    }

    /// Merges a ref into the branch, and says whether git agreed to.
    fn try_merge(&mut self, name: &str) -> Result<bool> {
        let merge = |git: Git| {
            let options = "merge -q --ff --no-edit --no-autostash --no-squash --commit";
            git.subcommand(options).arg(name).output()
        };
        let output = if self.has_hooks()? {
            let repo = self.repo;
            repo.durably(|| self.with_hooks("a merge hook", Commits::Stay, merge))?
        } else {
            let git = self.git();
            self.rewrite_files(|| merge(git))?
        };
        Ok(output.status.success())
    }
}
