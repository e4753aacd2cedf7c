//! Commits that are not the bead's, and that a rebase or a cherry-pick has given new ids.
//!
//! A copy is known by what it keeps of its original: the author, the time and the subject.

use std::collections::HashSet;

use anyhow::{Result, bail};
use grid_model::report::WithheldKind;
use grid_model::{Code, text};

use super::Rules;
use crate::land::{Landing, RemoteBranch};
use crate::objects::Commit;
use crate::repo::tree_revision;

const REASON: &str = "is a copy of a commit that was forced off the base, or never pushed";

impl Landing<'_> {
    /// A head that lacks the changes of such copies, if `commits` has any.
    pub(super) fn without_copied_commits(
        &mut self,
        commits: &[Commit],
        remote: &RemoteBranch,
        rules: Rules,
    ) -> Result<Option<String>> {
        let copies = self.copied_commits(remote)?;
        if copies.is_empty() {
            return Ok(None);
        }
        let repo = self.tree.repo;
        let mut tree = tree_revision(&remote.head);
        for copy in copies {
            let short = text::head(&copy, 12).to_owned();
            self.withhold(WithheldKind::Commit, short, &format!("{REASON}, so it is taken out"));
            let rest = repo.commit_tree(&tree, [&remote.head], "The rest")?;
            let revert =
                repo.commit_tree(&tree_revision(&format!("{copy}~")), [&copy], "Revert")?;
            let Some(reverted) = self.replayed(&revert, std::slice::from_ref(&copy), &rest)? else {
                let short = text::head(&copy, 12);
                let message = format!("{short} {REASON}, and the work conflicts without it");
                let hint = format!(
                    "run `git rebase --onto {short}~ {short}` in {}, then land again",
                    self.tree.place.path.display()
                );
                bail!(Code::ForeignWork.error(message).hint(hint));
            };
            tree = reverted;
        }
        Ok(Some(self.squash(commits, &tree, None, rules.message)?))
    }

    /// The newest comes first.
    fn copied_commits(&self, remote: &RemoteBranch) -> Result<Vec<String>> {
        let repo = self.tree.repo;
        let reflog = repo.reflog(&self.tree.git_dir, "HEAD")?;
        let may_copy = |cause: &str| cause.contains("pick") || cause.contains("(continue)");
        if !reflog.iter().any(|entry| may_copy(&entry.cause)) {
            return Ok(Vec::new());
        }
        let list = |revisions: Vec<&str>, except: Vec<&str>| -> Result<Vec<(String, String)>> {
            let list = repo
                .plain_git()
                .subcommand("rev-list --ignore-missing --no-merges --no-commit-header")
                .args(["--topo-order", "--format=%H %ae %at %s"]);
            let list = list.args(revisions).arg("--not").args(except).args(remote.published());
            let rows = list.arg("--").text()?;
            let rows = rows.lines().filter_map(|row| row.split_once(' '));
            Ok(rows.map(|(id, kept)| (id.into(), kept.into())).collect())
        };
        let tips = self.tips_of_base(remote)?;
        let mut originals = list(tips.iter().map(String::as_str).collect(), Vec::new())?;
        // What the branch had when it was checked out is its own, and so is what was made here.
        let checked_out = self.tree.marker.checkout.iter().map(|it| it.commit.as_str()).collect();
        let not_grids = self.tree.repo.excluding_own_branches()?;
        let remotes = format!("--remotes={}", remote.base.remote);
        originals.extend(list(
            not_grids.iter().map(String::as_str).chain(["--branches"]).collect(),
            [vec![&remotes[..]], checked_out].concat(),
        )?);
        let made_here = self.made_here(&reflog);
        originals.retain(|(id, _)| !made_here.contains(id.as_str()));
        let originals: HashSet<String> = originals.into_iter().map(|(_, kept)| kept).collect();
        let mut copies = list(vec![&remote.head], Vec::new())?;
        copies.retain(|(_, kept)| originals.contains(kept));
        Ok(copies.into_iter().map(|(id, _)| id).collect())
    }
}
