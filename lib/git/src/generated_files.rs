//! Telling somebody's work from the files that grid's own steps wrote in a worktree.
//!
//! A changed file is one of three things:
//!
//! - A set-up file is as provisioning left it. It can be made again, so it is never saved.
//! - A generated file is as verify, tear-down or a commit hook left it. It is not committed, but it
//!   is saved before it is deleted.
//! - Anything else that git does not ignore is work.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use grid_station::Script;
use grid_sys::store;

use crate::files::{self, FileTime};
use crate::marker::PendingCommand;
use crate::status::{Entry, EntryKind, Status, names_of};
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
}

impl<'a> Classified<'a> {
    pub(crate) fn all(&self) -> Vec<&'a Entry> {
        self.work.iter().chain(&self.generated).chain(&self.ignored).copied().collect()
    }
}

impl Tree<'_> {
    pub(crate) fn classify<'s>(&self, status: &'s Status) -> Result<Classified<'s>> {
        let mut classified = Classified::default();
        for entry in &status.entries {
            if self.is_setup_file(entry)? || self.is_as_checked_out(entry)? {
                continue;
            }
            if entry.kind == EntryKind::Ignored {
                classified.ignored.push(entry);
            } else if self.is_recorded_as_generated(entry) || self.is_from_pending_command(entry) {
                classified.generated.push(entry);
            } else {
                classified.work.push(entry);
            }
        }
        Ok(classified)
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
        let on_disk =
            self.git().subcommand("hash-object --no-filters --").arg(&entry.path).text()?;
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

    /// Whether the file changed while the marker's pending command ran.
    fn is_from_pending_command(&self, entry: &Entry) -> bool {
        let Some(command) = &self.marker.pending_command else { return false };
        if entry.is_staged()
            || entry.kind == EntryKind::Nested
            || command.before.contains(&entry.name())
        {
            return false;
        }
        // A deleted file has no time of its own, but its deletion changed the folder above it.
        let path = self.path_of(entry);
        let Some(nearest) = path.ancestors().find_map(|path| path.symlink_metadata().ok()) else {
            return false;
        };
        let Ok(log) = fs::metadata(&command.log) else { return false };
        FileTime::changed(&nearest) <= FileTime::modified(&log)
    }

    /// The names of the files that are work now. Records the pending command's files first.
    pub(crate) fn current_work(&mut self) -> Result<BTreeSet<String>> {
        self.record_generated_files()?;
        let status = self.status()?;
        Ok(names_of(&self.classify(&status)?.work))
    }

    /// Stores that a command is about to run. A file that is not in `before`, and changes no later
    /// than `log` does, will count as generated.
    pub(crate) fn begin_command(&mut self, log: &Path, before: BTreeSet<String>) -> Result<()> {
        store::remove(log)?;
        self.marker.pending_command = Some(PendingCommand { log: log.into(), before });
        self.save_marker()
    }

    /// Runs a user's command, and records the files that it writes so that they never pass for
    /// work.
    pub(crate) fn run_script(&mut self, script: &Script) -> Result<()> {
        let before = self.current_work()?;
        self.begin_command(script.log, before)?;
        let outcome = script.run(self.repo.station, &self.place);
        self.record_generated_files()?;
        outcome
    }

    /// Records the files that the pending command wrote, if there is such a command.
    pub(crate) fn record_generated_files(&mut self) -> Result<()> {
        if self.marker.pending_command.is_none() {
            return Ok(());
        }
        let status = self.status()?;
        let generated: Vec<String> = names_of(&self.classify(&status)?.generated);
        self.marker.pending_command = None;
        self.mark_as_generated(&status, &generated)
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
            let mut tracked = Vec::new();
            for entry in generated {
                if entry.kind == EntryKind::Untracked {
                    store::remove(&self.path_of(entry))?;
                } else {
                    tracked.push(&entry.path);
                }
            }
            self.strict_git()
                .subcommand("checkout-index -f -u -z --stdin")
                .stdin_paths(tracked)
                .run()?;
        }
        self.marker.generated_files.clear();
        self.save_marker()
    }
}
