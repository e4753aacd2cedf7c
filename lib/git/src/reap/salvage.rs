//! Saving what exists nowhere else before its worktree is removed.
//!
//! A salvage is a ref and a folder. The ref names a commit of the working files, whose parents are
//! the old `HEAD`, a commit of the index, and any other commits that would be orphaned. The folder
//! holds a description, and what git cannot: ignored files and other repositories.

use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::BeadId;
use grid_model::report::Salvage;
use grid_station::{Place, Repository, Station};
use grid_sys::{random_hex, store};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Repo, files};

/// No limit takes a salvage that is younger than this.
const LEAST_AGE: SignedDuration = SignedDuration::from_hours(24);

/// What is to be saved.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) head: Option<String>,
    pub(super) branch: Option<String>,
    /// The trees of the index and of the working files, where they are not those of `head`.
    pub(super) trees: Option<(String, String)>,
    pub(super) commits: Vec<String>,
    /// Paths in the worktree that are kept as they are.
    pub(super) files: Vec<PathBuf>,
    pub(super) modules: Option<PathBuf>,
    /// The paths in `trees` that were nobody's work.
    pub(super) litter: Vec<String>,
    /// The size of the files that went into `trees`.
    pub(super) bytes: u64,
}

/// The description of a salvage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SalvageEntry {
    pub id: String,
    pub bead: BeadId,
    pub substation: String,
    pub saved_at: Timestamp,
    pub bytes: u64,
    pub(super) head: Option<String>,
    /// Where the bead's branch was.
    pub(super) branch: Option<String>,
    /// The commit of the index.
    pub(super) index: Option<String>,
    /// The commits that were saved beside `head`.
    pub(super) others: Vec<String>,
    pub(super) litter: Vec<String>,
}

impl grid_model::Versioned for SalvageEntry {
    const VERSION: u64 = 1;
}

impl SalvageEntry {
    pub(super) fn reference(&self) -> String {
        format!("refs/grid/salvage/{}", self.id)
    }
}

/// A repository's salvage, newest first.
pub fn salvage(repository: &Repository) -> Result<Vec<SalvageEntry>> {
    let dir = repository.state().join("salvage");
    let describe = |id: &String| store::read(&dir.join(id).join("salvage.json")).transpose();
    let mut entries: Vec<SalvageEntry> =
        store::names(&dir)?.iter().filter_map(describe).collect::<Result<_>>()?;
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.saved_at));
    Ok(entries)
}

pub(super) fn expired(station: &Station, repository: &Repository) -> Result<Vec<SalvageEntry>> {
    let (settings, now, mut total) = (&station.settings.reap, Timestamp::now(), 0u64);
    let mut entries = salvage(repository)?;
    entries.retain(|entry| {
        let age = now.duration_since(entry.saved_at);
        total = total.saturating_add(entry.bytes);
        age > LEAST_AGE
            && (age.unsigned_abs() > settings.salvage_age.0
                || total > settings.salvage_size.as_u64())
    });
    Ok(entries)
}

impl Repo<'_> {
    pub(super) fn salvage_dir(&self, id: &str) -> PathBuf {
        self.state().join("salvage").join(id)
    }

    /// The description is written first, so that a salvage that is cut short still expires.
    pub(super) fn save(&self, place: &Place, contents: Contents) -> Result<Salvage> {
        let Contents { head, branch, trees, commits, files: paths, modules, litter, bytes } =
            contents;
        let saved_at = Timestamp::now();
        let id = format!(
            "{}-{}-{}",
            place.bead,
            saved_at.strftime("%Y%m%dT%H%M%S"),
            &random_hex()?[..4]
        );
        let (index, tree) = match (trees, &head) {
            (Some((index, tree)), _) => {
                (Some(self.commit_tree(&index, head.iter(), "The index")?), tree)
            }
            (None, Some(head)) => (None, format!("{head}^{{tree}}")),
            (None, None) => (None, self.git().subcommand("mktree").text()?),
        };
        let others = if commits.len() > 1 {
            self.git().subcommand("merge-base --independent").args(&commits).lines()?
        } else {
            commits
        };
        let parents = head
            .iter()
            .chain(&index)
            .chain(others.iter().filter(|other| Some(*other) != head.as_ref()));
        let commit = self.commit_tree(&tree, parents, &format!("Salvage of {}", place.bead))?;

        let folder = self.salvage_dir(&id);
        let mut kept: Vec<_> = paths
            .iter()
            .map(|path| (place.path.join(path), folder.join("files").join(path)))
            .collect();
        kept.extend(modules.map(|modules| (modules, folder.join("modules"))));
        let bytes = bytes + kept.iter().map(|(from, _)| files::size(from)).sum::<u64>();
        let entry = SalvageEntry {
            id,
            bead: place.bead.clone(),
            substation: self.substation.name.clone(),
            saved_at,
            bytes,
            head,
            branch,
            index,
            others,
            litter,
        };
        store::write(&folder.join("salvage.json"), &entry)?;
        kept.iter().try_for_each(|(from, to)| files::keep(from, to))?;
        self.durable_git().subcommand("update-ref").args([entry.reference(), commit]).run()?;
        Ok(Salvage {
            reference: entry.reference(),
            files: Some(folder.join("files")).filter(|_| !paths.is_empty()),
            restore: format!("grid-worktree restore {}", entry.id),
            id: entry.id,
        })
    }

    fn durable_git(&self) -> crate::call::Git {
        self.git().without_hooks().with_config("core.fsync=committed")
    }

    /// These commits stay here, so they need neither the user's name nor the user's key.
    pub(crate) fn commit_tree<'c>(
        &self,
        tree: &str,
        parents: impl Iterator<Item = &'c String>,
        message: &str,
    ) -> Result<String> {
        let names =
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        let git = names.iter().fold(self.durable_git(), |git, name| git.env(name, "grid"));
        git.subcommand("commit-tree --no-gpg-sign -m")
            .args([message, tree])
            .args(parents.flat_map(|parent| ["-p", parent]))
            .text()
    }

    pub(super) fn discard(&self, entry: &SalvageEntry) -> Result<()> {
        let folder = self.salvage_dir(
            Path::new(&entry.id).file_name().and_then(|id| id.to_str()).unwrap_or("?"),
        );
        self.lock().and_then(|_lock| {
            self.git().without_hooks().subcommand("update-ref -d").arg(entry.reference()).run()
        })?;
        ["files", "modules", ""].iter().try_for_each(|part| files::delete(&folder.join(part)))
    }
}
