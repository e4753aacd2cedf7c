//! What a listing shows of each worktree.

use anyhow::Result;
use grid_model::Problem;
use grid_model::report::{Gates, Worktree};
use grid_station::Place;
use schemars::JsonSchema;
use serde::Serialize;

use super::MergedHeads;
use crate::tree::{Found, Tree};
use crate::{Repo, files, parallel};

/// The fields from `head` on come from `grid-worktree list`.
// Other tools print only `worktree`, under the same key, so the schema requires only its fields.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Worktree", extend("required" = ["path", "branch", "base", "base_sha"]))]
pub struct Overview {
    #[serde(flatten)]
    pub worktree: Worktree,
    pub head: Option<String>,
    /// The branch that is checked out, which an agent may have changed. Null when there is none.
    pub checked_out: Option<String>,
    /// How many commits the worktree has that the base, as it was last fetched, lacks.
    pub ahead: Option<u64>,
    /// How many commits that base has that the worktree lacks.
    pub behind: Option<u64>,
    pub gates: Gates,
    /// The size of the worktree on the disk.
    pub bytes: u64,
}

/// What a worktree holds, as far as that can be told without the remote.
#[derive(Debug, Serialize)]
pub struct WorktreeContents {
    pub has_commits: bool,
    pub uncommitted_files: usize,
}

/// The bytes that a bead's worktree takes on the disk.
pub fn disk_usage(place: &Place) -> u64 {
    files::size(&place.path)
}

impl<'a> Repo<'a> {
    /// Gives nothing where the bead has no worktree.
    pub fn contents(&'a self, place: &Place) -> Result<Option<WorktreeContents>> {
        let Found::Tree(tree) = self.find(place)? else { return Ok(None) };
        let status = tree.status()?;
        Ok(Some(WorktreeContents {
            has_commits: status.head.as_ref() != Some(&tree.marker.base_sha),
            uncommitted_files: tree.classify(&status)?.work.len(),
        }))
    }

    /// Looks at worktrees, without waiting for whoever works in them.
    pub fn overviews(
        &'a self,
        places: &[Place],
        merged_heads: MergedHeads,
    ) -> Vec<Result<Overview, Problem>> {
        let trees: Vec<_> = places
            .iter()
            .map(|place| self.any_tree(place).map_err(|error| Problem::of(&error)))
            .collect();
        let mut inspections =
            self.inspect(&trees.iter().flatten().collect::<Vec<_>>(), merged_heads).into_iter();
        let base = self.base().ok();
        let pairs: Vec<_> =
            trees.into_iter().map(|tree| tree.map(|tree| (tree, inspections.next()))).collect();
        parallel::map(pairs, |pair| {
            let (tree, seen): (Tree, _) = pair?;
            let seen = seen.ok_or_else(|| tree.place.busy())?;
            let (head, checked_out) =
                seen.status.map(|status| (status.head, status.branch)).unwrap_or_default();
            let distance = base.as_ref().zip(head.as_ref()).and_then(|(base, head)| {
                let counts = self
                    .git()
                    .subcommand("rev-list --left-right --count")
                    .arg(format!("{head}...{}", base.tracking_ref()))
                    .text()
                    .ok()?;
                let (ahead, behind) = counts.split_once('\t')?;
                ahead.parse().ok().zip(behind.parse().ok())
            });
            let (ahead, behind) = distance.unzip();
            Ok(Overview {
                worktree: tree.record(),
                head,
                checked_out,
                ahead,
                behind,
                gates: seen.findings.gates(),
                bytes: files::size(&tree.place.path),
            })
        })
    }
}
