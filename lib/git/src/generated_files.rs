//! Telling somebody's work from the files that grid's own steps wrote in a worktree.
//!
//! A changed file is one of four things:
//!
//! - A set-up file is as provisioning left it. It can be made again, so it is never saved.
//! - A generated file is as verify, tear-down or a hook left it. It is not committed, but it is saved
//!   before it is deleted.
//! - A local file is one that git ignores, or should: an env file, or one in a dependency folder.
//! - Anything else is work.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_sys::store;

use crate::commands::Commits;
use crate::files::{self, FileTime};
use crate::local_files::is_env_file;
use crate::objects::path_in;
use crate::status::{Entry, EntryKind, Status};
use crate::tree::Tree;

/// The entries of a status, by where each came from. Set-up files are in no list.
#[derive(Default)]
pub(crate) struct Classified<'a> {
    /// Landing commits these, and they block a reap.
    pub(crate) work: Vec<&'a Entry>,
    /// Generated files block nothing, but somebody may have edited one while its command ran.
    pub(crate) generated: Vec<&'a Entry>,
    /// Ignored files block nothing, but each may be the only copy.
    pub(crate) ignored: Vec<&'a Entry>,
    /// The same holds for env files that nobody has thought to ignore.
    pub(crate) env_files: Vec<&'a Entry>,
    /// The dependency folders that nobody has thought to ignore. Their files are in no list.
    pub(crate) dependency_folders: BTreeSet<PathBuf>,
}

impl<'a> Classified<'a> {
    /// The entries that git does not ignore, and that no command of the user's wrote.
    pub(crate) fn unsaved(&self) -> Vec<&'a Entry> {
        [&self.work[..], &self.env_files].concat()
    }

    pub(crate) fn all(&self) -> Vec<&'a Entry> {
        [&self.work[..], &self.env_files, &self.generated, &self.ignored].concat()
    }
}

impl Tree<'_> {
    pub(crate) fn classify<'s>(&self, status: &'s Status) -> Result<Classified<'s>> {
        let mut classified = Classified {
            dependency_folders: self.dependency_folders(status)?,
            ..Default::default()
        };
        let command_ended_at = self.marker.pending_command.as_ref().and_then(|it| it.ended_at());
        for entry in &status.entries {
            let is_untracked = entry.kind == EntryKind::Untracked;
            let folders = &classified.dependency_folders;
            if (is_untracked && entry.path.ancestors().any(|folder| folders.contains(folder)))
                || self.is_setup_file(entry)?
                || self.is_as_checked_out(entry)?
            {
                continue;
            }
            if entry.kind == EntryKind::Ignored {
                classified.ignored.push(entry);
            } else if self.is_recorded_as_generated(entry)
                || self.is_from_pending_command(entry, command_ended_at)
            {
                classified.generated.push(entry);
            } else if is_untracked && is_env_file(&entry.path) {
                classified.env_files.push(entry);
            } else {
                classified.work.push(entry);
            }
        }
        let moved = self.moved_among(&classified, status)?;
        for local in [&mut classified.ignored, &mut classified.env_files] {
            classified.work.extend(local.extract_if(.., |entry| moved.contains(&entry.path)));
        }
        Ok(classified)
    }

    /// The local files that have the name and the content of a tracked file which is gone. They were
    /// moved with their folder, and leaving them out would delete them from the project.
    fn moved_among(&self, classified: &Classified, status: &Status) -> Result<BTreeSet<PathBuf>> {
        let mut moved = BTreeSet::new();
        let Some(head) = &status.head else { return Ok(moved) };
        let mut gone: HashMap<_, Vec<&Path>> = HashMap::new();
        for entry in &classified.work {
            if matches!(entry.kind, EntryKind::Changed { deleted: true, .. })
                && self.path_of(entry).symlink_metadata().is_err()
            {
                gone.entry(entry.path.file_name()).or_default().push(&entry.path);
            }
        }
        for entry in classified.ignored.iter().chain(&classified.env_files) {
            if let Some(namesakes) = gone.get(&entry.path.file_name())
                && self.path_of(entry).symlink_metadata().is_ok_and(|it| it.is_file())
            {
                let blobs = self.repo.object_ids(namesakes.iter().map(|it| path_in(head, it)))?;
                let blob = self.blob_on_disk(entry)?;
                if blobs.values().any(|tracked| *tracked == blob) {
                    moved.insert(entry.path.clone());
                }
            }
        }
        Ok(moved)
    }

    fn blob_on_disk(&self, entry: &Entry) -> Result<String> {
        self.git().subcommand("hash-object --no-filters --").arg(&entry.path).text()
    }

    fn is_setup_file(&self, entry: &Entry) -> Result<bool> {
        if entry.is_staged() {
            return Ok(false);
        }
        let Some(recorded) = self.marker.setup_files.get(&entry.name()) else { return Ok(false) };
        Ok(files::fingerprint(&self.path_of(entry))?.as_ref() == Some(recorded))
    }

    /// Whether a file that git shows as changed is exactly as git wrote it. A file that was
    /// committed against its attributes, as with CRLF, differs from the start.
    fn is_as_checked_out(&self, entry: &Entry) -> Result<bool> {
        if entry.kind != (EntryKind::Changed { staged: false, deleted: false }) {
            return Ok(false);
        }
        let Some(checkout) = &self.marker.checkout else { return Ok(false) };
        let Ok(metadata) = self.path_of(entry).symlink_metadata() else { return Ok(false) };
        if !metadata.is_file() || FileTime::changed(&metadata) > checkout.written_at {
            return Ok(false);
        }
        let on_disk = self.blob_on_disk(entry)?;
        let in_index = self
            .git()
            .subcommand("rev-parse -q --verify")
            .arg(format!(":0:{}", entry.name()))
            .optional_text()?;
        Ok(in_index == Some(on_disk))
    }

    fn is_recorded_as_generated(&self, entry: &Entry) -> bool {
        let recorded = self.marker.generated_files.get(&entry.name());
        !entry.is_staged() && recorded.is_some_and(|stamp| *stamp == self.stamp(entry))
    }

    /// A file's time of change and size. The content is left out on purpose: a generated file that
    /// somebody writes again is work, even with the same bytes.
    fn stamp(&self, entry: &Entry) -> String {
        match self.path_of(entry).symlink_metadata() {
            Ok(metadata) => format!("{} {}", FileTime::changed(&metadata), metadata.len()),
            Err(_) => files::ABSENT.into(),
        }
    }

    /// Whether the file changed while the marker's pending command ran. A command whose end is not
    /// known may have run until now.
    fn is_from_pending_command(&self, entry: &Entry, ended_at: Option<FileTime>) -> bool {
        let Some(command) = &self.marker.pending_command else { return false };
        !entry.is_staged()
            && entry.kind != EntryKind::Nested
            && !command.before.contains(&entry.name())
            && ended_at.is_none_or(|end| files::last_change(&self.path_of(entry)) <= Some(end))
    }

    /// Records these files, as they are now, as generated.
    pub(crate) fn mark_as_generated(&mut self, status: &Status, names: &[String]) -> Result<()> {
        let names: BTreeSet<&String> = names.iter().collect();
        for entry in &status.entries {
            let name = entry.name();
            if names.contains(&name) {
                let stamp = self.stamp(entry);
                self.marker.generated_files.insert(name, stamp);
            }
        }
        self.save_marker()
    }

    /// Saves the generated files as a salvage, and puts their paths back as they are committed.
    pub(crate) fn clear_generated_files(&mut self) -> Result<()> {
        if self.marker.generated_files.is_empty() {
            return Ok(());
        }
        let status = self.status()?;
        let generated = self.classify(&status)?.generated;
        if !generated.is_empty() {
            self.save_generated_files(&status, &generated)?;
            self.put_back(&generated)?;
        }
        self.marker.generated_files.clear();
        self.save_marker()
    }

    /// Makes the entries' files what the index has for them, or deletes them if it has nothing.
    pub(crate) fn put_back(&mut self, entries: &[&Entry]) -> Result<()> {
        let mut tracked = Vec::new();
        for entry in entries {
            if entry.kind == EntryKind::Untracked {
                store::remove(&self.path_of(entry))?;
            } else {
                tracked.push(&entry.path);
            }
        }
        if tracked.is_empty() {
            return Ok(());
        }
        let checkout = self.strict_git().subcommand("checkout-index -f -u -z --stdin");
        self.rewrite_files(|| checkout.stdin_paths(tracked).run())
    }

    /// Does `write`, which has git write files here. A file that a kill or a power cut leaves half
    /// written counts as generated, and so does not pass for work.
    pub(crate) fn rewrite_files<T>(&mut self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let log = self.repo.station.log_path(&self.place.bead, "hooks");
        self.run_command(&log, Commits::Stay, |tree, _| tree.repo.durably(write))
    }
}
