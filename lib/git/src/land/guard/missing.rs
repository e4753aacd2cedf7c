//! Source files that somebody wrote and git ignores. Verify sees them, and the pull request would not.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::report::WithheldKind;

use super::Finding;
use crate::land::Landing;
use crate::local_files::is_listed;

const SOURCE_ENDINGS: &str = "bash c cc cjs clj cpp cs css dart erl ex exs go h hpp hs java js jsx kt \
    lua m mjs ml php pl proto py r rb rs scala scss sh sql svelte swift tf ts tsx vue zig";

/// Folders that are ignored on purpose, and often have source files that a build wrote or fetched.
const OUTPUT_FOLDERS: &str = "build _build dist out target obj coverage htmlcov site _site tmp temp \
    gen generated vendor deps Pods";

/// The endings of files from which a compiler or a generator makes source files.
const COMPILED_ENDINGS: &str = "ts tsx mts cts jsx vue svelte coffee res scss sass less styl pyx \
    proto y l in";

/// More files than this were not written one by one.
const MOST_FILES: usize = 50;

/// A file's name up to its first dot.
fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next().unwrap_or("").into()
}

/// Whether a compiler could have made this file from another one with the same stem.
fn may_be_compiled(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.matches('.').count() > 1 || is_listed(path.extension(), "js cjs mjs css c h cpp")
}

/// Whether a file says at its start that a program has written it.
fn says_it_is_generated(path: &Path) -> bool {
    let mut start = Vec::new();
    if File::open(path).and_then(|file| file.take(500).read_to_end(&mut start)).is_err() {
        return false;
    }
    let start = String::from_utf8_lossy(&start).to_lowercase();
    ["generated", "do not edit", "not be edited"].iter().any(|words| start.contains(words))
}

impl Landing<'_> {
    pub(super) fn ignored_sources(&self) -> Result<Vec<Finding>> {
        let tree = &self.tree;
        let is_output = |folder: &Path| {
            let name = folder.file_name();
            is_listed(name, OUTPUT_FOLDERS)
                || name.is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        };
        let mut files: Vec<PathBuf> = tree.written_in_ignored_folders(&self.status, is_output)?;
        for entry in tree.classify(&self.status)?.ignored {
            if let Ok(file) = tree.path_of(entry).symlink_metadata()
                && !tree.was_made_by_a_command(&file)
            {
                files.push(entry.path.clone());
            }
        }
        files.retain(|file| {
            is_listed(file.extension(), SOURCE_ENDINGS)
                && !tree.marker.copies.contains(&*file.to_string_lossy())
        });
        if files.iter().any(|file| may_be_compiled(file)) {
            let tracked = tree.git().subcommand("ls-files -z").path_list()?;
            let sources = tracked.iter().filter(|it| is_listed(it.extension(), COMPILED_ENDINGS));
            let stems: HashSet<String> = sources.map(|path| stem(path)).collect();
            files.retain(|file| !may_be_compiled(file) || !stems.contains(&stem(file)));
        }
        if files.len() > MOST_FILES {
            return Ok(Vec::new());
        }
        files.retain(|file| !says_it_is_generated(&tree.place.path.join(file)));
        let finding = |path| Finding {
            kind: WithheldKind::IgnoredSource,
            path,
            blob: None,
            reason: "is ignored by git, so the pull request would lack it".into(),
        };
        Ok(files.into_iter().map(finding).collect())
    }
}
