//! A bead's work so far, against its base, for a person to read.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use grid_station::Place;

use crate::call::Git;
use crate::index::{IndexFlags, ScratchIndex, all_but};
use crate::repo::{Repo, branch_ref};
use crate::tree::Tree;

const MAX_BYTES: u64 = 1 << 20;

impl Repo<'_> {
    /// The diff of a bead's worktree, with its uncommitted and new files. If the worktree has been
    /// reaped, the diff is of what was pushed. This fetches nothing, and leaves the index alone.
    pub fn diff(&self, place: &Place) -> Result<String> {
        // The diff goes to a file, so that only its start has to be held in memory.
        let output = tempfile::NamedTempFile::new()?;
        if !place.path.exists()
            && let Some(pushed) = self.fetched_tip(&place.branch)?
        {
            let base = match self.fetched_tip(&place.stack_base_branch())? {
                Some(stack_base) => stack_base,
                None => self.base_within(Duration::MAX)?.tracking_ref(),
            };
            let range = format!("{base}...{pushed}");
            write_diff(self.strict_git(self.root()), &range, output.path())?;
        } else {
            self.ready_tree(place)?.write_diff(output.path())?;
        }
        let mut bytes = Vec::new();
        File::open(&output)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
        let mut diff = String::from_utf8_lossy(&bytes).into_owned();
        if bytes.len() as u64 == MAX_BYTES {
            diff.push_str("\n(cut at 1 MiB; git shows the rest)");
        }
        Ok(diff)
    }

    /// The commit of one of the remote's branches, as it was last fetched.
    fn fetched_tip(&self, branch: &str) -> Result<Option<String>> {
        self.commit_of(&self.base_named(branch)?.tracking_ref())
    }
}

impl Tree<'_> {
    fn write_diff(&self, output: &Path) -> Result<()> {
        let fork = self.fork_from_base()?;
        let git = self.strict_git().with_config("core.safecrlf=false").retrying_on_changed_files();
        let scratch = ScratchIndex::copy_of(git, &self.git_dir)?;
        let index = self.git_dir.join("index");
        let inner =
            IndexFlags::read(scratch.git(), &index, self.repo.config.hash_bytes())?.gitlinks;
        scratch.git().subcommand("add --all --intent-to-add").args(all_but(inner)).run()?;
        write_diff(scratch.git(), &fork, output)
    }

    /// Where the branch forks from its base. That moves when the agent merges or rebases.
    fn fork_from_base(&self) -> Result<String> {
        let stack_base = self.repo.fetched_tip(&self.place.stack_base_branch())?;
        if let Some(base_tip) = stack_base.or(self.repo.fetched_tip(&self.marker.base)?)
            && let Some(fork) = self.repo.merge_base(&branch_ref(&self.place.branch), &base_tip)?
        {
            return Ok(fork);
        }
        Ok(self.marker.base_sha.clone())
    }
}

fn write_diff(git: Git, revision: &str, output: &Path) -> Result<()> {
    git.with_config("core.quotePath=false")
        .with_config("core.bigFileThreshold=1m")
        .subcommand("diff --no-ext-diff --no-textconv --no-color --stat=76 --patch --output")
        .arg(output)
        .args(["--ignore-submodules=dirty", "--submodule=short"])
        .args([revision, "--"])
        .run()
}
