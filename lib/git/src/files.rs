//! Copying, measuring and deleting trees of files. Links are never followed.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use grid_model::text;
use grid_sys::store;

/// Visits `top` and all below it on the same filesystem, each folder before what it holds. `visit`
/// says whether to enter a folder.
pub(crate) fn walk(
    top: &Path,
    mut visit: impl FnMut(&Path, &Metadata) -> Result<bool>,
) -> Result<()> {
    let Some(about) = store::found(fs::symlink_metadata(top), top)? else { return Ok(()) };
    let (device, mut waiting) = (about.dev(), vec![(top.to_owned(), about)]);
    while let Some((path, about)) = waiting.pop() {
        if visit(&path, &about)? && about.is_dir() && about.dev() == device {
            for entry in
                fs::read_dir(&path).with_context(|| format!("cannot list {}", path.display()))?
            {
                let entry = entry?;
                waiting.extend(
                    store::found(entry.metadata(), &path)?.map(|about| (entry.path(), about)),
                );
            }
        }
    }
    Ok(())
}

/// Copies a file, a link or a folder, making the folders above it. Sockets and pipes hold nothing.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    transfer(from, to, |from, to| fs::copy(from, to).map(drop))
}

/// Like [`copy`], for an original that is about to go: where it can, it takes no time and no disk.
pub(crate) fn keep(from: &Path, to: &Path) -> Result<()> {
    transfer(from, to, |from, to| fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)))
}

fn transfer(from: &Path, to: &Path, file: fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
    let one = |path: &Path, about: &Metadata| {
        let target: PathBuf = to.join(path.strip_prefix(from)?).components().collect();
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        match about.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(&target)?,
            kind if kind.is_symlink() => symlink(fs::read_link(path)?, &target)?,
            kind if kind.is_file() => file(path, &target)?,
            _ => {}
        }
        Ok(true)
    };
    walk(from, one).with_context(|| format!("cannot copy {}", from.display()))
}

/// The bytes of disk that a tree takes, as far as it can be read.
pub(crate) fn size(top: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(top, |_, about| {
        bytes += about.blocks() * 512;
        Ok(about.mode() & 0o500 == 0o500)
    });
    bytes
}

/// Deletes a tree, read-only folders included. Whatever is mounted in it is left alone.
pub(crate) fn delete(top: &Path) -> Result<()> {
    fn below(dir: &Path, device: u64) -> io::Result<()> {
        let about = fs::symlink_metadata(dir)?;
        if !about.is_dir() {
            return fs::remove_file(dir);
        }
        if about.dev() == device {
            if about.mode() & 0o700 != 0o700 {
                fs::set_permissions(dir, Permissions::from_mode(0o700))?;
            }
            for entry in fs::read_dir(dir)?.collect::<io::Result<Vec<_>>>()? {
                if entry.file_type()?.is_dir() {
                    below(&entry.path(), device)?
                } else {
                    fs::remove_file(entry.path())?
                }
            }
        }
        fs::remove_dir(dir)
    }
    let Some(about) = store::found(fs::symlink_metadata(top), top)? else { return Ok(()) };
    below(top, about.dev()).with_context(|| format!("cannot delete {}", top.display()))
}

/// A word that changes when the file's content does, or any file's in the folder.
pub(crate) fn fingerprint(path: &Path) -> Result<Option<String>> {
    let Some(about) = store::found(fs::symlink_metadata(path), path)? else {
        return Ok(Some("absent".into()));
    };
    if about.is_dir() {
        let mut listing = Vec::new();
        // Merely looking at a repository rewrites its index.
        walk(path, |file, about| {
            listing.extend(
                (!about.is_dir() && !file.ends_with(".git/index"))
                    .then(|| format!("{file:?} {:?}", changed_at(about))),
            );
            Ok(true)
        })?;
        listing.sort();
        return Ok(Some(text::digest(listing.concat().as_bytes())?));
    }
    let read = || -> io::Result<_> {
        Ok(match about.file_type() {
            kind if kind.is_symlink() => Some(format!("link {}", fs::read_link(path)?.display())),
            kind if kind.is_file() => {
                Some(format!("{:o} {}", about.mode() & 0o100, text::digest(File::open(path)?)?))
            }
            _ => None,
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Whether writing to `relative` stays in `top`: no folder on the way is a link or a file.
pub(crate) fn has_plain_parents(top: &Path, relative: &Path) -> bool {
    let mut parents = relative.ancestors().skip(1);
    parents.all(|dir| fs::symlink_metadata(top.join(dir)).map_or(true, |about| about.is_dir()))
}

/// When the file, or anything about it, last changed.
pub(crate) fn changed_at(about: &Metadata) -> (i64, i64) {
    (about.ctime(), about.ctime_nsec())
}
