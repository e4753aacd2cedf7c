//! Finding the files of a conversation that has been moved, or that spans several.
//!
//! When Codex forks or reverts a conversation, it begins a new file whose header points into an earlier
//! one. A revert keeps the conversation's id, and adds an id of the file's own to the name.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::format::HistoryBase;
use crate::homes::{Harness, Locator};
use crate::{lines, overview, walk};

/// A longer chain of files is taken for a cycle.
pub(crate) const MOST_FILES: usize = 200;
const ID_BYTES: usize = 36;

/// The start of an earlier file.
pub(crate) struct Inherited {
    pub(crate) file: File,
    pub(crate) end: u64,
}

/// The ids in the name of a file of Codex's: its conversation's, and its own.
pub(crate) fn ids_of(path: &Path) -> Option<(&str, &str)> {
    let stem = path.file_stem()?.to_str()?.strip_prefix("rollout-")?;
    let (first, own) = stem.split_once('_').unwrap_or((stem, ""));
    let conversation = first.get(first.len().checked_sub(ID_BYTES)?..)?;
    Some((conversation, if own.is_empty() { conversation } else { own }))
}

/// The folder that holds a file of Codex's, without the folders for its date, and how many those are.
pub(crate) fn above_dates(path: &Path) -> Option<(&Path, usize)> {
    let is_number = |dir: &&Path| {
        dir.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    let date_folders = path.ancestors().skip(1).take_while(is_number).take(3).count();
    Some((path.ancestors().nth(date_folders + 1)?, date_folders))
}

/// All files of the Codex that wrote this one, archived ones too.
fn all_of_codex(path: &Path) -> Vec<PathBuf> {
    let Some((root, date_folders)) = above_dates(path) else { return Vec::new() };
    let folders = ["sessions", "archived_sessions"];
    if !folders.iter().any(|name| root.ends_with(name)) {
        return walk::find(root, date_folders, &mut |_| ()).transcripts;
    }
    let files_in = |name| walk::find(&root.with_file_name(name), 3, &mut |_| ()).transcripts;
    folders.into_iter().flat_map(files_in).collect()
}

/// Where a conversation ends now, which may have changed since its locator was given out.
pub(crate) fn current(locator: &Locator) -> Locator {
    let path = locator.path();
    let found = match (locator.harness, ids_of(path)) {
        (Harness::Codex, Some((id, _))) => {
            let mut files = all_of_codex(path);
            files.retain(|file| file != path && ids_of(file).is_some_and(|(other, _)| other == id));
            let newest =
                files.into_iter().max_by(|one, other| one.file_name().cmp(&other.file_name()));
            newest.filter(|newest| newest.file_name() > path.file_name() || !path.exists())
        }
        _ if path.exists() => None,
        _ => in_another_project(path),
    };
    match found {
        Some(path) => Locator::new(locator.harness, locator.session_id.clone(), path),
        None => locator.clone(),
    }
}

/// Claude Code moves a transcript when its conversation moves to another folder.
fn in_another_project(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?;
    let root = path.parent()?.parent().filter(|root| root.ends_with("projects"))?;
    root.read_dir()
        .ok()?
        .flatten()
        .map(|project| project.path().join(name))
        .find(|file| file.is_file())
}

/// The earlier files that a transcript goes on from, oldest first, and whether those are all.
pub(crate) fn inherited_by(locator: &Locator) -> (Vec<Inherited>, bool) {
    let mut chain = Vec::new();
    if locator.harness != Harness::Codex {
        return (chain, true);
    }
    // What a subagent has from its parent is left out.
    let header = overview::read_header(Harness::Codex, locator.path());
    let mut base = header.filter(|header| header.parent.is_empty()).and_then(|header| header.base);
    let all = if base.is_some() { all_of_codex(locator.path()) } else { Vec::new() };
    while let Some(HistoryBase { file_id, end }) = &base
        && chain.len() < MOST_FILES
        && let Some(path) =
            all.iter().find(|path| ids_of(path).is_some_and(|(_, own)| own == file_id))
        && let Ok((file, stamp)) = lines::open(path)
        && *end <= stamp.size
    {
        chain.insert(0, Inherited { file, end: *end });
        base = overview::read_header(Harness::Codex, path).and_then(|header| header.base);
    }
    (chain, base.is_none())
}
