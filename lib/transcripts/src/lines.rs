//! Reading the lines of a file, forwards or backwards, in bounded memory.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// A longer line is skipped.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
/// Reads start small and double, since many callers need only a few lines.
const FIRST_READ_BYTES: usize = 4 << 10;
const MAX_FORWARD_READ_BYTES: usize = 256 << 10;

/// The metadata that shows whether a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileStamp {
    device: u64,
    inode: u64,
    pub(crate) size: u64,
    modified_seconds: i64,
    modified_nanos: i64,
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified_seconds: metadata.mtime(),
            modified_nanos: metadata.mtime_nsec(),
        }
    }

    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        Ok(Self::of(&path.metadata()?))
    }

    /// Whether both stamps are of one file, whatever has been written to it in between.
    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        self.device == other.device && self.inode == other.inode
    }

    pub(crate) fn modified_ms(&self) -> i64 {
        self.modified_seconds.saturating_mul(1000).saturating_add(self.modified_nanos / 1_000_000)
    }
}

/// Opens a plain file. A pipe or a device is refused, since it could make a reader wait for ever.
pub(crate) fn open(path: &Path) -> io::Result<(File, FileStamp)> {
    let file = OpenOptions::new().read(true).custom_flags(grid_sys::os::NO_WAIT).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file"));
    }
    Ok((file, FileStamp::of(&metadata)))
}

pub(crate) fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}

pub(crate) struct Line<'a> {
    /// The line's offsets in the file.
    pub(crate) span: Range<u64>,
    /// The line with its line break, which only the last line can lack. `None` if it is too long.
    pub(crate) bytes: Option<&'a [u8]>,
}

/// Visits the lines in `range`, which must begin at the start of a line.
pub(crate) fn forwards(
    file: &File,
    range: Range<u64>,
    mut visit: impl FnMut(Line) -> ControlFlow<()>,
) -> io::Result<()> {
    // Between reads, `buffer[..carried]` is the unfinished line that begins at `line_start`. Nothing
    // is carried of a line that is too long.
    let mut buffer = Vec::new();
    let mut carried = 0;
    let mut line_start = range.start;
    let mut read_offset = range.start;
    let mut read_size = FIRST_READ_BYTES;
    while read_offset < range.end {
        let length = read_size.min((range.end - read_offset) as usize);
        let filled = carried + length;
        if buffer.len() < filled {
            buffer.resize(filled, 0);
        }
        file.read_exact_at(&mut buffer[carried..filled], read_offset)?;

        let mut visited = 0;
        for newline in memchr::memchr_iter(b'\n', &buffer[carried..filled]) {
            let end_in_buffer = carried + newline + 1;
            let line_end = read_offset + newline as u64 + 1;
            let fits = line_end - line_start <= MAX_LINE_BYTES as u64;
            let bytes = fits.then(|| &buffer[visited..end_in_buffer]);
            if visit(Line { span: line_start..line_end, bytes }).is_break() {
                return Ok(());
            }
            visited = end_in_buffer;
            line_start = line_end;
        }

        read_offset += length as u64;
        if visited > 0 {
            buffer.copy_within(visited..filled, 0);
        }
        let is_too_long = read_offset - line_start > MAX_LINE_BYTES as u64;
        carried = if is_too_long { 0 } else { filled - visited };
        read_size = (read_size * 2).min(MAX_FORWARD_READ_BYTES);
    }
    if carried > 0 {
        let _ = visit(Line { span: line_start..read_offset, bytes: Some(&buffer[..carried]) });
    }
    Ok(())
}

/// Visits the lines in `range`, last first and without their line breaks. If the range begins within a
/// line, the last visit gets the rest of that line.
pub(crate) fn backwards(
    file: &File,
    range: Range<u64>,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    // `carried` is the end of a line whose start has not been read yet.
    let mut carried = Vec::new();
    let mut read_end = range.end;
    let mut read_size = FIRST_READ_BYTES as u64;
    while read_end > range.start {
        let read_start = read_end.saturating_sub(read_size).max(range.start);
        let mut buffer = read(file, read_start..read_end)?;
        let length = buffer.len();
        buffer.append(&mut carried);
        let mut line_end = buffer.len();
        for newline in memchr::memrchr_iter(b'\n', &buffer[..length]) {
            if visit(&buffer[newline + 1..line_end]).is_break() {
                return Ok(());
            }
            line_end = newline;
        }
        buffer.truncate(line_end);
        carried = buffer;
        read_end = read_start;
        read_size *= 2;
    }
    let _ = visit(&carried);
    Ok(())
}

/// What a visitor of lines returns to stop once `is_done`.
pub(crate) fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
