//! The large files of Git LFS. git has only a pointer to each, and the content lies in a store.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::repo::Repo;

/// The specification of LFS keeps every pointer below this size.
pub(crate) const MOST_POINTER_BYTES: u64 = 1024;

/// The path within the store of the content that a file points to, if the file is a pointer.
pub(crate) fn pointed_to(file: &[u8]) -> Option<PathBuf> {
    let text = std::str::from_utf8(file).ok()?.strip_prefix("version https://")?;
    let id = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    if id.len() != 64 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Some(Path::new(&id[..2]).join(&id[2..4]).join(id))
}

impl Repo<'_> {
    pub(crate) fn lfs_store(&self) -> PathBuf {
        self.config.lfs_store(self.common_dir())
    }

    /// The paths within the store of the large files that these commits add or change.
    pub(crate) fn large_files_of(&self, commits: &[String]) -> Result<BTreeSet<PathBuf>> {
        let store = self.lfs_store();
        let mut paths = BTreeSet::new();
        if commits.is_empty() || !store.exists() {
            return Ok(paths);
        }
        let mut arguments = vec!["--no-walk".to_owned(), "-c".to_owned()];
        arguments.extend_from_slice(commits);
        let changes = self.commits(&arguments)?.into_iter().flat_map(|commit| commit.changes);
        let blobs: Vec<OsString> = changes.filter_map(|it| it.blob).map(OsString::from).collect();
        self.read_objects(&blobs, |_, object| {
            let mut start = Vec::new();
            object.content.take(MOST_POINTER_BYTES).read_to_end(&mut start)?;
            paths.extend(pointed_to(&start).filter(|path| store.join(path).is_file()));
            Ok(())
        })?;
        Ok(paths)
    }
}
