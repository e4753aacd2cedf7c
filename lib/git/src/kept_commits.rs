//! Refs that keep the commits from which a merge is proven.
//!
//! After a squash or a rebase, nothing else leads to a branch's own commits once the branch is
//! deleted, and `git gc` would prune them. Each is kept as `refs/grid/proposed/BEAD/COMMIT`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use grid_model::BeadId;

use crate::repo::Repo;

const FOLDER: &str = "refs/grid/proposed/";

impl Repo<'_> {
    /// Keeps each commit for its bead. The repository must have the commits.
    pub fn keep_commits(&self, commits: &[(&BeadId, &str)]) -> Result<()> {
        // git refuses a transaction that names one ref twice.
        let commands: BTreeSet<String> = commits
            .iter()
            .map(|(bead, commit)| format!("update {FOLDER}{bead}/{commit} {commit}\n"))
            .collect();
        self.update_refs(commands.into_iter().collect())
    }

    /// The commits that are kept, for all beads or for one.
    pub fn kept_commits(&self, only: Option<&BeadId>) -> Result<BTreeMap<BeadId, Vec<String>>> {
        let folder = match only {
            Some(bead) => format!("{FOLDER}{bead}/"),
            None => FOLDER.into(),
        };
        let mut kept: BTreeMap<BeadId, Vec<String>> = BTreeMap::new();
        for name in self.tips([folder])?.keys() {
            if let Some((bead, commit)) = name.trim_start_matches(FOLDER).split_once('/')
                && let Ok(bead) = bead.parse()
            {
                kept.entry(bead).or_default().push(commit.into());
            }
        }
        Ok(kept)
    }

    /// Stops keeping these commits for the bead.
    pub fn release_commits(&self, bead: &BeadId, commits: &[String]) -> Result<()> {
        let commands = commits.iter().map(|commit| format!("delete {FOLDER}{bead}/{commit}\n"));
        self.update_refs(commands.collect())
    }

    fn update_refs(&self, commands: String) -> Result<()> {
        if commands.is_empty() {
            return Ok(());
        }
        let update = self.git().without_hooks().subcommand("update-ref --stdin").stdin(commands);
        self.durably(|| update.run())
    }
}
