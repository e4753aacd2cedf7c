//! Saving what exists nowhere else before its worktree is removed.
//!
//! A salvage is a ref and a folder. The ref names a commit of the working files, whose parents are
//! the old `HEAD`, a commit of the index, and any other commits that would be orphaned. The folder
//! holds a description, and what git cannot: ignored files, other repositories and the large
//! files of LFS.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::report::Salvage;
use grid_model::{BeadId, Versioned};
use grid_station::{Place, Repository, Station};
use grid_sys::{random_hex, store};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::files::{self, FileTime};
use crate::power::{sync_folders_of, sync_tree};
use crate::repo::{Repo, tree_revision};

const DESCRIPTION_FILE: &str = "salvage.json";

/// A salvage that is younger than this is kept, whatever the limits say.
const MIN_AGE: SignedDuration = SignedDuration::from_hours(24);

/// What is to be saved.
#[derive(Default)]
pub(super) struct SalvageContents {
    pub(super) head: Option<String>,
    /// The commit of the bead's branch.
    pub(super) branch: Option<String>,
    /// The changes that are saved in git, if there are any.
    pub(super) changes: Option<UncommittedChanges>,
    /// The commits that would be orphaned.
    pub(super) commits: Vec<String>,
    /// The paths in the worktree that are saved outside git, as they are.
    pub(super) files: Vec<PathBuf>,
    /// The folder with the repositories of the worktree's submodules.
    pub(super) submodule_repositories: Option<PathBuf>,
    /// The paths among the changes that were generated, and so are nobody's work.
    pub(super) generated_files: Vec<String>,
}

/// A worktree's index and files, as git trees.
pub(super) struct UncommittedChanges {
    pub(super) index_tree: String,
    pub(super) files_tree: String,
    /// The size of the changed files.
    pub(super) bytes: u64,
}

/// The commits that a salvage consists of.
struct SalvageCommits {
    /// The commit of the working files, which has all others as parents.
    files: String,
    index: Option<String>,
    others: Vec<String>,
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
    /// The commit at which the bead's branch was.
    pub(super) branch: Option<String>,
    /// The commit of the index.
    pub(super) index: Option<String>,
    /// The commits that were saved beside `head`.
    #[serde(rename = "others")]
    pub(super) other_commits: Vec<String>,
    #[serde(rename = "litter")]
    pub(super) generated_files: Vec<String>,
}

impl Versioned for SalvageEntry {
    const VERSION: u64 = 1;
}

impl SalvageEntry {
    pub(super) fn reference(&self) -> String {
        format!("refs/grid/salvage/{}", self.id)
    }
}

/// A repository's salvage, newest first.
pub fn salvage(repository: &Repository) -> Result<Vec<SalvageEntry>> {
    let folder = repository.state().join("salvage");
    let mut entries: Vec<SalvageEntry> = Vec::new();
    for id in store::names(&folder)? {
        if let Some(entry) = store::read(&folder.join(id).join(DESCRIPTION_FILE))? {
            entries.push(entry);
        }
    }
    entries.sort_by_key(|entry| Reverse(entry.saved_at));
    Ok(entries)
}

/// The salvage that is too old, or that does not fit the limit on size together with all newer
/// salvage.
pub(super) fn expired(station: &Station, repository: &Repository) -> Result<Vec<SalvageEntry>> {
    let limits = &station.settings.reap;
    let now = Timestamp::now();
    let mut total_bytes: u64 = 0;
    let mut expired = Vec::new();
    for entry in salvage(repository)? {
        total_bytes = total_bytes.saturating_add(entry.bytes);
        let age = now.duration_since(entry.saved_at);
        let is_too_old = age.unsigned_abs() > limits.salvage_age.0;
        let is_too_much = total_bytes > limits.salvage_size.as_u64();
        if age > MIN_AGE && (is_too_old || is_too_much) {
            expired.push(entry);
        }
    }
    Ok(expired)
}

impl Repo<'_> {
    pub(super) fn salvage_dir(&self, id: &str) -> PathBuf {
        self.state_dir().join("salvage").join(id)
    }

    /// Saves the contents, and returns once they are on the disk.
    pub(super) fn save_salvage(&self, place: &Place, contents: SalvageContents) -> Result<Salvage> {
        let saved_at = Timestamp::now();
        let time = saved_at.strftime("%Y%m%dT%H%M%S");
        let id = format!("{}-{time}-{}", place.bead, &random_hex()?[..4]);
        let commits = self.commit_salvage(&place.bead, &contents)?;

        let folder = self.salvage_dir(&id);
        let saved_files = folder.join("files");
        let mut copies = Vec::new();
        for path in &contents.files {
            copies.push((place.path.join(path), saved_files.join(path)));
        }
        if let Some(repositories) = contents.submodule_repositories {
            copies.push((repositories, folder.join("modules")));
        }
        // `git lfs prune` keeps nothing for a salvage's ref.
        for path in self.large_files_of(&contents.commits)? {
            copies.push((self.lfs_store().join(&path), folder.join("lfs").join(&path)));
        }
        let bytes_in_git = contents.changes.map_or(0, |changes| changes.bytes);
        let bytes_copied: u64 = copies.iter().map(|(from, _)| files::size(from)).sum();
        let entry = SalvageEntry {
            id,
            bead: place.bead.clone(),
            substation: self.substation.name.clone(),
            saved_at,
            bytes: bytes_in_git + bytes_copied,
            head: contents.head,
            branch: contents.branch,
            index: commits.index,
            other_commits: commits.others,
            generated_files: contents.generated_files,
        };
        // The description is written first, so that a salvage that is cut short still expires.
        store::write(&folder.join(DESCRIPTION_FILE), &entry)?;
        for (from, to) in &copies {
            files::link_or_copy(from, to)?;
        }
        if !copies.is_empty() {
            sync_tree(&folder)?;
        }
        let update = self.git().without_hooks().subcommand("update-ref");
        update.args([entry.reference(), commits.files]).run()?;
        sync_folders_of(self.common_dir(), FileTime::just_before(saved_at))?;
        Ok(Salvage {
            reference: entry.reference(),
            files: if contents.files.is_empty() { None } else { Some(saved_files) },
            restore: format!("grid-worktree restore {}", entry.id),
            id: entry.id,
        })
    }

    fn commit_salvage(&self, bead: &BeadId, contents: &SalvageContents) -> Result<SalvageCommits> {
        let head = contents.head.as_ref();
        let mut index = None;
        let files_tree = if let Some(changes) = &contents.changes {
            index = Some(self.commit_tree(&changes.index_tree, head, "The index")?);
            changes.files_tree.clone()
        } else if let Some(head) = head {
            tree_revision(head)
        } else {
            // With no input, this makes the empty tree.
            self.git().subcommand("mktree").text()?
        };
        // A commit that another one contains need not be named.
        let others = if contents.commits.len() > 1 {
            self.git().subcommand("merge-base --independent").args(&contents.commits).lines()?
        } else {
            contents.commits.clone()
        };
        let mut parents = Vec::new();
        parents.extend(head);
        parents.extend(&index);
        parents.extend(others.iter().filter(|other| Some(*other) != head));
        let files = self.commit_tree(&files_tree, parents, &format!("Salvage of {bead}"))?;
        Ok(SalvageCommits { files, index, others })
    }

    pub(super) fn delete_salvage(&self, entry: &SalvageEntry) -> Result<()> {
        // The id comes from a file, and must not lead out of the salvage folder.
        let name = Path::new(&entry.id).file_name().and_then(|name| name.to_str()).unwrap_or("?");
        let folder = self.salvage_dir(name);
        let lock = self.lock()?;
        self.git().without_hooks().subcommand("update-ref -d").arg(entry.reference()).run()?;
        drop(lock);
        // The description goes last, so that a deletion that is cut short is done again.
        files::delete(&folder.join("files"))?;
        files::delete(&folder.join("modules"))?;
        files::delete(&folder.join("lfs"))?;
        files::delete(&folder)
    }
}
