//! The root checkout: preparing it for worktrees, and comparing it with the remote.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::Problem;
use grid_station::Station;
use grid_sys::store;
use serde::Serialize;

use crate::repo::{Repo, branch_ref, current_branch};
use crate::upstream::{Base, ask_remote};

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
        self.prepare_root()?;
        let base_sha = self.base_tip(&base)?;
        Ok(RegisteredRoot { base, base_sha })
    }

    /// Lets tools that start in a worktree find the station, and keeps the worktrees folder out of
    /// the root checkout's status.
    pub(crate) fn prepare_root(&self) -> Result<()> {
        self.mend_once()?;
        self.repository().point_to(&self.station.repository)?;
        let Ok(folder) = self.substation.worktrees.strip_prefix(self.root()) else { return Ok(()) };
        let pattern = format!("/{}/", escaped_pattern(&folder.to_string_lossy()));
        let exclude = self.common_dir().join("info/exclude");
        if text_to_append(&exclude, &pattern)?.is_none() {
            return Ok(());
        }
        let _lock = self.lock()?;
        // The tool that held the lock may have added the pattern.
        let Some(text) = text_to_append(&exclude, &pattern)? else { return Ok(()) };
        fs::create_dir_all(self.common_dir().join("info"))
            .and_then(|()| append(&exclude, &text))
            .with_context(|| format!("cannot write {}", exclude.display()))?;
        store::sync(&exclude)
    }
}

/// A path with a backslash before each character that a gitignore pattern would act on.
pub(crate) fn escaped_pattern(path: &str) -> String {
    let mut escaped = String::new();
    for character in path.chars() {
        if matches!(character, '\\' | '*' | '?' | '[') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// What must be appended to a file so that it has `line`, unless it has that line already.
fn text_to_append(file: &Path, line: &str) -> Result<Option<String>> {
    let content = store::found(fs::read(file), file)?.unwrap_or_default();
    if String::from_utf8_lossy(&content).lines().any(|existing| existing == line) {
        Ok(None)
    } else if content.is_empty() || content.ends_with(b"\n") {
        Ok(Some(format!("{line}\n")))
    } else {
        Ok(Some(format!("\n{line}\n")))
    }
}

fn append(file: &Path, text: &str) -> io::Result<()> {
    OpenOptions::new().append(true).create(true).open(file)?.write_all(text.as_bytes())
}

/// How a root checkout compares with the remote's base.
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

/// What `grid-worktree check` prints for one substation.
#[derive(Debug, Serialize)]
pub struct RootReport {
    pub substation: String,
    pub root: PathBuf,
    pub freshness: Freshness,
    pub branch: Option<String>,
    pub base: Option<String>,
    /// How many of the remote base's commits the checkout lacks.
    pub behind: Option<u64>,
    /// Why the checkout, or its remote, is unreadable.
    #[serde(skip)]
    pub problem: Option<Problem>,
}

impl RootReport {
    /// Asks the remote of the substation `name`. No ref, index or file of the checkout changes.
    pub fn of(station: &Station, name: &str) -> Self {
        // The path comes from the settings, so that a substation which cannot be opened has one
        // too.
        let configured = station.settings.substation.iter().find(|one| *one.name == *name);
        let relative_root = configured.and_then(|one| one.root.clone()).unwrap_or_default();
        let mut report = Self {
            substation: name.into(),
            root: grid_station::resolved(&station.repository.root.join(relative_root)),
            freshness: Freshness::Unreadable,
            branch: None,
            base: None,
            behind: None,
            problem: None,
        };
        if let Err(error) = report.fill(station, name) {
            report.problem = Some(Problem::of(&error));
        }
        report
    }

    /// Fills in as much as can be read. Before each stage, `freshness` is set to what a failure of
    /// that stage would mean.
    fn fill(&mut self, station: &Station, name: &str) -> Result<()> {
        let repo = Repo::open(station, &station.substation(name)?)?;
        self.branch = current_branch(repo.git())?;
        let head = repo.commit_of("HEAD")?;

        self.freshness = Freshness::RemoteUnreadable;
        let base = repo.probe_base()?;
        self.base = Some(base.branch.clone());
        let base_ref = branch_ref(&base.branch);
        let Some(base_tip) = repo.remote_heads()?.remove(&base_ref) else {
            bail!(repo.missing_base(&base)?)
        };
        if repo.commit_of(&base_tip)?.is_none() {
            let _lock = repo.lock()?;
            ask_remote(repo.fetch_command().args([&base.remote, &base_ref]))?;
        }

        self.freshness = Freshness::Unreadable;
        let mut count = repo.git().subcommand("rev-list --count").arg(base_tip);
        if let Some(head) = head {
            count = count.arg(format!("^{head}"));
        }
        let behind = count.text()?.parse()?;
        self.behind = Some(behind);
        self.freshness = if self.branch.is_none() {
            Freshness::Detached
        } else if self.branch != self.base {
            Freshness::OffDefaultBranch
        } else if behind > 0 {
            Freshness::Behind
        } else {
            Freshness::Fresh
        };
        Ok(())
    }
}
