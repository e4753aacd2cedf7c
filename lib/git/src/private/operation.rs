//! Bringing home a merge, a rebase or the like that is unfinished.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::copy::{OPERATION_FILES, write};
use crate::files::{self, Descend};
use crate::repo::branch_ref;

pub(super) fn bring_operation_home(private: &Path, real: &Path, branch: &str) -> Result<()> {
    for name in OPERATION_FILES.split_whitespace() {
        let contents = contents_of(private, name)?;
        if contents == contents_of(real, name)? {
            continue;
        }
        files::delete(&real.join(name))?;
        for (path, content) in contents {
            if let Some(content) = harmless(&path, content, branch) {
                write(&real.join(path), content)?;
            }
        }
    }
    Ok(())
}

/// Each file at or below `name`, by its path from the git directory.
fn contents_of(git_dir: &Path, name: &str) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut contents = BTreeMap::new();
    files::walk(&git_dir.join(name), |path, metadata| {
        if metadata.is_file() {
            contents.insert(path.strip_prefix(git_dir)?.to_owned(), fs::read(path)?);
        }
        Ok(Descend::Enter)
    })?;
    Ok(contents)
}

/// A person may finish or abort the agent's rebase outside. That must run no program that these files
/// name, and move no ref but the bead's branch.
fn harmless(path: &Path, content: Vec<u8>, branch: &str) -> Option<Vec<u8>> {
    match path.file_name()?.to_str()? {
        "strategy" | "strategy_opts" | "opts" | "apply-opt" | "gpg_sign_opt" | "update-refs"
        | "refs-to-delete" => None,
        "head-name" if content.trim_ascii() != branch_ref(branch).as_bytes() => {
            Some(b"detached HEAD\n".into())
        }
        name if name.contains("todo") => Some(without_commands(&content)),
        _ => Some(content),
    }
}

fn without_commands(todo: &[u8]) -> Vec<u8> {
    let is_harmless = |line: &&[u8]| {
        let verb = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        !matches!(verb, Some(b"exec" | b"x" | b"update-ref" | b"u"))
    };
    todo.split_inclusive(|byte| *byte == b'\n').filter(is_harmless).flatten().copied().collect()
}
