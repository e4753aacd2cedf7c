//! Copying the ignored files that `.worktreeinclude` names from the root checkout to a worktree.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;

use crate::call::{nul_fields, path_of};
use crate::files;
use crate::local_files::is_filled_by_tool;
use crate::repo::Repo;
use crate::tree::Tree;

/// A larger file of a package is not searched for the root checkout's path.
const MOST_SCRIPT_BYTES: u64 = 64 << 10;

impl Tree<'_> {
    pub(super) fn copy_included_files(&mut self) -> Result<()> {
        let Some(patterns) = self.repo.include_patterns()? else { return Ok(()) };
        let top = self.place.path.clone();
        let mut missing = Vec::new();
        for path in self.repo.included_files(&patterns)? {
            let name = path.to_string_lossy().into_owned();
            let exists = store::exists(&top.join(&path))?;
            // A file that an adopted branch has committed is still a copy, unless the base tracks
            // it.
            if !exists || !self.base_tracks(&name)? {
                self.marker.copies.insert(name);
            }
            if !exists && files::has_plain_parents(&top, &path) {
                missing.push(path);
            }
        }
        // A copy is in the marker before it is on the disk, and gets its name only once it is
        // whole.
        self.save_marker()?;
        let partial = top.join(".grid-copy");
        for path in missing {
            store::remove(&partial)?;
            self.copy_from_root(&path, &partial)?;
            store::sync_all([partial.clone()])?;
            store::rename(&partial, &top.join(path))?;
        }
        Ok(())
    }

    /// Makes a copy through which nothing outside the worktree can be changed or run by mistake.
    fn copy_from_root(&self, path: &Path, copy: &Path) -> Result<()> {
        let root = self.repo.root();
        let original = root.join(path);
        let real = grid_station::resolved(&original);
        let metadata = store::found(fs::metadata(&original), &original)?;
        if original.is_symlink() {
            if let Ok(inside) = real.strip_prefix(root)
                && (real.is_dir()
                    || self.marker.copies.contains(&*inside.to_string_lossy())
                    || self.place.path.join(inside).exists())
            {
                return Ok(symlink(self.place.path.join(inside), copy)?);
            }
            // A folder may be of any size, and a program often finds its own files by its real path.
            if !metadata.as_ref().is_some_and(|it| it.is_file() && it.mode() & 0o111 == 0) {
                return Ok(symlink(real, copy)?);
            }
        }
        files::copy(&real, copy)?;
        // The scripts and search paths of installed packages have the checkout's path in them.
        if metadata.is_some_and(|it| it.len() <= MOST_SCRIPT_BYTES)
            && original.ancestors().take_while(|folder| *folder != root).any(is_filled_by_tool)
            && let Ok(text) = fs::read_to_string(copy)
        {
            let moved = with_path_replaced(&text, root, &self.place.path);
            if moved != text {
                let permissions = fs::metadata(copy)?.permissions();
                store::write_private(copy, moved.as_bytes())?;
                fs::set_permissions(copy, permissions)?;
            }
        }
        Ok(())
    }

    fn base_tracks(&self, name: &str) -> Result<bool> {
        self.repo
            .git()
            .subcommand("rev-parse -q --verify")
            .arg(format!("{}:{name}", self.marker.base_sha))
            .says_yes()
    }
}

impl Repo<'_> {
    /// The text of `.worktreeinclude`, if there is one. It is a person's own, like the settings.
    pub(crate) fn include_patterns(&self) -> Result<Option<String>> {
        self.station.read_own_file(self.repository(), ".worktreeinclude".as_ref())
    }

    /// The root checkout's files that match `patterns` and that git ignores.
    pub(crate) fn included_files(&self, patterns: &str) -> Result<Vec<PathBuf>> {
        let pattern_file = tempfile::NamedTempFile::new()?;
        fs::write(&pattern_file, patterns)?;
        let mut matching = self
            .git()
            .subcommand("ls-files -z --others --ignored --exclude-from")
            .arg(pattern_file.path())
            .path_list()?;
        let folders = self.substation.in_each_folder();
        matching.retain(|path| {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let path = self.root().join(path);
            let is_in_a_worktree = folders.iter().any(|it| path.starts_with(&it.worktrees));
            !is_folder && !is_in_a_worktree
        });
        // The `./` keeps a name that starts with a colon from being read as pathspec magic.
        let check = self
            .git()
            .subcommand("check-ignore -z --stdin")
            .stdin_paths(matching.iter().map(|path| Path::new(".").join(path)));
        let Some(ignored) = check.optional_output()? else { return Ok(Vec::new()) };
        let paths = nul_fields(&ignored.stdout);
        Ok(paths.map(|path| path_of(path.strip_prefix(b"./").unwrap_or(path))).collect())
    }
}

/// Replaces a folder's path wherever that is not merely the start of a longer name.
fn with_path_replaced(text: &str, from: &Path, to: &Path) -> String {
    let from = from.to_string_lossy();
    let mut parts = text.split(&*from);
    let mut replaced = parts.next().unwrap_or("").to_owned();
    for after in parts {
        let name_goes_on = after.starts_with(|c: char| c.is_alphanumeric() || "._-".contains(c));
        replaced += &if name_goes_on { from.clone() } else { to.to_string_lossy() };
        replaced += after;
    }
    replaced
}
