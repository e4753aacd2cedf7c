//! Finding the ignored files that somebody wrote, among caches and what commands have made.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{self, Descend, FileTime};
use crate::local_files::is_cache;
use crate::status::Status;
use crate::tree::Tree;

impl Tree<'_> {
    /// The files in ignored folders that are not known to be a cache's, as paths from the top. A
    /// repository with such a file is listed as a whole. Folders that `is_skipped` are not entered.
    pub(crate) fn written_in_ignored_folders(
        &self,
        status: &Status,
        is_skipped: impl Fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let top = &self.place.path;
        let mut written = Vec::new();
        let mut repositories = Vec::new();
        for folder in &status.ignored_folders {
            let folder: PathBuf = top.join(folder).components().collect();
            files::walk(&folder, |path, metadata| {
                let relative = path.strip_prefix(top)?;
                if relative.ends_with(".git") {
                    repositories.extend(relative.parent().map(PathBuf::from));
                }
                if metadata.is_dir() {
                    let is_left = is_skipped(relative) || is_cache(path);
                    return Ok(if is_left { Descend::Skip } else { Descend::Enter });
                }
                let has_data = metadata.is_file() || metadata.is_symlink();
                if has_data && !self.was_made_by_a_command(metadata) {
                    written.push(relative.to_owned());
                }
                Ok(Descend::Skip)
            })?;
        }
        repositories.retain(|repository| written.iter().any(|file| file.starts_with(repository)));
        written.extend(repositories);
        written.sort();
        written.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(written)
    }

    /// Whether set-up, verify or a hook made the file, and nobody else has changed it since.
    pub(crate) fn was_made_by_a_command(&self, file: &Metadata) -> bool {
        let was_command_running = |at: FileTime| {
            self.marker.command_times.iter().any(|span| span.after < at && at <= span.until)
        };
        was_command_running(FileTime::changed(file))
            && FileTime::born(file).is_none_or(was_command_running)
    }
}
