//! Making a private git directory in the likeness of the real one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Versioned;
use grid_station::resolved;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use super::refs::{Kept, Refs};
use super::{RealGit, SHARED, config};
use crate::files;

/// Where the sandbox has the real objects. git-lfs looks for its own beside each such folder.
const BORROWED_FOLDER: &str = "/run/grid/git";

/// The files that say which operation is under way. They go in, and they come home.
pub(super) const OPERATION_FILES: &str = "ORIG_HEAD MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_AUTOSTASH \
    SQUASH_MSG COMMIT_EDITMSG CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply \
    sequencer BISECT_LOG BISECT_START BISECT_TERMS BISECT_NAMES";

/// The files that only go in. git-crypt's filter fails without its key.
const SETTINGS_FILES: &str = "commondir gitdir shallow info/exclude info/attributes \
    info/sparse-checkout info/grafts git-crypt";

/// What a private git directory needs from outside itself.
#[derive(Default)]
pub struct Borrowed {
    /// Each path that is to be readable, and where the sandbox is to have it.
    pub paths: Vec<(PathBuf, PathBuf)>,
    /// The settings that name a file outside the repository. Each may start with `~/`.
    pub named_files: Vec<PathBuf>,
    /// The text of the sandbox's `~/.gitconfig`.
    pub user_config: String,
}

/// How each repository stood as it was copied. Only what has changed since then comes home.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) repositories: Vec<RepositoryStart>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RepositoryStart {
    /// The text of `HEAD`.
    pub(super) head: String,
    pub(super) commit: Option<String>,
    pub(super) branch_tip: Option<String>,
    /// A copy of the index as it was.
    pub(super) index: PathBuf,
}

impl Versioned for Start {
    const VERSION: u64 = 1;
}

impl RealGit {
    pub(super) fn start_folder(&self) -> PathBuf {
        self.folder().join("start")
    }

    /// The directory gets its name last, so one that has it is whole.
    pub(super) fn make_shared(&self, scratch: &Path) -> Result<()> {
        let private = scratch.join(SHARED);
        self.copy_to(&private)?;
        files::delete(&self.start_folder())?;
        let mut repositories = Vec::new();
        for (number, dirs) in self.repositories()?.iter().enumerate() {
            let own = self.in_private(&private, &dirs.own);
            let refs = Refs::read(&self.in_private(&private, &dirs.common), &own)?;
            let index = self.start_folder().join(format!("index-{number}"));
            files::copy(&own.join("index"), &index)?;
            let branch_tip = refs.branch_tip(&self.branch);
            repositories.push(RepositoryStart {
                commit: refs.commit(),
                branch_tip,
                head: refs.head,
                index,
            });
        }
        store::write_cache(&self.start_folder().join("start.json"), &Start { repositories })?;
        Ok(fs::rename(private, self.folder().join(SHARED))?)
    }

    pub(super) fn copy_to(&self, private: &Path) -> Result<()> {
        for (number, dirs) in self.repositories()?.iter().enumerate() {
            let common = self.in_private(private, &dirs.common);
            let own = self.in_private(private, &dirs.own);
            let config = self.config_of(dirs)?;
            write(&common.join("config"), config::for_repository(&config))?;
            let mut alternates = borrowed_folder(number).join("objects").display().to_string();
            for other in alternates_of(&dirs.common.join("objects")) {
                alternates += &format!("\n{}", other.display());
            }
            write(&common.join("objects/info/alternates"), alternates + "\n")?;
            self.copy_refs(dirs, &config, private)?;
            copy_hooks(&dirs.common.join("hooks"), &common.join("hooks"))?;
            copy_index(&dirs.own, &own)?;
            copy_named(OPERATION_FILES, &dirs.own, &own)?;
            copy_named(SETTINGS_FILES, &dirs.own, &own)?;
            if dirs.own != dirs.common {
                copy_named(SETTINGS_FILES, &dirs.common, &common)?;
            }
        }
        Kept::read(&self.git_dir)?.write_into(private)
    }

    pub(super) fn borrowed(&self) -> Result<Borrowed> {
        let repositories = self.repositories()?;
        let config = &self.config;
        let mut borrowed =
            Borrowed { user_config: config::for_home(config), ..Borrowed::default() };
        for (number, dirs) in repositories.iter().enumerate() {
            let inside = borrowed_folder(number);
            borrowed.paths.push((dirs.common.join("objects"), inside.join("objects")));
            borrowed.paths.push((config.lfs_store(&dirs.common), inside.join("lfs/objects")));
            let others = alternates_of(&dirs.common.join("objects"));
            borrowed.paths.extend(others.into_iter().map(|other| (other.clone(), other)));
        }
        for key in ["core.hookspath", "core.excludesfile", "core.attributesfile"] {
            let named = config.get(key).filter(|path| path.starts_with(['/', '~']));
            borrowed.named_files.extend(named.map(PathBuf::from));
        }
        Ok(borrowed)
    }
}

fn borrowed_folder(repository_number: usize) -> PathBuf {
    Path::new(BORROWED_FOLDER).join(repository_number.to_string())
}

/// The folders from which a folder of objects borrows in its turn, as in a clone with `--reference`.
fn alternates_of(objects: &Path) -> Vec<PathBuf> {
    let mut all = vec![objects.to_owned()];
    let mut next = 0;
    while let Some(folder) = all.get(next).cloned() {
        let listed = fs::read_to_string(folder.join("info/alternates")).unwrap_or_default();
        for line in listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let other = resolved(&folder.join(line));
            if !all.contains(&other) {
                all.push(other);
            }
        }
        next += 1;
    }
    all.split_off(1)
}

pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, content)?)
}

fn copy_named(names: &str, from: &Path, to: &Path) -> Result<()> {
    for name in names.split_whitespace() {
        files::copy(&resolved(&from.join(name)), &to.join(name))?;
    }
    Ok(())
}

/// A hook is often a link into the root checkout, which the sandbox does not have.
fn copy_hooks(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for name in store::names(from)?.iter().filter(|name| !name.ends_with(".sample")) {
        files::copy(&resolved(&from.join(name)), &to.join(name))?;
    }
    Ok(())
}

/// The copy keeps the index's time, by which git knows the entries that it must not trust.
fn copy_index(from: &Path, to: &Path) -> Result<()> {
    for name in store::names(from)? {
        if name == "index" || name.starts_with("sharedindex.") {
            let mut original = File::open(from.join(&name))?;
            let mut copy = File::create(to.join(&name))?;
            std::io::copy(&mut original, &mut copy)?;
            copy.set_modified(original.metadata()?.modified()?)?;
        }
    }
    Ok(())
}
