//! Copying the ignored files that `.worktreeinclude` names from the root checkout to a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;

use crate::call::{nul_fields, path_of};
use crate::files;
use crate::repo::Repo;
use crate::tree::Tree;

impl Tree<'_> {
    /// The file of patterns, if there is one. It is read from the root checkout, like the settings.
    pub(super) fn include_file(&self) -> Option<PathBuf> {
        files::if_exists(self.repo.root().join(".worktreeinclude"))
    }

    pub(super) fn copy_included_files(&mut self) -> Result<()> {
        let Some(patterns) = self.include_file() else { return Ok(()) };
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
            files::copy(&self.repo.root().join(&path), &partial)?;
            store::rename(&partial, &top.join(path))?;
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
    /// The root checkout's files that match the file of `patterns` and that git ignores.
    fn included_files(&self, patterns: &Path) -> Result<Vec<PathBuf>> {
        // git would not read a file that an editor saved as UTF-16.
        let decoded = tempfile::NamedTempFile::new()?;
        fs::write(&decoded, store::read_text(patterns)?)?;
        let mut matching = self
            .git()
            .subcommand("ls-files -z --others --ignored --exclude-from")
            .arg(decoded.path())
            .path_list()?;
        matching.retain(|path| {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let is_in_a_worktree = self.root().join(path).starts_with(&self.substation.worktrees);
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
