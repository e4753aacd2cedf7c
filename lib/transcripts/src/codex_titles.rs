//! What a listing can say of a Codex conversation only by looking beyond its own file.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::files::{MOST_FILES, ids_of};
use crate::lines::{self, FileStamp};
use crate::overview::{self, Overview};

#[derive(Deserialize)]
struct Name {
    id: String,
    thread_name: String,
}

#[derive(Default)]
pub(crate) struct CodexTitles {
    /// The names that people gave, by the conversation's id, and the state of the file that has them.
    names: HashMap<String, String>,
    stamp: Option<FileStamp>,
    /// The title of each file that goes on from another: that of the first file.
    inherited: HashMap<PathBuf, String>,
    /// The files whose conversation has gone on in a later one.
    superseded: HashSet<PathBuf>,
}

impl CodexTitles {
    /// Takes in the overviews of all files in `root`.
    pub(crate) fn update(&mut self, root: &Path, overviews: &[&Overview]) {
        self.read_names(&root.with_file_name("session_index.jsonl"));
        self.inherited.clear();
        self.superseded.clear();
        if overviews.iter().all(|overview| overview.base.is_none()) {
            return;
        }
        let mut by_file_id = HashMap::new();
        let mut newest: HashMap<&str, &Path> = HashMap::new();
        for overview in overviews {
            let path = overview.locator.path();
            let Some((conversation, own)) = ids_of(path) else { continue };
            by_file_id.insert(own, *overview);
            let known = newest.entry(conversation).or_insert(path);
            if path.file_name() > known.file_name() {
                self.superseded.insert(std::mem::replace(known, path).into());
            } else if path != *known {
                self.superseded.insert(path.into());
            }
        }
        for overview in overviews.iter().filter(|it| it.base.is_some() && it.parent.is_none()) {
            let chain = std::iter::successors(Some(*overview), |it| {
                by_file_id.get(it.base.as_deref()?).copied()
            });
            if let Some(title) = chain.take(MOST_FILES).filter_map(|it| it.title.clone()).last() {
                self.inherited.insert(overview.locator.path().into(), title);
            }
        }
    }

    fn read_names(&mut self, path: &Path) {
        let stamp = FileStamp::read(path).ok();
        if stamp == std::mem::replace(&mut self.stamp, stamp) {
            return;
        }
        self.names.clear();
        let Ok((file, stamp)) = lines::open(path) else { return };
        // Without the names, a title is still the first prompt.
        let _ = lines::forwards(&file, 0..stamp.size, |line| {
            if let Ok(Name { id, thread_name }) =
                serde_json::from_slice(line.bytes.unwrap_or_default())
            {
                self.names.insert(id, overview::as_title(&thread_name));
            }
            ControlFlow::Continue(())
        });
    }

    pub(crate) fn is_superseded(&self, overview: &Overview) -> bool {
        self.superseded.contains(overview.locator.path())
    }

    pub(crate) fn title<'a>(&'a self, overview: &'a Overview) -> Option<&'a String> {
        let name = self.names.get(&overview.locator.session_id).filter(|name| !name.is_empty());
        name.or(self.inherited.get(overview.locator.path())).or(overview.title.as_ref())
    }
}
