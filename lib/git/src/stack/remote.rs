//! The base and grid's branches, as one fetch found them.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::Code;

use crate::repo::Repo;
use crate::upstream::Base;

pub struct FetchedBase {
    pub base: Base,
    pub tip: String,
    pub tree: String,
    /// The commit and the tree of each branch, by the name of its remote-tracking ref.
    branches: HashMap<String, (String, String)>,
}

impl FetchedBase {
    /// The commit of one of grid's branches, if the remote has that branch.
    pub fn tip_of(&self, branch: &str) -> Option<&str> {
        self.branches.get(&self.base.tracking_ref_of(branch)).map(|(tip, _)| tip.as_str())
    }

    /// The tree of one of grid's branches, if the remote has that branch.
    pub fn tree_of(&self, branch: &str) -> Option<&str> {
        self.branches.get(&self.base.tracking_ref_of(branch)).map(|(_, tree)| tree.as_str())
    }
}

impl Repo<'_> {
    /// Fetches, unless a fetch began no longer than `age` ago, and reads where the branches are.
    pub fn fetch_branches(&self, age: Duration) -> Result<FetchedBase> {
        let base = self.fetch(age)?;
        let listing = self
            .git()
            .subcommand("for-each-ref")
            .arg("--format=%(refname) %(objectname) %(tree)")
            .arg(base.tracking_ref())
            .args(self.tracking_folders(&base))
            .or_fail(Code::GitFailed)?;
        if listing.stderr.contains("broken ref") {
            bail!(listing.failure(Code::GitFailed));
        }
        let mut branches = HashMap::new();
        for row in listing.text().lines() {
            if let [name, tip, tree] = row.split(' ').collect::<Vec<_>>()[..] {
                branches.insert(name.to_owned(), (tip.to_owned(), tree.to_owned()));
            }
        }
        let Some((tip, tree)) = branches.remove(&base.tracking_ref()) else {
            bail!(self.missing_base(&base)?)
        };
        Ok(FetchedBase { base, tip, tree, branches })
    }
}
