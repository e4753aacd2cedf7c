//! A bead's work so far, against its base, for a person to read.

use std::fs::File;
use std::io::Read;

use anyhow::Result;
use grid_core::Place;

use crate::repo::local;
use crate::status::ScratchIndex;
use crate::{Base, Repo};

const MOST_BYTES: u64 = 1 << 20;

impl Repo<'_> {
    /// Uncommitted and new files count. It asks no remote, and leaves the worktree's index alone.
    pub fn diff(&self, place: &Place) -> Result<String> {
        let tree = self.ready_tree(place)?;
        let base = Base { remote: self.remote()?.into(), branch: tree.marker.base.clone() };
        let tip = self
            .commit_of(&base.tracking())?
            .map(|tip| self.merge_base(&local(&place.branch), &tip))
            .transpose()?;
        let git = self
            .wary_git(&place.path)
            .set("core.safecrlf=false")
            .set("core.quotePath=false")
            .set("core.bigFileThreshold=1m");
        let (scratch, output) =
            (ScratchIndex::of(git, &tree.admin)?, tempfile::NamedTempFile::new()?);
        scratch.git.clone().verb("add --all --intent-to-add").run()?;
        let diff = scratch
            .git
            .clone()
            .verb("diff --no-ext-diff --no-textconv --no-color --stat=76 --patch --output")
            .arg(output.path());
        diff.args([&tip.flatten().unwrap_or(tree.marker.base_sha.clone()), "--"]).run()?;
        let mut bytes = Vec::new();
        let is_cut =
            File::open(&output)?.take(MOST_BYTES).read_to_end(&mut bytes)? as u64 == MOST_BYTES;
        Ok(String::from_utf8_lossy(&bytes).into_owned()
            + if is_cut { "\n(cut at 1 MiB; git shows the rest)" } else { "" })
    }
}
