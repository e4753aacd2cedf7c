//! Landing a worktree's work: commit, verify, push. Each part can be repeated.

mod commit;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::report::Worktree;
use grid_model::{Code, text};
use grid_station::Place;
use grid_station::Script;
use grid_sys::Lock;

use crate::shared::rewritten;
use crate::tree::Tree;
use crate::{Base, Repo};

/// A worktree that is being landed. No other step can touch it meanwhile.
pub struct Landing<'a> {
    tree: Tree<'a>,
    _step: Lock,
}

/// How a commit stands against the remote.
pub struct Standing {
    pub base: Base,
    /// Whether it holds any change that the base lacks.
    pub has_change: bool,
    /// Whether the remote branch holds it.
    pub is_pushed: bool,
    /// Whether it has no change left, and the remote branch still proposes one.
    pub takes_back: bool,
    head: String,
    /// Where the remote branch is.
    theirs: Option<String>,
    /// Whether that has commits that this one lacks, and lacks this one.
    has_diverged: bool,
}

impl Standing {
    /// Whether the remote has the branch at all.
    pub fn is_published(&self) -> bool {
        self.theirs.is_some()
    }
}

impl<'a> Repo<'a> {
    pub fn landing(&'a self, place: &Place) -> Result<Landing<'a>> {
        let step = place.begin_step(self.station)?;
        let tree = self.ready_tree(place)?;
        place.ensure_vacant()?;
        Ok(Landing { tree, _step: step })
    }
}

impl Landing<'_> {
    pub fn worktree(&self) -> Worktree {
        self.tree.record()
    }

    /// An agent may rebase what it was given. Then the remote's commits are tied in again, with none
    /// of their content, so that the push needs no force. That is not done if it would undo what
    /// someone else changed. Gives the new head, if there is one.
    pub fn rejoin(&self, standing: &Standing) -> Result<Option<String>> {
        let (Tree { repo, place, marker, .. }, Standing { base, head, .. }) =
            (&self.tree, standing);
        let was_given = standing.has_diverged && standing.theirs == marker.built_on;
        let Some(rival) = standing.theirs.as_ref().filter(|_| was_given) else { return Ok(None) };
        if !repo.keeps_others_work(place, base, head, rival)? {
            return Ok(None);
        }
        let merge = self
            .tree
            .git()
            .verb("merge -q --no-ff --no-squash --commit --no-autostash --strategy=ours -m");
        merge.args(["Keep the commits that were rewritten", rival]).or_fail(Code::CommitFailed)?;
        self.tree.git().verb("rev-parse HEAD").text().map(Some)
    }

    /// Asks the remote.
    pub fn standing(&self, head: &str) -> Result<Standing> {
        let (repo, branch) = (self.tree.repo, &self.tree.place.branch);
        let base = repo.fetch_base(&self.tree.marker.base, Duration::ZERO)?;
        let mut tips = repo.tips([base.tracking(), base.mirror(branch)])?;
        let Some(base_tip) = tips.remove(&base.tracking()).map(|tip| tip.sha) else {
            bail!(repo.no_base(&base)?)
        };
        let theirs = tips.remove(&base.mirror(branch)).map(|tip| tip.sha);
        let has_change = repo.is_lacking(head, &base_tip)?;
        let (mut is_pushed, mut has_diverged, mut takes_back) = (false, false, false);
        match &theirs {
            Some(theirs) if repo.is_ancestor(head, theirs)? => {
                repo.note_shared(&self.tree.place, head)?;
                is_pushed = true;
            }
            Some(theirs) if !repo.is_ancestor(theirs, head)? => has_diverged = true,
            Some(theirs) => takes_back = !has_change && repo.is_lacking(theirs, &base_tip)?,
            None => {}
        }
        if has_change || takes_back {
            self.ensure_no_copy_committed(head, &base_tip)?;
        }
        let head = head.into();
        Ok(Standing { base, has_change, is_pushed, takes_back, head, theirs, has_diverged })
    }

    fn ensure_no_copy_committed(&self, head: &str, base_tip: &str) -> Result<()> {
        let copies = &self.tree.marker.copies;
        if copies.is_empty() {
            return Ok(());
        }
        // A later commit that deletes it again would still publish it.
        let commits =
            self.tree.git().verb("rev-list").args([head, &format!("^{base_tip}")]).text()?;
        let touched = self
            .tree
            .git()
            .verb("diff-tree --stdin --root -r -c -z --name-only --no-commit-id --diff-filter=d")
            .stdin(commits + "\n")
            .listed()?;
        let mut names: Vec<_> = touched
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .filter(|name| copies.contains(name))
            .collect();
        names.sort();
        names.dedup();
        if !names.is_empty() {
            bail!(
                Code::CopyCommitted
                    .error(format!(
                        "{} came from .worktreeinclude, and a commit holds it",
                        text::some_of(&names)
                    ))
                    .hint(format!(
                        "take it out of the history in {}, then land again",
                        self.tree.place.path.display()
                    ))
            );
        }
        Ok(())
    }

    /// Where the verify command's output is kept, if there is such a command.
    pub fn verify_log(&self) -> Option<PathBuf> {
        let station = self.tree.repo.station;
        station
            .settings
            .land
            .verify
            .as_ref()
            .map(|_| station.log_path(&self.tree.place.bead, "verify"))
    }

    /// Runs the verify command, unless this very commit has passed it. Says whether it ran.
    pub fn verify(&mut self, head: &str) -> Result<bool> {
        let settings = &self.tree.repo.station.settings.land;
        let (Some(command), Some(log)) = (&settings.verify, &self.verify_log()) else {
            return Ok(false);
        };
        let passed = Some(text::digest(format!("{head} {command}").as_bytes())?);
        let is_due = self.tree.marker.verified != passed;
        if is_due {
            let timeout = settings.verify_timeout.0;
            // What an earlier run left must not decide this one.
            self.tree.clear_litter()?;
            self.tree.run_aside(&Script {
                setting: "land.verify",
                command,
                timeout,
                failure: Code::VerifyFailed,
                log,
            })?;
            self.tree.marker.verified = passed;
            self.tree.save_marker()?;
        }
        Ok(is_due)
    }

    /// The files that verify or a commit hook changed, and that are therefore not committed.
    pub fn left_out(&self) -> Result<Vec<String>> {
        if self.tree.marker.litter.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.tree.litter(&self.tree.status()?)?.iter().map(|entry| entry.name()).collect())
    }

    /// Refuses where a push would have to overwrite commits, or would bring back some that were
    /// forced off the branch.
    pub fn ensure_pushable(&self, standing: &Standing) -> Result<()> {
        let (Tree { repo, place, .. }, Standing { base, head, .. }) = (&self.tree, standing);
        let Some(theirs) = &standing.theirs else { return Ok(()) };
        if let Some(shared) = repo.forced_off(place, base, head, theirs)? {
            bail!(rewritten(place, base, &shared));
        }
        if !standing.has_diverged {
            return Ok(());
        }
        let (remote, Place { branch, path, .. }) = (&base.remote, place);
        bail!(
            Code::RemoteDiverged
                .error(format!(
                    "{branch} on {remote} is at {}, with commits that the worktree lacks",
                    text::head(theirs, 12)
                ))
                .hint(format!(
                    "run `git merge {remote}/{branch}` in {}, then land again",
                    path.display()
                ))
        )
    }

    /// Pushes this commit to this branch and nothing else, whatever the settings say. Never by force.
    pub fn push(&self, standing: &Standing) -> Result<()> {
        let (repo, remote, head) = (self.tree.repo, &standing.base.remote, &standing.head);
        let mut git = repo
            .with_remote_anchored(self.tree.git())?
            .set(&format!("remote.{remote}.mirror=false"))
            .verb("push -q --no-follow-tags");
        if repo.config.get("push.recursesubmodules").is_none()
            && self.tree.place.path.join(".gitmodules").exists()
        {
            git = git.arg("--recurse-submodules=check");
        }
        let pushed = git
            .arg(remote)
            .arg(format!("{head}:refs/heads/{}", self.tree.place.branch))
            .or_fail(Code::PushFailed);
        repo.ensure_still_not_bare("the pre-push hook").and(pushed)?;
        repo.note_push(&self.tree.place, standing.theirs.as_deref(), head)
    }
}
