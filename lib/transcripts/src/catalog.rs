//! A cache of the overviews of all transcripts in some folders. A file is read again only if it changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::thread;

use crate::codex_titles::CodexTitles;
use crate::homes::{Harness, Homes};
use crate::lines::FileStamp;
use crate::overview::{self, Depth, Overview};
use crate::walk;

/// Fewer files than this are not worth a thread.
const MIN_FILES_PER_THREAD: usize = 64;
const MAX_THREADS: usize = 8;

enum Entry {
    /// Without an overview, the file holds no conversation yet.
    Read {
        stamp: FileStamp,
        overview: Option<Box<Overview>>,
    },
    Unreadable,
}

impl Entry {
    /// Returns `None` if the file has gone.
    fn read(harness: Harness, path: &Path, depth: Depth) -> Option<Self> {
        // A path that is not UTF-8 counts as unreadable, since a locator has to be JSON.
        if path.to_str().is_some()
            && let Ok((stamp, overview)) = overview::read(harness, path, depth)
        {
            return Some(Self::Read { stamp, overview: overview.map(Box::new) });
        }
        path.symlink_metadata().is_ok().then_some(Self::Unreadable)
    }

    fn overview(&self) -> Option<&Overview> {
        match self {
            Self::Read { overview, .. } => overview.as_deref(),
            Self::Unreadable => None,
        }
    }

    fn is_up_to_date(&self, path: &Path) -> bool {
        match self {
            Self::Read { stamp, .. } => FileStamp::read(path).is_ok_and(|now| now == *stamp),
            Self::Unreadable => false,
        }
    }
}

pub struct Catalog {
    roots: Vec<(Harness, PathBuf)>,
    depth: Depth,
    files: HashMap<PathBuf, Entry>,
    unreadable_dirs: usize,
    pub(crate) codex: CodexTitles,
}

impl Catalog {
    /// An empty catalog for these agents or, with `None`, for all.
    pub(crate) fn new(homes: &Homes, harnesses: Option<&[Harness]>, depth: Depth) -> Self {
        let roots = Harness::ALL
            .into_iter()
            .filter(|harness| harnesses.is_none_or(|wanted| wanted.contains(harness)))
            .filter_map(|harness| Some((harness, homes.root(harness)?.into())))
            .collect();
        Self {
            roots,
            depth,
            files: HashMap::new(),
            unreadable_dirs: 0,
            codex: CodexTitles::default(),
        }
    }

    /// Whether the two catalogs would hold the same after a scan.
    pub fn has_same_scope(&self, other: &Self) -> bool {
        self.roots == other.roots && self.depth == other.depth
    }

    /// Whether a change in this folder can affect the catalog.
    pub fn covers(&self, dir: &Path) -> bool {
        let is_missing_below = |root: &Path| root.starts_with(dir) && !root.is_dir();
        self.roots.iter().any(|(_, root)| dir.starts_with(root) || is_missing_below(root))
    }

    /// One for each conversation.
    pub(crate) fn overviews(&self) -> impl Iterator<Item = &Overview> {
        self.files.values().filter_map(Entry::overview).filter(|it| !self.codex.is_superseded(it))
    }

    fn update_titles(&mut self) {
        if let Some((_, root)) = self.roots.iter().find(|(harness, _)| *harness == Harness::Codex) {
            let all = self.files.values().filter_map(Entry::overview);
            self.codex.update(
                root,
                &Vec::from_iter(all.filter(|it| it.locator.harness == Harness::Codex)),
            );
        }
    }

    /// How many files and folders could not be read.
    pub fn unreadable(&self) -> usize {
        let files = self.files.values().filter(|entry| matches!(entry, Entry::Unreadable));
        files.count() + self.unreadable_dirs
    }

    /// Lists every folder, and reads the files that have changed.
    ///
    /// `on_enter` gets each folder before that is listed, so a watch that it adds misses nothing.
    pub fn scan(&mut self, mut on_enter: impl FnMut(&Path)) {
        let mut old_files = std::mem::take(&mut self.files);
        let mut changed = Vec::new();
        self.unreadable_dirs = 0;
        for (harness, root) in &self.roots {
            let found = walk::find(root, walk::MAX_DEPTH, &mut on_enter);
            self.unreadable_dirs += found.unreadable_dirs;
            self.files.reserve(found.transcripts.len());
            for path in found.transcripts {
                if let Some(entry) = old_files.remove(&path)
                    && entry.is_up_to_date(&path)
                {
                    self.files.insert(path, entry);
                } else {
                    changed.push((*harness, path));
                }
            }
        }
        let entries = read_in_parallel(&changed, self.depth);
        for ((_, path), entry) in changed.into_iter().zip(entries) {
            if let Some(entry) = entry {
                self.files.insert(path, entry);
            }
        }
        self.update_titles();
    }

    /// Updates the catalog after changes at these paths. Returns whether any of them concerned it.
    pub fn update(&mut self, paths: &[PathBuf], on_enter: impl FnMut(&Path)) -> bool {
        let mut has_read = false;
        let mut needs_scan = false;
        for path in paths {
            for (harness, root) in &self.roots {
                if !path.starts_with(root) {
                    // A folder above the root may have come or gone.
                    needs_scan |= root.starts_with(path);
                } else if walk::is_transcript(path) {
                    has_read = true;
                    match Entry::read(*harness, path, self.depth) {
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
            self.scan(on_enter);
        } else if has_read {
            self.update_titles();
        }
        has_read || needs_scan
    }
}

/// Returns the entry of each file, in the same order.
fn read_in_parallel(files: &[(Harness, PathBuf)], depth: Depth) -> Vec<Option<Entry>> {
    let read_chunk = move |chunk: &[(Harness, PathBuf)]| -> Vec<_> {
        chunk.iter().map(|(harness, path)| Entry::read(*harness, path, depth)).collect()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut chunks = files.chunks(files.len().div_ceil(threads).max(MIN_FILES_PER_THREAD));
    let first_chunk = chunks.next().unwrap_or_default();
    thread::scope(|scope| {
        let workers: Vec<_> = chunks.map(|chunk| scope.spawn(move || read_chunk(chunk))).collect();
        let mut entries = read_chunk(first_chunk);
        for worker in workers {
            entries.extend(worker.join().unwrap_or_default());
        }
        entries
    })
}
