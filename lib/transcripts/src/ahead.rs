//! Parsing the later parts of a large transcript while its first part is being taken in.

use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};

use crate::format::{Format, Row};
use crate::lines;

/// Less than this is not worth a thread.
pub(crate) const SHARE_BYTES: u64 = 1 << 20;
const MOST_SHARES: u64 = 4;
/// A row takes more memory than a short line does.
const MOST_ROWS: usize = 100_000;

/// The file in whole lines, but for the first share, which is the caller's.
pub(crate) fn shares(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let count = match size / SHARE_BYTES {
        ..2 => return Ok(Vec::new()),
        worth => worth.min(cores()).min(MOST_SHARES),
    };
    let mut ends = vec![size; count as usize];
    for (number, end) in (1..count).zip(&mut ends) {
        lines::forwards(file, size / count * number..size, |line| {
            *end = line.end;
            ControlFlow::Break(())
        })?;
    }
    Ok(ends.windows(2).map(|two| two[0]..two[1]).collect())
}

/// Some of the share's rows, in order. Whatever is amiss is left for the caller to meet.
pub(crate) fn rows(
    file: &File,
    format: Format,
    share: Range<u64>,
) -> Vec<(Range<u64>, Row<'static>)> {
    let mut rows = Vec::new();
    let _ = lines::forwards(file, share, |line| {
        let row = line.bytes.and_then(|bytes| format.read(bytes, |row| row.into_owned()));
        rows.extend(row.map(|row| (line.at..line.end, row)));
        if rows.len() < MOST_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    rows
}
