//! Work that an agent committed on another branch before it went back to its own.

use anyhow::{Result, bail};
use grid_model::{Code, text};

use super::guard::has_made_commit;
use super::landing::Landing;
use crate::private::Kept;

impl Landing<'_> {
    /// Fails if commits that were made in this worktree are on a branch, and not in `head`.
    pub fn ensure_no_work_on_side_branch(&self, head: &str) -> Result<()> {
        let tree = &self.tree;
        let mut branches = Vec::new();
        let mut made_here = tree.repo.reflog(&tree.git_dir, "HEAD")?;
        made_here.retain(has_made_commit);
        if !made_here.is_empty() {
            let list = tree.repo.git().subcommand("for-each-ref --format=%(refname:short)");
            let contains = made_here.iter().map(|entry| format!("--contains={}", entry.commit));
            branches = list.args(contains).args(["--no-merged", head, "refs/heads/"]).lines()?;
        }
        // A branch that was made in a sandbox is seen only there.
        for (name, commit) in Kept::read(&tree.git_dir)?.refs {
            if let Some(branch) = name.strip_prefix("refs/heads/")
                && !tree.repo.is_ancestor(&commit, head)?
            {
                branches.push(format!("{branch} ({})", text::head(&commit, 12)));
            }
        }
        if branches.is_empty() {
            return Ok(());
        }
        let own = &tree.place.branch;
        let message =
            format!("{own} has no change, but there are commits on {}", text::some_of(&branches));
        let hint = format!("merge them into {own} in {}", tree.place.path.display());
        bail!(Code::OffBranch.error(message).hint(hint))
    }
}
