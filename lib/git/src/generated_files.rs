//! Telling somebody's work from the files that grid's own steps left in a worktree.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_station::Script;
use grid_sys::store;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::status::{Entry, Kind, Status};
use crate::tree::Tree;

/// A command whose litter has not been noted yet. It is stored, since the tool may be killed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    log: PathBuf,
    /// What differed before it began.
    before: BTreeSet<String>,
}

/// A status, by where each entry came from. What provisioning left is in neither list.
#[derive(Default)]
pub(crate) struct Sorted<'a> {
    /// Landing commits it, and it blocks a reap.
    pub(crate) work: Vec<&'a Entry>,
    /// Ignored files and litter. They block nothing, but may be the only copy.
    pub(crate) loose: Vec<&'a Entry>,
}

impl Tree<'_> {
    pub(crate) fn classify<'s>(&self, status: &'s Status) -> Result<Sorted<'s>> {
        let mut sorted = Sorted::default();
        for entry in &status.entries {
            let noted = |noted: &BTreeMap<String, String>| {
                noted.get(&entry.name()).filter(|_| !entry.is_staged()).cloned()
            };
            let (provided, litter) =
                (noted(&self.marker.provided), noted(&self.marker.generated_files));
            if provided.is_some() && provided == self.fingerprint(entry)?
                || self.is_as_checked_out(entry)?
            {
                continue;
            }
            let is_loose = entry.kind == Kind::Ignored
                || litter == Some(self.stamp(entry))
                || self.is_pending_litter(entry);
            if is_loose { sorted.loose.push(entry) } else { sorted.work.push(entry) }
        }
        Ok(sorted)
    }

    /// A file that was committed against its attributes, as with CRLF, differs from the start.
    fn is_as_checked_out(&self, entry: &Entry) -> Result<bool> {
        let about =
            self.place.path.join(&entry.path).symlink_metadata().ok().filter(fs::Metadata::is_file);
        let is_old = about
            .zip(self.marker.origin.as_ref())
            .is_some_and(|(about, origin)| files::changed_at(&about) <= origin.written_at);
        if !is_old || entry.kind != (Kind::Changed { staged: false, deleted: false }) {
            return Ok(false);
        }
        let raw = self.git().subcommand("hash-object --no-filters --").arg(&entry.path).text()?;
        Ok(self
            .git()
            .subcommand("rev-parse -q --verify")
            .arg(format!(":0:{}", entry.name()))
            .optional_text()?
            == Some(raw))
    }

    /// Litter that somebody writes again is work, even with the same bytes.
    fn stamp(&self, entry: &Entry) -> String {
        let about = self.place.path.join(&entry.path).symlink_metadata();
        about.map_or("absent".into(), |about| {
            format!("{:?} {}", files::changed_at(&about), about.len())
        })
    }

    fn fingerprint(&self, entry: &Entry) -> Result<Option<String>> {
        files::fingerprint(&self.place.path.join(&entry.path))
    }

    /// The log's time is when the command's last process ended: a later change is not the command's.
    fn is_pending_litter(&self, entry: &Entry) -> bool {
        let Some(Pending { log, before }) = &self.marker.pending else { return false };
        let path = self.place.path.join(&entry.path);
        let nearest = path.ancestors().find_map(|path| path.symlink_metadata().ok());
        let is_earlier = nearest
            .zip(fs::metadata(log).ok())
            .is_some_and(|(file, log)| files::changed_at(&file) <= (log.mtime(), log.mtime_nsec()));
        is_earlier
            && !entry.is_staged()
            && entry.kind != Kind::Nested
            && !before.contains(&entry.name())
    }

    /// The fingerprints of the entries that `is_new` picks.
    pub(crate) fn fingerprints(
        &self,
        status: &Status,
        is_new: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<(String, String)>> {
        let mut found = Vec::new();
        for entry in status.entries.iter().filter(|entry| is_new(entry)) {
            found.extend(self.fingerprint(entry)?.map(|print| (entry.name(), print)));
        }
        Ok(found)
    }

    /// The work that is in the worktree now, with all earlier litter noted.
    pub(crate) fn work_so_far(&mut self) -> Result<BTreeSet<String>> {
        self.record_generated_files()?;
        Ok(self.classify(&self.status()?)?.work.iter().map(|entry| entry.name()).collect())
    }

    /// Says that whatever changes until `log` does, and is not in `before`, is nobody's work.
    pub(crate) fn expect_litter(&mut self, log: &Path, before: BTreeSet<String>) -> Result<()> {
        store::remove(log)?;
        self.marker.pending = Some(Pending { log: log.into(), before });
        self.save_marker()
    }

    /// Runs a user's command, and notes what it leaves behind so that this never passes for work.
    pub(crate) fn run_script(&mut self, script: &Script) -> Result<()> {
        let before = self.work_so_far()?;
        self.expect_litter(script.log, before)?;
        let ran = script.run(self.repo.station, &self.place);
        self.record_generated_files()?;
        ran
    }

    pub(crate) fn record_generated_files(&mut self) -> Result<()> {
        if self.marker.pending.is_none() {
            return Ok(());
        }
        let status = self.status()?;
        let litter: Vec<_> = self.generated_files(&status)?.into_iter().map(Entry::name).collect();
        self.marker.pending = None;
        self.mark_as_generated(&status, &litter)
    }

    /// Notes these files, as they are now, as nobody's work.
    pub(crate) fn mark_as_generated(&mut self, status: &Status, names: &[String]) -> Result<()> {
        let names: BTreeSet<_> = names.iter().collect();
        let named = status.entries.iter().filter(|entry| names.contains(&entry.name()));
        let stamps: Vec<_> = named.map(|entry| (entry.name(), self.stamp(entry))).collect();
        self.marker.generated_files.extend(stamps);
        self.save_marker()
    }

    /// The litter that is in the worktree now.
    pub(crate) fn generated_files<'s>(&self, status: &'s Status) -> Result<Vec<&'s Entry>> {
        Ok(self
            .classify(status)?
            .loose
            .into_iter()
            .filter(|entry| entry.kind != Kind::Ignored)
            .collect())
    }

    /// Saves the litter and puts its files back as they are committed.
    pub(crate) fn clear_generated_files(&mut self) -> Result<()> {
        if self.marker.generated_files.is_empty() {
            return Ok(());
        }
        let status = self.status()?;
        let litter = self.generated_files(&status)?;
        if !litter.is_empty() {
            self.save_litter(&status, &litter)?;
            let (new, changed): (Vec<&Entry>, Vec<_>) =
                litter.iter().partition(|entry| entry.kind == Kind::Untracked);
            new.iter().try_for_each(|entry| store::remove(&self.place.path.join(&entry.path)))?;
            self.strict_git()
                .subcommand("checkout-index -f -u -z --stdin")
                .stdin_paths(changed.iter().map(|entry| &entry.path))
                .run()?;
        }
        self.marker.generated_files.clear();
        self.save_marker()
    }
}
