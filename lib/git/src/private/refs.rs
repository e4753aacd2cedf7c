//! The refs of a private git directory, which are always plain files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Versioned;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use super::copy::write;
use super::{FOLDER, GitDirs, RealGit};
use crate::config::Config;
use crate::files::{self, Descend};
use crate::reflog::{ReflogEntry, read_reflog};
use crate::repo::{branch_ref, current_branch};

/// What a sandbox sees. The stash and grid's salvage are a person's.
const VISIBLE: [&str; 3] = ["refs/heads/", "refs/remotes/", "refs/tags/"];

impl RealGit {
    pub(super) fn copy_refs(&self, dirs: &GitDirs, config: &Config, private: &Path) -> Result<()> {
        let common = self.in_private(private, &dirs.common);
        let head = self.in_private(private, &dirs.own).join("HEAD");
        fs::create_dir_all(common.join("refs/heads"))?;
        if config.uses_reftable() {
            let git = self.git_in(dirs);
            let list = git.clone().subcommand("for-each-ref");
            let rows = list.arg("--format=%(objectname) %(refname)").args(VISIBLE).text()?;
            write(&common.join("packed-refs"), if rows.is_empty() { rows } else { rows + "\n" })?;
            return match current_branch(git.clone())? {
                Some(branch) => write(&head, format!("ref: {}\n", branch_ref(&branch))),
                None => write(&head, git.subcommand("rev-parse HEAD").text()? + "\n"),
            };
        }
        // A ref that is being packed is still loose, or else packed already, so the loose come first.
        for folder in VISIBLE {
            for (name, value) in loose_refs(&dirs.common, folder)? {
                write(&common.join(name), value + "\n")?;
            }
        }
        write(&common.join("packed-refs"), visible_part(&read(&dirs.common.join("packed-refs"))?))?;
        write(&head, read(&dirs.own.join("HEAD"))?)
    }
}

/// A file's text. One that is missing is empty.
fn read(path: &Path) -> Result<String> {
    let bytes = store::found(fs::read(path), path)?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn loose_refs(common: &Path, folder: &str) -> Result<Vec<(String, String)>> {
    let mut refs = Vec::new();
    files::walk(&common.join(folder), |path, metadata| {
        let name = path.strip_prefix(common)?.to_string_lossy();
        if metadata.is_file() && !name.ends_with(".lock") {
            let value = read(path)?.trim().to_owned();
            if !value.is_empty() {
                refs.push((name.into(), value));
            }
        }
        Ok(Descend::Enter)
    })?;
    Ok(refs)
}

fn visible_part(packed: &str) -> String {
    let mut visible = String::with_capacity(packed.len());
    let mut is_visible = true;
    for line in packed.split_inclusive('\n') {
        // The first line is a header, and one that starts with `^` belongs to the ref before it.
        if !line.starts_with(['#', '^']) {
            let name = line.split_once(' ').unwrap_or_default().1;
            is_visible = VISIBLE.iter().any(|folder| name.starts_with(folder));
        }
        if is_visible {
            visible += line;
        }
    }
    visible
}

/// The branches and tags of a private repository. An agent may have written anything in them.
pub(super) struct Refs {
    /// The text of `HEAD`.
    pub(super) head: String,
    loose: BTreeMap<String, String>,
    packed: String,
}

impl Refs {
    pub(super) fn read(common: &Path, own: &Path) -> Result<Self> {
        let loose =
            [loose_refs(common, "refs/heads/")?, loose_refs(common, "refs/tags/")?].concat();
        Ok(Self {
            head: read(&own.join("HEAD"))?.trim().into(),
            loose: loose.into_iter().collect(),
            packed: read(&common.join("packed-refs"))?,
        })
    }

    /// Each ref's name and value.
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let packed = self.packed.lines().filter_map(|line| line.split_once(' '));
        let packed = packed.map(|(id, name)| (name, id));
        let loose = self.loose.iter().map(|(name, id)| (name.as_str(), id.as_str()));
        loose.chain(packed.filter(|(name, _)| !self.loose.contains_key(*name)))
    }

    fn value_of(&self, wanted: &str) -> Option<String> {
        self.all().find(|(name, _)| *name == wanted).map(|(_, id)| id.into())
    }

    pub(super) fn branch_tip(&self, branch: &str) -> Option<String> {
        self.value_of(&branch_ref(branch))
    }

    pub(super) fn is_on(&self, branch: &str) -> bool {
        self.head.strip_prefix("ref: ") == Some(&branch_ref(branch))
    }

    /// What `HEAD` stands at.
    pub(super) fn commit(&self) -> Option<String> {
        match self.head.strip_prefix("ref: ") {
            Some(name) => self.value_of(name),
            None => Some(self.head.clone()),
        }
    }
}

/// The branches, tags and stash entries that an agent has made. They never become the repository's,
/// and the worktree's next sandbox has them again.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) refs: BTreeMap<String, String>,
    /// The oldest comes first.
    pub(crate) stash: Vec<ReflogEntry>,
}

impl Versioned for Kept {
    const VERSION: u64 = 1;
}

impl Kept {
    pub(super) fn path(git_dir: &Path) -> PathBuf {
        git_dir.join(FOLDER).join("kept.json")
    }

    pub(crate) fn read(git_dir: &Path) -> Result<Self> {
        Ok(store::read(&Self::path(git_dir))?.unwrap_or_default())
    }

    /// What a private repository now has beside its own branch. `is_new` knows the agent's objects.
    pub(super) fn updated(
        &self,
        private: &Path,
        refs: &Refs,
        branch: &str,
        is_new: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut kept = Self::default();
        let own = branch_ref(branch);
        for (name, id) in refs.all() {
            let is_agents = is_new(id) || self.refs.get(name).is_some_and(|known| known == id);
            let is_a_name = VISIBLE.iter().any(|it| name.starts_with(it)) && !name.contains("..");
            if is_agents && is_a_name && name != own {
                kept.refs.insert(name.into(), id.into());
            }
        }
        kept.stash = read_reflog(&private.join("logs/refs/stash"))?;
        kept.stash.retain(|entry| is_new(&entry.commit) || self.stash.contains(entry));
        Ok(kept)
    }

    pub(super) fn write_into(&self, private: &Path) -> Result<()> {
        for (name, id) in &self.refs {
            // The repository may have got a branch since then whose name is in the way.
            let _ = write(&private.join(name), format!("{id}\n"));
        }
        let Some(newest) = self.stash.last() else { return Ok(()) };
        let mut log = String::new();
        let mut previous = &"0".repeat(newest.commit.len());
        for ReflogEntry { commit, cause } in &self.stash {
            log += &format!("{previous} {commit} grid <grid> 1 +0000\t{cause}\n");
            previous = commit;
        }
        write(&private.join("logs/refs/stash"), log)?;
        write(&private.join("refs/stash"), format!("{}\n", newest.commit))
    }
}
