//! Small state files. Each appears whole, by rename, and carries the version of its format.
//!
//! Waiting for the disk is done here too, for these files and for any others.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, Versioned};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::os;

const MAX_TEXT_BYTES: u64 = 1 << 20;
/// How many files are synced at once. A filesystem serves all that wait with one write of its journal.
const SYNC_THREADS: usize = 16;

/// A value as it is written: its own fields, after `"v"`.
#[derive(Serialize)]
struct WithVersion<'a, T> {
    v: u64,
    #[serde(flatten)]
    value: &'a T,
}

/// The one field that can be read from a file of any version.
#[derive(Deserialize)]
struct Header {
    v: u64,
}

/// Makes a folder, and those above it, for this user alone.
pub fn make_dir(dir: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.with_context(|| format!("cannot make {}", dir.display()))
}

/// Turns "no such file" into `None`, and names the path in any other error.
pub fn found<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error).with_context(|| format!("cannot use {}", path.display())),
    }
}

/// Whether anything is at `path`, a dangling link included. Not being able to tell is an error.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(found(path.symlink_metadata(), path)?.is_some())
}

/// The names in a folder, sorted, without those that start with a dot. A missing folder has none.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    let Some(entries) = found(fs::read_dir(dir), dir)? else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry.with_context(|| format!("cannot list {}", dir.display()))?;
        if let Ok(name) = entry.file_name().into_string()
            && !name.starts_with('.')
        {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// Reads a state file, if there is one.
pub fn read<T: DeserializeOwned + Versioned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = found(fs::read(path), path)? else { return Ok(None) };
    let damaged = |error| damaged(path, error);
    let Header { v } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if v > T::VERSION {
        bail!(too_new(path, v));
    }
    Ok(Some(serde_json::from_slice(&bytes).map_err(damaged)?))
}

/// Reads a file that a person wrote, such as the settings or a template.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| {
            grid_model::text::decoded(file).take(MAX_TEXT_BYTES + 1).read_to_string(&mut text)
        })
        .with_context(|| format!("cannot read {}", path.display()))?;
    if text.len() as u64 > MAX_TEXT_BYTES {
        bail!(Code::BadSettings.error(format!("{} is larger than 1 MiB", path.display())));
    }
    Ok(text)
}

/// The error for a store that cannot be understood.
pub fn damaged(path: &Path, how: impl std::fmt::Display) -> Problem {
    Code::StoreDamaged
        .error(format!("{} is damaged: {how}", path.display()))
        .hint("grid left it as it is; mend it or move it away")
}

/// The error for a store that a newer grid wrote.
pub fn too_new(path: &Path, version: u64) -> Problem {
    Code::StoreTooNew
        .error(format!("{} was written by a newer grid (format {version})", path.display()))
        .hint("upgrade grid; nothing was changed")
}

/// Replaces a state file. After a power cut it holds the old value or the new one, and the new one
/// if this has returned.
pub fn write(path: &Path, value: &(impl Serialize + Versioned)) -> Result<()> {
    write_bytes(path, &encode(value)?)
}

/// Like [`write`], for a file that brings its own format.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_sync(path, bytes, |file| {
        file.persist(path)?;
        Ok(())
    })
}

/// Writes a state file unless it exists, and says whether it did.
pub fn create(path: &Path, value: &(impl Serialize + Versioned)) -> Result<bool> {
    write_and_sync(path, &encode(value)?, |file| match file.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failed) => Err(failed.error),
    })
}

/// Replaces a file that can be worked out again, without waiting for the disk.
pub fn write_cache(path: &Path, value: &(impl Serialize + Versioned)) -> Result<()> {
    write_private(path, &encode(value)?)
}

/// Like [`write_cache`], for a file that brings its own format. Only this user can read it.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_rename(path, bytes, |file| {
        file.persist(path)?;
        Ok(())
    })
}

/// Reads what [`write_cache`] wrote. A file that cannot be read counts as absent.
pub fn read_cache<T: DeserializeOwned + Versioned>(path: &Path) -> Option<T> {
    read(path).ok().flatten()
}

/// Removes a file, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    found(fs::remove_file(path), path)?;
    Ok(())
}

/// Moves a file or folder, making the folder that it goes into.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))
        .and_then(|()| fs::rename(from, to))
        .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// Waits until a file's content, or a folder's list of names, is on the disk. A path where there is
/// nothing is no error.
pub fn sync(path: &Path) -> Result<()> {
    sync_with(path, File::sync_all)
}

/// Like [`sync`], for many files and folders at once. Links, pipes and the like hold no content,
/// and are left out.
pub fn sync_all(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let has_content =
        |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_dir());
    let paths: Vec<PathBuf> = paths.into_iter().filter(has_content).collect();
    let Some(last) = paths.last() else { return Ok(()) };
    let sync_share = |share: &[PathBuf]| {
        for path in share {
            sync_with(path, |file| Ok(rustix::fs::fsync(file)?))?;
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let mut shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS));
        let own_share = shares.next().unwrap_or_default();
        let mut threads = Vec::new();
        for share in shares {
            threads.push(thread::Builder::new().spawn_scoped(scope, move || sync_share(share))?);
        }
        sync_share(own_share)?;
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        anyhow::Ok(())
    })?;
    if os::FSYNC_LEAVES_DRIVE_CACHE { sync(last) } else { Ok(()) }
}

fn sync_with(path: &Path, flush: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
    let Err(error) = File::open(path).and_then(|file| flush(&file)) else { return Ok(()) };
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(()),
        // Some filesystems cannot sync a folder, and what cannot be opened cannot be synced.
        ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error).with_context(|| format!("cannot write {} to the disk", path.display())),
    }
}

/// Like [`write_and_rename`], and waits until the content and the name are on the disk, with the
/// name of each folder that had to be made.
fn write_and_sync<T>(
    path: &Path,
    bytes: &[u8],
    rename: impl FnOnce(NamedTempFile) -> io::Result<T>,
) -> Result<T> {
    let missing_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
    let renamed = write_and_rename(path, bytes, |file| {
        file.as_file().sync_data()?;
        rename(file)
    })?;
    for folder in path.ancestors().skip(1).take(missing_folders + 1) {
        sync(folder)?;
    }
    Ok(renamed)
}

/// A state file's content.
pub fn encode<T: Serialize + Versioned>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&WithVersion { v: T::VERSION, value })?;
    bytes.push(b'\n');
    Ok(bytes)
}

/// Writes the bytes to a temporary file beside `path`, which `rename` then puts in place.
fn write_and_rename<T>(
    path: &Path,
    bytes: &[u8],
    rename: impl FnOnce(NamedTempFile) -> io::Result<T>,
) -> Result<T> {
    let dir = path.parent().unwrap_or(path);
    make_dir(dir)?;
    let written = NamedTempFile::new_in(dir).and_then(|mut file| {
        file.write_all(bytes)?;
        rename(file)
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counter<const V: u64> {
        n: u32,
    }

    impl<const V: u64> Versioned for Counter<V> {
        const VERSION: u64 = V;
    }

    #[test]
    fn a_damaged_or_newer_file_is_an_error_and_not_an_absence() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state.json");
        assert_eq!(read::<Counter<1>>(&path).unwrap(), None);
        for (bytes, code) in [("{\"v\":1,", Code::StoreDamaged), ("{\"v\":2}", Code::StoreTooNew)] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(Problem::of(&read::<Counter<1>>(&path).unwrap_err()).code, code);
        }
    }

    #[test]
    fn each_type_writes_and_checks_its_own_version() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state.json");
        write(&path, &Counter::<2> { n: 7 }).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "{\"v\":2,\"n\":7}\n");
        assert_eq!(read(&path).unwrap(), Some(Counter::<2> { n: 7 }));
        assert_eq!(read(&path).unwrap(), Some(Counter::<3> { n: 7 }));
        let error = read::<Counter<1>>(&path).unwrap_err();
        assert_eq!(Problem::of(&error).code, Code::StoreTooNew);
    }

    #[test]
    fn create_keeps_the_first_value() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/state.json");
        assert!(create(&path, &Counter::<1> { n: 1 }).unwrap());
        assert!(!create(&path, &Counter::<1> { n: 2 }).unwrap());
        assert_eq!(read(&path).unwrap(), Some(Counter::<1> { n: 1 }));
    }
}
