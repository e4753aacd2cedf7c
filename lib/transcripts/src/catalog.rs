//! The transcripts under some homes, each glanced at once for as long as it does not change.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use crate::glance::{self, Glance};
use crate::lines::Stamp;
use crate::{Harness, Homes};

/// No agent keeps a transcript under more folders than this. It also ends a loop of links.
const DEEPEST: usize = 6;
/// Fewer files than this are not worth a thread.
const SHARE: usize = 64;

enum Entry {
    /// With no glance, it holds no conversation yet.
    Read(Stamp, Option<Box<Glance>>),
    Unreadable,
}

pub struct Catalog {
    roots: Vec<(Harness, PathBuf)>,
    is_deep: bool,
    files: HashMap<PathBuf, Entry>,
    /// Folders that could not be listed.
    closed: usize,
}

fn is_transcript(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".jsonl")
}

/// Adds the transcripts under `dir` to `found`, and counts the folders that cannot be listed.
fn walk(dir: &Path, depth: usize, enter: &mut dyn FnMut(&Path), found: &mut Vec<PathBuf>) -> usize {
    enter(dir);
    let entries = match dir.read_dir() {
        Ok(entries) => entries,
        Err(error) => return usize::from(error.kind() != ErrorKind::NotFound),
    };
    let mut closed = 0;
    for entry in entries.flatten() {
        let path = entry.path();
        // A link is followed where people make them: in place of a project's folder.
        let is_folder = |kind: std::fs::FileType| {
            kind.is_dir() || kind.is_symlink() && depth == DEEPEST && !leads_up(&path, dir)
        };
        if is_transcript(&path) {
            found.push(path);
        } else if depth > 0 && entry.file_type().is_ok_and(is_folder) {
            closed += walk(&path, depth - 1, enter, found);
        }
    }
    closed
}

/// Whether a link leads to no folder, or to one that is walked anyway.
fn leads_up(link: &Path, dir: &Path) -> bool {
    let (target, dir) = (grid_station::resolved(link), grid_station::resolved(dir));
    !target.is_dir() || target.starts_with(&dir) || dir.starts_with(&target)
}

impl Catalog {
    /// An empty one. No harness stands for all.
    pub(crate) fn new(homes: &Homes, harnesses: Option<&[Harness]>, is_deep: bool) -> Self {
        let wanted =
            Harness::ALL.into_iter().filter(|one| harnesses.is_none_or(|all| all.contains(one)));
        let roots = wanted.filter_map(|one| Some((one, homes.root(one)?.into()))).collect();
        Self { roots, is_deep, files: HashMap::new(), closed: 0 }
    }

    /// Whether the two would hold the same, once both have been scanned.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.roots, self.is_deep) == (&other.roots, other.is_deep)
    }

    /// Whether what happens in this folder can concern it.
    pub fn covers(&self, dir: &Path) -> bool {
        let is_missing_below = |root: &Path| root.starts_with(dir) && !root.is_dir();
        self.roots.iter().any(|(_, root)| dir.starts_with(root) || is_missing_below(root))
    }

    pub(crate) fn glances(&self) -> impl Iterator<Item = &Glance> {
        self.files.values().filter_map(|entry| match entry {
            Entry::Read(_, glance) => glance.as_deref(),
            Entry::Unreadable => None,
        })
    }

    /// How many files and folders could not be read.
    pub fn unreadable(&self) -> usize {
        self.closed + self.files.values().filter(|entry| matches!(entry, Entry::Unreadable)).count()
    }

    /// Lists every folder, and glances at what has changed. `enter` hears of a folder before it is
    /// listed, so that one who watches it from then on misses nothing.
    pub fn scan(&mut self, mut enter: impl FnMut(&Path)) {
        let (mut before, mut changed) = (std::mem::take(&mut self.files), Vec::new());
        self.closed = 0;
        for (harness, root) in &self.roots {
            let mut found = Vec::new();
            self.closed += walk(root, DEEPEST, &mut enter, &mut found);
            self.files.reserve(found.len());
            for path in found {
                let stamp = || path.metadata().ok().map(|about| Stamp::of(&about));
                match before.remove(&path) {
                    Some(entry @ Entry::Read(known, _)) if stamp() == Some(known) => {
                        self.files.insert(path, entry);
                    }
                    _ => changed.push((*harness, path)),
                }
            }
        }
        let (threads, is_deep) =
            (thread::available_parallelism().map_or(1, usize::from), self.is_deep);
        let read_all = move |share: &[(Harness, PathBuf)]| -> Vec<_> {
            share.iter().map(|(harness, path)| read(*harness, path, is_deep)).collect()
        };
        let entries: Vec<_> = thread::scope(|scope| {
            let mut shares = changed.chunks(changed.len().div_ceil(threads.min(8)).max(SHARE));
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(move || read_all(share))).collect();
            let joined = others.into_iter().flat_map(|other| other.join().unwrap_or_default());
            read_all(own).into_iter().chain(joined).collect()
        });
        let read = changed.into_iter().zip(entries);
        self.files.extend(read.filter_map(|((_, path), entry)| Some((path, entry?))));
    }

    /// Takes in that something has happened at these paths, and says whether that concerns it.
    pub fn notice(&mut self, paths: &[PathBuf], enter: impl FnMut(&Path)) -> bool {
        let (mut is_concerned, mut needs_scan) = (false, false);
        for path in paths {
            for (harness, root) in &self.roots {
                if !path.starts_with(root) {
                    needs_scan |= root.starts_with(path);
                } else if is_transcript(path) {
                    is_concerned = true;
                    match read(*harness, path, self.is_deep) {
                        Some(entry) => self.files.insert(path.clone(), entry),
                        None => self.files.remove(path),
                    };
                } else {
                    // A folder has come, or may have gone.
                    needs_scan |= !path.is_file();
                }
            }
        }
        if needs_scan {
            self.scan(enter);
        }
        is_concerned || needs_scan
    }
}

fn read(harness: Harness, path: &Path, is_deep: bool) -> Option<Entry> {
    // A locator is JSON, which cannot hold any other path.
    match path.to_str().map(|_| glance::at(harness, path, is_deep)) {
        Some(Ok((stamp, glance))) => Some(Entry::Read(stamp, glance.map(Box::new))),
        _ if path.symlink_metadata().is_err() => None,
        _ => Some(Entry::Unreadable),
    }
}

/// The subagents' files that may descend from this transcript, each after its parent's id.
pub(crate) fn kin(harness: Harness, path: &Path, id: &str) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    match harness {
        Harness::ClaudeCode => {
            walk(&path.with_extension("").join("subagents"), 2, &mut |_| (), &mut found);
            found.retain(|file| crate::format::is_subagent(file));
            found.sort();
            found.into_iter().map(|file| (id.into(), file)).collect()
        }
        Harness::Codex => {
            let is_dated = |dir: &Path| {
                dir.file_name()
                    .is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
            };
            let folders = path.ancestors().skip(1).take_while(|dir| is_dated(dir)).take(3).count();
            let Some(root) = path.ancestors().nth(folders + 1) else { return Vec::new() };
            walk(root, folders, &mut |_| (), &mut found);
            // Folders are named by the day, and no child is older than its parent.
            found.retain(|file| file != path && file.parent() >= path.parent());
            found.sort();
            let with_parent = |file: PathBuf| Some((glance::parent(harness, &file)?, file));
            found.into_iter().filter_map(with_parent).collect()
        }
        Harness::Pi => Vec::new(),
    }
}
