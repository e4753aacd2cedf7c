//! What a listing shows of each worktree.

use anyhow::Result;
use grid_model::Problem;
use grid_model::report::{Gates, Worktree};
use grid_station::Place;
use serde::Serialize;

use super::MergedHeads;
use crate::tree::{Found, Tree};
use crate::{Repo, files, parallel};

#[derive(Debug, Serialize)]
pub struct Overview {
    #[serde(flatten)]
    pub worktree: Worktree,
    pub head: Option<String>,
    /// The branch that is checked out, which an agent may have changed. Absent when detached.
    pub checked_out: Option<String>,
    /// The distance from the base as it was last fetched.
    pub ahead: Option<u64>,
    pub behind: Option<u64>,
    pub gates: Gates,
    pub bytes: u64,
}

/// What a worktree holds, as far as that can be told without the remote.
#[derive(Debug, Serialize)]
pub struct Contents {
    pub has_commits: bool,
    pub uncommitted_files: usize,
}

/// The bytes that a bead's worktree takes on the disk.
pub fn disk_usage(place: &Place) -> u64 {
    files::size(&place.path)
}

impl<'a> Repo<'a> {
    /// Gives nothing where the bead has no worktree.
    pub fn contents(&'a self, place: &Place) -> Result<Option<Contents>> {
        let Found::Tree(tree) = self.find(place)? else { return Ok(None) };
        let status = tree.status()?;
        Ok(Some(Contents {
            has_commits: status.head.as_ref() != Some(&tree.marker.base_sha),
            uncommitted_files: tree.sort(&status)?.work.len(),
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
                    .verb("rev-list --left-right --count")
                    .arg(format!("{head}...{}", base.tracking()))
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
