//! Copying, measuring and deleting trees of files. Links are never followed.

use std::fmt;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use grid_model::text;
use grid_sys::store;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The fingerprint, or the stamp, of a path where there is nothing.
pub(crate) const ABSENT: &str = "absent";

/// A time by the filesystem's clock. It is stored as `[seconds, nanoseconds]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "[i64; 2]", into = "[i64; 2]")]
pub(crate) struct FileTime {
    seconds: i64,
    nanoseconds: i64,
}

impl FileTime {
    pub(crate) const EARLIEST: Self = Self { seconds: i64::MIN, nanoseconds: 0 };

    /// A time that is before every change from `time` on. The clock of a filesystem lags behind the
    /// system's by up to one tick of the kernel.
    pub(crate) fn just_before(time: Timestamp) -> Self {
        time.checked_sub(Duration::from_millis(11)).unwrap_or(time).into()
    }

    /// When the file, or anything about it, last changed. No program can set this time back.
    pub(crate) fn changed(metadata: &Metadata) -> Self {
        Self { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() }
    }

    /// When the file was made, on a filesystem that keeps that.
    pub(crate) fn born(metadata: &Metadata) -> Option<Self> {
        Some(Timestamp::try_from(metadata.created().ok()?).ok()?.into())
    }

    /// When the file at `path` last changed, if there is one.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Some(Self::changed(&path.symlink_metadata().ok()?))
    }

    /// A time that no change so far is after, and that every later change is after. The clock of a
    /// filesystem moves in steps of milliseconds, so this waits for its next step in `folder`.
    pub(crate) fn dividing_line(folder: &Path) -> io::Result<Self> {
        let mut file = tempfile::tempfile_in(folder)?;
        let mut touch = || {
            file.write_all(b".")?;
            io::Result::Ok(Self::changed(&file.metadata()?))
        };
        let line = touch()?;
        for _ in 0..40 {
            if touch()? > line {
                break;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(line)
    }
}

impl From<Timestamp> for FileTime {
    fn from(time: Timestamp) -> Self {
        Self { seconds: time.as_second(), nanoseconds: time.subsec_nanosecond().into() }
    }
}

impl From<[i64; 2]> for FileTime {
    fn from([seconds, nanoseconds]: [i64; 2]) -> Self {
        Self { seconds, nanoseconds }
    }
}

impl From<FileTime> for [i64; 2] {
    fn from(time: FileTime) -> Self {
        [time.seconds, time.nanoseconds]
    }
}

/// This form is part of the stamps and fingerprints that markers store.
impl fmt::Display for FileTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.seconds, self.nanoseconds)
    }
}

/// What [`walk`] does with the contents of the folder that it has just visited.
#[derive(PartialEq)]
pub(crate) enum Descend {
    Enter,
    Skip,
}

/// Visits `top` and all below it on the same filesystem, each folder before its contents.
pub(crate) fn walk(
    top: &Path,
    mut visit: impl FnMut(&Path, &Metadata) -> Result<Descend>,
) -> Result<()> {
    let Some(metadata) = store::found(fs::symlink_metadata(top), top)? else { return Ok(()) };
    let device = metadata.dev();
    let mut waiting = vec![(top.to_owned(), metadata)];
    while let Some((path, metadata)) = waiting.pop() {
        let descend = visit(&path, &metadata)?;
        if descend == Descend::Skip || !metadata.is_dir() || metadata.dev() != device {
            continue;
        }
        let entries =
            fs::read_dir(&path).with_context(|| format!("cannot list {}", path.display()))?;
        for entry in entries {
            let entry = entry?;
            if let Some(metadata) = store::found(entry.metadata(), &path)? {
                waiting.push((entry.path(), metadata));
            }
        }
    }
    Ok(())
}

/// Copies a file, a link or a folder, and makes the folders above the copy. Sockets and pipes hold
/// no data, and are left out.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    copy_tree(from, to, copy_file)
}

/// Like [`copy`], for an original that is about to be deleted. Files are hard-linked where that is
/// possible, which takes no time and no disk.
pub(crate) fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    copy_tree(from, to, |from, to| fs::hard_link(from, to).or_else(|_| copy_file(from, to)))
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    Ok(())
}

fn copy_tree(from: &Path, to: &Path, copy_file: fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
    let copy_entry = |path: &Path, metadata: &Metadata| {
        // Collecting the components drops the slash that joining an empty path leaves.
        let target: PathBuf = to.join(path.strip_prefix(from)?).components().collect();
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        if metadata.is_dir() {
            fs::create_dir_all(&target)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(path)?, &target)?;
        } else if metadata.is_file() {
            copy_file(path, &target)?;
        }
        Ok(Descend::Enter)
    };
    walk(from, copy_entry).with_context(|| format!("cannot copy {}", from.display()))
}

/// The bytes of disk that a tree takes, as far as the tree can be read.
pub(crate) fn size(top: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(top, |_, metadata| {
        bytes += metadata.blocks() * 512;
        Ok(if can_list(metadata) { Descend::Enter } else { Descend::Skip })
    });
    bytes
}

/// Whether a folder's owner may list it.
pub(crate) fn can_list(metadata: &Metadata) -> bool {
    metadata.mode() & 0o500 == 0o500
}

/// Deletes a tree, read-only folders included. Whatever is mounted in the tree is left alone.
pub(crate) fn delete(top: &Path) -> Result<()> {
    let Some(metadata) = store::found(fs::symlink_metadata(top), top)? else { return Ok(()) };
    delete_on_device(top, metadata.dev())
        .with_context(|| format!("cannot delete {}", top.display()))
}

fn delete_on_device(path: &Path, device: u64) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    if metadata.dev() == device {
        if metadata.mode() & 0o700 != 0o700 {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        for entry in fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                delete_on_device(&entry.path(), device)?;
            } else {
                fs::remove_file(entry.path())?;
            }
        }
    }
    fs::remove_dir(path)
}

/// A string that changes when the file's content does, or when any file in the folder does.
/// Sockets, pipes and devices have none.
pub(crate) fn fingerprint(path: &Path) -> Result<Option<String>> {
    let Some(metadata) = store::found(fs::symlink_metadata(path), path)? else {
        return Ok(Some(ABSENT.into()));
    };
    if metadata.is_dir() {
        return Ok(Some(folder_fingerprint(path)?));
    }
    file_fingerprint(path, &metadata).with_context(|| format!("cannot read {}", path.display()))
}

fn folder_fingerprint(folder: &Path) -> Result<String> {
    let mut listing = Vec::new();
    walk(folder, |path, metadata| {
        // Merely looking at a repository rewrites its index.
        if !metadata.is_dir() && !path.ends_with(".git/index") {
            listing.push(format!("{path:?} {}", FileTime::changed(metadata)));
        }
        Ok(Descend::Enter)
    })?;
    listing.sort();
    Ok(text::digest(listing.concat().as_bytes())?)
}

fn file_fingerprint(path: &Path, metadata: &Metadata) -> io::Result<Option<String>> {
    if metadata.is_symlink() {
        Ok(Some(format!("link {}", fs::read_link(path)?.display())))
    } else if metadata.is_file() {
        let executable_bit = metadata.mode() & 0o100;
        Ok(Some(format!("{executable_bit:o} {}", text::digest(File::open(path)?)?)))
    } else {
        Ok(None)
    }
}

/// When a file last changed. A deleted file has no time of its own, but its deletion changed the
/// folder above it.
pub(crate) fn last_change(path: &Path) -> Option<FileTime> {
    path.ancestors().find_map(FileTime::of)
}

/// Whether writing to `relative` stays in `top`: no folder on the way is a link or a file.
pub(crate) fn has_plain_parents(top: &Path, relative: &Path) -> bool {
    relative.ancestors().skip(1).all(|parent| match fs::symlink_metadata(top.join(parent)) {
        Ok(metadata) => metadata.is_dir(),
        Err(_) => true,
    })
}

/// The path, if there is something at it.
pub(crate) fn if_exists(path: PathBuf) -> Option<PathBuf> {
    if path.exists() { Some(path) } else { None }
}
