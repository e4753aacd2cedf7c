//! Finding the files of transcripts in an agent's folders.

use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use grid_station::resolved;

use crate::homes::Harness;
use crate::{files, format, overview};

/// No agent keeps a transcript under more folders than this. The limit also ends a loop of links.
pub(crate) const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub(crate) struct Found {
    pub(crate) transcripts: Vec<PathBuf>,
    /// How many folders exist and could not be listed.
    pub(crate) unreadable_dirs: usize,
}

pub(crate) fn is_transcript(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".jsonl")
}

/// Finds the transcripts up to `depth` folders below `dir`. `on_enter` gets each folder before that
/// is listed.
pub(crate) fn find(dir: &Path, depth: usize, on_enter: &mut dyn FnMut(&Path)) -> Found {
    let mut found = Found::default();
    walk(dir, depth, on_enter, &mut found);
    found
}

fn walk(dir: &Path, depth_left: usize, on_enter: &mut dyn FnMut(&Path), found: &mut Found) {
    on_enter(dir);
    let entries = match dir.read_dir() {
        Ok(entries) => entries,
        Err(error) => {
            if error.kind() != ErrorKind::NotFound {
                found.unreadable_dirs += 1;
            }
            return;
        }
    };
    for entry in entries.flatten() {
        let path = entry.path();
        if is_transcript(&path) {
            found.transcripts.push(path);
        } else if depth_left > 0 && should_enter(&entry, dir, depth_left) {
            walk(&path, depth_left - 1, on_enter, found);
        }
    }
}

fn should_enter(entry: &DirEntry, dir: &Path, depth_left: usize) -> bool {
    let Ok(file_type) = entry.file_type() else { return false };
    if !file_type.is_symlink() {
        return file_type.is_dir();
    }
    // A link is followed only where people make them: at the top, in place of a project's folder.
    if depth_left != MAX_DEPTH {
        return false;
    }
    let target = resolved(&entry.path());
    let dir = resolved(dir);
    let overlaps_dir = target.starts_with(&dir) || dir.starts_with(&target);
    target.is_dir() && !overlaps_dir
}

/// The transcript of a subagent.
pub(crate) struct SubagentFile {
    pub(crate) parent_id: String,
    pub(crate) path: PathBuf,
}

/// Finds the subagents that may descend from the session `id`, whose transcript is at `path`.
pub(crate) fn subagent_candidates(harness: Harness, path: &Path, id: &str) -> Vec<SubagentFile> {
    match harness {
        Harness::ClaudeCode => claude_subagents(path, id),
        Harness::Codex => codex_subagents(path),
        Harness::Pi => Vec::new(),
    }
}

/// Claude Code keeps a session's subagents in a folder beside its transcript. Earlier versions kept
/// their files among those of all the project's sessions.
fn claude_subagents(path: &Path, id: &str) -> Vec<SubagentFile> {
    let mut files = find(&path.with_extension("").join("subagents"), 2, &mut |_| ()).transcripts;
    files.retain(|file| format::is_subagent(file));
    let beside = find(path.parent().unwrap_or(path), 0, &mut |_| ()).transcripts.into_iter();
    let is_own = |file: &PathBuf| {
        format::is_subagent(file)
            && parent_of(Harness::ClaudeCode, file).is_some_and(|parent| parent == id)
    };
    files.extend(beside.filter(is_own));
    files.sort();
    files.into_iter().map(|path| SubagentFile { parent_id: id.into(), path }).collect()
}

/// Codex keeps subagents among all other sessions, in folders for the year, the month and the day.
fn codex_subagents(path: &Path) -> Vec<SubagentFile> {
    let Some((root, date_folders)) = files::above_dates(path) else { return Vec::new() };
    let mut files = find(root, date_folders, &mut |_| ()).transcripts;
    // No subagent is older than its parent, so earlier days are skipped.
    files.retain(|file| file != path && file.parent() >= path.parent());
    files.sort();
    let with_parent =
        |path: PathBuf| Some(SubagentFile { parent_id: parent_of(Harness::Codex, &path)?, path });
    files.into_iter().filter_map(with_parent).collect()
}

fn parent_of(harness: Harness, path: &Path) -> Option<String> {
    format::non_empty(&overview::read_header(harness, path)?.parent)
}
