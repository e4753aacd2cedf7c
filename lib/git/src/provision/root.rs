//! The root checkout: making it known, and telling how it stands against the remote.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_model::Problem;
use grid_station::{Station, Substation};
use serde::Serialize;

use crate::repo::branch_ref;
use crate::upstream::{ask, current_branch};
use crate::{Base, Repo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Freshness {
    Fresh,
    Behind,
    OffDefaultBranch,
    Detached,
    RemoteUnreadable,
    Unreadable,
}

#[derive(Debug, Serialize)]
pub struct RootReport {
    pub substation: String,
    pub root: PathBuf,
    pub freshness: Freshness,
    pub branch: Option<String>,
    pub base: Option<String>,
    /// How many of the remote base's commits the checkout lacks.
    pub behind: Option<u64>,
    /// Why it, or its remote, is unreadable.
    #[serde(skip)]
    pub problem: Option<Problem>,
}

impl RootReport {
    /// Asks the remote. No ref, index or file of the checkout changes.
    pub fn of(station: &Station, name: &str) -> Self {
        let configured = station.settings.substation.iter().find(|one| *one.name == *name);
        let root = station
            .repository
            .root
            .join(configured.and_then(|one| one.root.clone()).unwrap_or_default());
        let (root, freshness) = (grid_station::resolved(&root), Freshness::Unreadable);
        let mut report = Self {
            substation: name.into(),
            root,
            freshness,
            branch: None,
            base: None,
            behind: None,
            problem: None,
        };
        let filled =
            station.substation(name).and_then(|substation| report.fill(station, &substation));
        Self { problem: filled.err().map(|error| Problem::of(&error)), ..report }
    }

    fn fill(&mut self, station: &Station, substation: &Substation) -> Result<()> {
        let repo = Repo::open(station, substation)?;
        self.branch = current_branch(repo.git())?;
        let head = repo.commit_of("HEAD")?;
        self.freshness = Freshness::RemoteUnreadable;
        let base = repo.probe_base()?;
        self.base = Some(base.branch.clone());
        let Some(tip) = repo.remote_heads()?.remove(&branch_ref(&base.branch)) else {
            anyhow::bail!(repo.missing_base(&base)?)
        };
        if repo.commit_of(&tip)?.is_none() {
            let _lock = repo.lock()?;
            ask(repo.fetcher().args([&base.remote, &branch_ref(&base.branch)]))?;
        }
        self.freshness = Freshness::Unreadable;
        let behind = repo
            .git()
            .subcommand("rev-list --count")
            .arg(tip)
            .args(head.map(|head| format!("^{head}")))
            .text()?
            .parse()?;
        self.behind = Some(behind);
        self.freshness = match &self.branch {
            None => Freshness::Detached,
            Some(branch) if *branch != base.branch => Freshness::OffDefaultBranch,
            Some(_) if behind > 0 => Freshness::Behind,
            Some(_) => Freshness::Fresh,
        };
        Ok(())
    }
}

/// The base of a root checkout that is ready to have worktrees.
pub struct RegisteredRoot {
    pub base: Base,
    /// The base's latest commit.
    pub base_sha: String,
}

impl Repo<'_> {
    /// Probes the base anew, fetches it, and prepares the root checkout.
    pub fn register_root(&self) -> Result<RegisteredRoot> {
        self.probe_base()?;
        let base = self.fetch(Duration::ZERO)?;
        self.settle_in()?;
        let base_sha = self.base_tip(&base)?;
        Ok(RegisteredRoot { base, base_sha })
    }
}
