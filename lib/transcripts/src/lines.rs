//! The lines of a file, from its start or from its end, in bounded memory.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// A longer line is passed over.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
const FIRST_READ: usize = 4 << 10;
const USUAL_READ: usize = 256 << 10;

/// What tells that a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) identity: (u64, u64),
    pub(crate) size: u64,
    pub(crate) modified: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(about: &Metadata) -> Self {
        Self {
            identity: (about.dev(), about.ino()),
            size: about.len(),
            modified: (about.mtime(), about.mtime_nsec()),
        }
    }

    pub(crate) fn modified_ms(&self) -> i64 {
        self.modified.0.saturating_mul(1000).saturating_add(self.modified.1 / 1_000_000)
    }
}

/// Opens a plain file. A pipe or a device of that name could make a reader wait for ever.
pub(crate) fn open(path: &Path) -> io::Result<(File, Stamp)> {
    let file = OpenOptions::new().read(true).custom_flags(grid_sys::os::NO_WAIT).open(path)?;
    let about = file.metadata()?;
    if !about.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file"));
    }
    Ok((file, Stamp::of(&about)))
}

pub(crate) fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

pub(crate) struct Line<'a> {
    pub(crate) at: u64,
    /// With its line break, which only the last one can lack. Absent for one that is too long.
    pub(crate) bytes: Option<&'a [u8]>,
    pub(crate) end: u64,
}

/// Visits the lines in `range`, which begins where a line does.
pub(crate) fn forwards(
    file: &File,
    range: Range<u64>,
    mut visit: impl FnMut(Line) -> ControlFlow<()>,
) -> io::Result<()> {
    // `buffer[..filled]` is the start of the line at `at`, unless that is too long to keep.
    let (mut buffer, mut filled, mut step) = (Vec::new(), 0, FIRST_READ);
    let (mut at, mut next) = (range.start, range.start);
    while next < range.end {
        let wanted = step.min((range.end - next) as usize);
        buffer.resize(buffer.len().max(filled + wanted), 0);
        let fresh = filled..filled + wanted;
        file.read_exact_at(&mut buffer[fresh.clone()], next)?;
        let mut start = 0;
        for found in memchr::memchr_iter(b'\n', &buffer[fresh.clone()]) {
            let (stop, end) = (filled + found + 1, next + found as u64 + 1);
            let bytes = (end - at <= MAX_LINE_BYTES as u64).then(|| &buffer[start..stop]);
            if visit(Line { at, bytes, end }).is_break() {
                return Ok(());
            }
            (start, at) = (stop, end);
        }
        next += wanted as u64;
        if start > 0 {
            buffer.copy_within(start..fresh.end, 0);
        }
        filled = if next - at > MAX_LINE_BYTES as u64 { 0 } else { fresh.end - start };
        step = (step * 2).min(USUAL_READ);
    }
    if filled > 0 {
        let _ = visit(Line { at, bytes: Some(&buffer[..filled]), end: next });
    }
    Ok(())
}

/// Visits the lines in `range`, last first. The first of them may have begun before it.
pub(crate) fn backwards(
    file: &File,
    range: Range<u64>,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    let (mut rest, mut at, mut step) = (Vec::new(), range.end, FIRST_READ as u64);
    while at > range.start {
        let from = at.saturating_sub(step).max(range.start);
        let mut buffer = read(file, from..at)?;
        let fresh = buffer.len();
        buffer.append(&mut rest);
        let mut stop = buffer.len();
        for found in memchr::memrchr_iter(b'\n', &buffer[..fresh]) {
            if visit(&buffer[found + 1..stop]).is_break() {
                return Ok(());
            }
            stop = found;
        }
        buffer.truncate(stop);
        (rest, at, step) = (buffer, from, step * 2);
    }
    let _ = visit(&rest);
    Ok(())
}
