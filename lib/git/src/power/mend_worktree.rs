//! Mending the files of a worktree that were not yet on the disk when the power went.
//!
//! A torn file differs from its commit, so a landing would take it for work, and push it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_station::{Place, Station};
use grid_sys::{Lock, MountId, store};
use jiff::Timestamp;

use super::mend_repository::is_blank;
use crate::files::{self, FileTime};
use crate::index::ScratchIndex;
use crate::marker::CheckoutRecord;
use crate::repo::{Repo, branch_ref};
use crate::status::{Entry, EntryKind, names_of};
use crate::tree::Tree;

/// A filesystem writes a file in blocks of this size, or of a multiple of it.
const BLOCK_BYTES: usize = 4096;

impl Tree<'_> {
    /// Whether a power cut may have torn something here. This runs no git.
    pub(crate) fn needs_mending(&self) -> Result<bool> {
        Ok(self.has_blank_ref()
            || is_blank(&self.git_dir.join("index"))
            || self.unchecked_checkout()?.is_some())
    }

    /// Mends the branch, the index and the files of the checkout. The caller holds the step lock.
    pub(crate) fn mend(&mut self) -> Result<()> {
        if !self.needs_mending()? {
            return Ok(());
        }
        if self.has_blank_ref() {
            self.repo.mend(&self.repo.lock()?)?;
        }
        self.repo.mend_index(&self.place.path, &self.git_dir)?;
        let Some(checkout) = self.unchecked_checkout()? else { return Ok(()) };
        let was_torn = self.mend_checkout(&checkout)?;
        let mount = MountId::of(&self.place.path)?;
        let was_rebooted = checkout.mount.as_ref().is_some_and(|it| !it.is_of_same_boot_as(&mount));
        if (was_torn || was_rebooted) && self.repo.station.settings.worktree.setup.is_some() {
            self.marker.repeats_setup = true;
        }
        self.marker.checkout = Some(CheckoutRecord { mount: Some(mount), ..checkout });
        self.save_marker()
    }

    fn has_blank_ref(&self) -> bool {
        self.repo.has_blank_ref(&branch_ref(&self.place.branch))
            || is_blank(&self.git_dir.join("HEAD"))
    }

    /// The checkout, if its filesystem has been mounted anew since its files were written or checked.
    fn unchecked_checkout(&self) -> Result<Option<CheckoutRecord>> {
        match &self.marker.checkout {
            Some(checkout) if !checkout.is_of_mount_at(&self.place.path)? => {
                Ok(Some(checkout.clone()))
            }
            _ => Ok(None),
        }
    }

    /// Writes again each file that has lost content although nobody has changed it since the
    /// checkout. Says whether there was one.
    fn mend_checkout(&self, checkout: &CheckoutRecord) -> Result<bool> {
        if self.repo.commit_of(&checkout.commit)?.is_none() {
            return Ok(false);
        }
        // grid's own folder has no index, so this one knows no file's time, and git reads them all.
        let scratch = ScratchIndex::copy_of(self.strict_git(), &self.repo.state_dir())?;
        scratch.git().subcommand("read-tree").arg(&checkout.commit).run()?;
        let differing = scratch.git().subcommand("ls-files -z --modified").path_list()?;
        let suspects = self.unchanged_among(differing, checkout.written_at)?;
        if suspects.is_empty() {
            return Ok(false);
        }

        // Each file is on the disk before it gets its name, since the power may go again.
        let drafts = self.place.parent().join(format!(".mending-{}", self.place.bead));
        files::delete(&drafts)?;
        scratch
            .git()
            .subcommand("checkout-index -z --stdin --ignore-skip-worktree-bits")
            .arg(format!("--prefix={}/", drafts.display()))
            .stdin_paths(&suspects)
            .run()?;
        let mut torn = Vec::new();
        for path in suspects {
            if is_remnant_of(&self.place.path.join(&path), &drafts.join(&path))? {
                torn.push(path);
            }
        }
        store::sync_all(torn.iter().map(|path| drafts.join(path)))?;
        let mut folders = HashSet::new();
        for path in &torn {
            store::rename(&drafts.join(path), &self.place.path.join(path))?;
            folders.extend(path.ancestors().skip(1));
        }
        store::sync_all(folders.iter().map(|folder| self.place.path.join(folder)))?;
        files::delete(&drafts)?;
        Ok(!torn.is_empty())
    }

    /// Those of the paths at which nobody has written or deleted anything since then.
    fn unchanged_among(&self, mut paths: Vec<PathBuf>, since: FileTime) -> Result<Vec<PathBuf>> {
        // The worktree's own index knows which files a sparse checkout leaves out.
        let missing = self.strict_git().subcommand("ls-files -z --deleted").path_list()?;
        let missing: HashSet<PathBuf> = missing.into_iter().collect();
        let top = &self.place.path;
        paths.retain(|path| {
            let is_file = top.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
            (is_file || missing.contains(path))
                && files::last_change(&top.join(path)) <= Some(since)
                && files::has_plain_parents(top, path)
        });
        Ok(paths)
    }

    /// Has set-up run again if a cut may have torn what it installed. That is not done once there
    /// is work here, which set-up might overwrite. The caller saves the marker.
    pub(crate) fn reopen_setup(&mut self) -> Result<()> {
        let status = self.status()?;
        let first_commit = self.marker.checkout.as_ref().map(|checkout| &checkout.commit);
        if status.head.as_ref() == first_commit && self.classify(&status)?.unsaved().is_empty() {
            self.marker.ready = false;
        }
        self.marker.repeats_setup = false;
        Ok(())
    }
}

/// Whether `file` is what a cut can leave of `whole`: nothing, or less than all of its bytes with
/// only zeros in the place of the others. So it holds nothing that anybody wrote.
fn is_remnant_of(file: &Path, whole: &Path) -> Result<bool> {
    let Some(file) = store::found(File::open(file), file)? else { return Ok(true) };
    let mut expected = BufReader::new(File::open(whole)?).bytes();
    let mut has_lost_bytes = false;
    for byte in BufReader::new(file).bytes() {
        let byte = byte?;
        match expected.next().transpose()? {
            Some(wanted) if byte == wanted => {}
            Some(_) if byte == 0 => has_lost_bytes = true,
            _ => return Ok(false),
        }
    }
    Ok(has_lost_bytes || expected.next().is_some())
}

/// Takes back the files that an agent wrote since then and that look torn, and returns their names.
///
/// Nothing says what such a file should hold, so it goes back to what is staged or committed. If it
/// has any content, that is kept as a salvage. `_step` is the place's step lock.
pub fn discard_torn_files(
    station: &Station,
    place: &Place,
    since: Timestamp,
    _step: &Lock,
) -> Result<Vec<String>> {
    let repo = Repo::open(station, &place.substation)?;
    let mut tree = repo.ready_tree(place)?;
    let status = tree.status()?;
    let mut torn: Vec<&Entry> = Vec::new();
    let mut has_content = false;
    for entry in tree.classify(&status)?.unsaved() {
        let path = tree.path_of(entry);
        let Some(metadata) = store::found(fs::symlink_metadata(&path), &path)? else { continue };
        if metadata.is_file()
            && entry.kind != EntryKind::Unmerged
            && FileTime::changed(&metadata) >= FileTime::just_before(since)
            && looks_torn(&path, metadata.len())?
        {
            torn.push(entry);
            has_content |= metadata.len() > 0;
        }
    }
    if has_content {
        tree.save_generated_files(&status, &torn)?;
    }
    if !torn.is_empty() {
        tree.put_back(&torn)?;
    }
    Ok(names_of(&torn))
}

/// Whether a file is empty, stops at the end of a block, or has only zeros in its last block.
fn looks_torn(file: &Path, length: u64) -> io::Result<bool> {
    let in_last_block = length % BLOCK_BYTES as u64;
    if in_last_block == 0 {
        return Ok(true);
    }
    let mut tail = vec![0; in_last_block as usize];
    File::open(file)?.read_exact_at(&mut tail, length - in_last_block)?;
    Ok(tail.iter().all(|byte| *byte == 0))
}
