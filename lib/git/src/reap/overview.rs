//! What a listing shows of each worktree.

use anyhow::Result;
use grid_model::Problem;
use grid_model::report::{Gates, Worktree};
use grid_station::Place;
use schemars::JsonSchema;
use serde::Serialize;

use super::gates::Inspection;
use crate::merged::MergedHeads;
use crate::repo::Repo;
use crate::tree::{AtPath, Tree};
use crate::upstream::Base;
use crate::{files, parallel};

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

/// How far a commit is from the base, in commits.
#[derive(Clone, Copy)]
struct Distance {
    ahead: u64,
    behind: u64,
}

/// The bytes that a bead's worktree takes on the disk.
pub fn disk_usage(place: &Place) -> u64 {
    files::size(&place.path)
}

impl<'a> Repo<'a> {
    /// What the bead's worktree holds, if the bead has one.
    pub fn contents(&'a self, place: &Place) -> Result<Option<WorktreeContents>> {
        let AtPath::Tree(tree) = self.find(place)? else { return Ok(None) };
        let status = tree.status()?;
        Ok(Some(WorktreeContents {
            has_commits: status.head.as_ref() != Some(&tree.marker.base_sha),
            uncommitted_files: tree.classify(&status)?.work.len(),
        }))
    }

    /// Describes each place's worktree, in their order, without waiting for whoever works there.
    pub fn overviews(
        &'a self,
        places: &[Place],
        merged_heads: MergedHeads,
    ) -> Vec<Result<Overview, Problem>> {
        let found: Vec<Result<Tree>> =
            places.iter().map(|place| self.checked_out_tree(place)).collect();
        let trees: Vec<&Tree> = found.iter().flatten().collect();
        let inspections = self.inspect(&trees, merged_heads);
        let base = self.base().ok();
        let overviews = parallel::map(trees.into_iter().zip(inspections), |(tree, inspection)| {
            tree.overview(inspection, base.as_ref())
        });

        // There is one overview for each worktree that was found, in the same order.
        let mut overviews = overviews.into_iter();
        let mut results = Vec::new();
        for tree in found {
            match tree {
                Ok(_) => results.extend(overviews.next().map(Ok)),
                Err(error) => results.push(Err(Problem::of(&error))),
            }
        }
        results
    }

    fn distance(&self, head: &str, base: &Base) -> Option<Distance> {
        let range = format!("{head}...{}", base.tracking_ref());
        let counts =
            self.git().subcommand("rev-list --left-right --count").arg(range).text().ok()?;
        let (ahead, behind) = counts.split_once('\t')?;
        Some(Distance { ahead: ahead.parse().ok()?, behind: behind.parse().ok()? })
    }
}

impl Tree<'_> {
    fn overview(&self, inspection: Inspection, base: Option<&Base>) -> Overview {
        let status = inspection.status.unwrap_or_default();
        let distance = match (&status.head, base) {
            (Some(head), Some(base)) => self.repo.distance(head, base),
            _ => None,
        };
        Overview {
            worktree: self.record(),
            head: status.head,
            checked_out: status.branch,
            ahead: distance.map(|distance| distance.ahead),
            behind: distance.map(|distance| distance.behind),
            gates: inspection.findings.gates(),
            bytes: disk_usage(&self.place),
        }
    }
}
