//! A bead's work so far, against its base, for a person to read.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use grid_station::Place;

use crate::call::Git;
use crate::repo::branch_ref;
use crate::status::ScratchIndex;
use crate::{Base, Repo};

const MOST_BYTES: u64 = 1 << 20;

impl Repo<'_> {
    /// Uncommitted and new files count. It asks no remote, and leaves the worktree's index alone.
    /// Of a worktree that has been reaped, it shows what was pushed.
    pub fn diff(&self, place: &Place) -> Result<String> {
        let output = tempfile::NamedTempFile::new()?;
        let diff = |git: Git| {
            let git =
                git.with_config("core.quotePath=false").with_config("core.bigFileThreshold=1m");
            git.subcommand("diff --no-ext-diff --no-textconv --no-color --stat=76 --patch --output")
                .arg(output.path())
        };
        let base_on = |branch| anyhow::Ok(Base { remote: self.remote()?.into(), branch });
        if !place.path.exists()
            && let Some(pushed) = self.commit_of(&base_on(place.branch.clone())?.tracking_ref())?
        {
            let range = format!("{}...{pushed}", self.base_within(Duration::MAX)?.tracking_ref());
            diff(self.strict_git(&place.substation.repository.root)).args([&range, "--"]).run()?;
        } else {
            let tree = self.ready_tree(place)?;
            let tip = self
                .commit_of(&base_on(tree.marker.base.clone())?.tracking_ref())?
                .map(|tip| self.merge_base(&branch_ref(&place.branch), &tip))
                .transpose()?;
            let git =
                self.strict_git(&place.path).with_config("core.safecrlf=false").amid_changes();
            let scratch = ScratchIndex::of(git, &tree.admin)?;
            scratch.git.clone().subcommand("add --all --intent-to-add").run()?;
            let from = tip.flatten().unwrap_or(tree.marker.base_sha.clone());
            diff(scratch.git.clone()).args([&from, "--"]).run()?;
        }
        let mut bytes = Vec::new();
        let is_cut =
            File::open(&output)?.take(MOST_BYTES).read_to_end(&mut bytes)? as u64 == MOST_BYTES;
        Ok(String::from_utf8_lossy(&bytes).into_owned()
            + if is_cut { "\n(cut at 1 MiB; git shows the rest)" } else { "" })
    }
}
