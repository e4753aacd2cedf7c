//! Parsing the later parts of a large transcript on other threads, while the caller reads the first.

use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};

use crate::format::{Format, Row};
use crate::lines;

/// A smaller chunk is not worth a thread.
pub(crate) const MIN_CHUNK_BYTES: u64 = 1 << 20;
const MAX_CHUNKS: u64 = 4;
/// A thread stops at this many rows, since a parsed row takes more memory than a short line.
const MAX_ROWS: usize = 100_000;

/// Splits a file into chunks of whole lines, and returns all but the first.
pub(crate) fn later_chunks(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let possible_chunks = size / MIN_CHUNK_BYTES;
    if possible_chunks < 2 {
        return Ok(Vec::new());
    }
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let count = possible_chunks.min(cores).min(MAX_CHUNKS);
    let mut ends = Vec::new();
    for number in 1..count {
        // A chunk ends with the line that crosses its share of the size.
        let mut end = size;
        lines::forwards(file, size / count * number..size, |line| {
            end = line.span.end;
            ControlFlow::Break(())
        })?;
        ends.push(end);
    }
    ends.push(size);
    Ok(ends.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// Parses rows of a chunk, and returns each after its offsets in the file.
///
/// Lines may be left out: corrupt ones, and all after an error or the limit. The caller reads those
/// itself, and so meets any error in its proper place.
pub(crate) fn parse_chunk(
    file: &File,
    format: Format,
    chunk: Range<u64>,
) -> Vec<(Range<u64>, Row<'static>)> {
    let mut rows = Vec::new();
    let _ = lines::forwards(file, chunk, |line| {
        if let Some(bytes) = line.bytes
            && let Some(row) = format.parse(bytes, |row| row.into_owned())
        {
            rows.push((line.span, row));
        }
        lines::stop_if(rows.len() >= MAX_ROWS)
    });
    rows
}
