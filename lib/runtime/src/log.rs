//! An attempt's output on disk, under a cap that keeps its head and its tail.
//!
//! The output lies in segments, named `output.<offset of their first byte>`. The first holds half of
//! the cap. Each later one holds a quarter, and only the last two of those are kept.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::text;
use grid_sys::store;
use jiff::Timestamp;

/// Longer lines are cut, so that an endless one cannot fill the memory.
const LINE_BYTES: usize = 1 << 20;
const HEAD_BYTES: usize = 2000;

fn segment_path(dir: &Path, offset: u64) -> PathBuf {
    dir.join(format!("output.{offset}"))
}

fn offsets(dir: &Path) -> Result<Vec<u64>> {
    let names = store::names(dir)?;
    let mut offsets: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix("output.")?.parse().ok()).collect();
    offsets.sort_unstable();
    Ok(offsets)
}

pub(crate) struct Writer {
    dir: PathBuf,
    cap: u64,
    written: u64,
    current: Option<Segment>,
    /// The offsets of the segments after the first that are still kept.
    tail: VecDeque<u64>,
}

/// The file that is being written.
struct Segment {
    file: File,
    /// The offset in the output at which the file is full.
    end: u64,
}

impl Writer {
    pub(crate) fn new(dir: &Path, cap: u64) -> Self {
        Self {
            dir: dir.into(),
            cap: cap.max(4096),
            written: 0,
            current: None,
            tail: VecDeque::new(),
        }
    }

    /// What cannot be written, as on a full disk, becomes a gap. The agent goes on.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        let end = self.written + bytes.len() as u64;
        if self.try_write(bytes).is_err() {
            self.written = end;
            self.current = None;
        }
    }

    fn try_write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut segment = match self.current.take() {
                Some(segment) if self.written < segment.end => segment,
                _ => self.begin_segment()?,
            };
            let room = (segment.end - self.written) as usize;
            let (now, later) = bytes.split_at(bytes.len().min(room));
            segment.file.write_all(now)?;
            self.written += now.len() as u64;
            self.current = Some(segment);
            bytes = later;
        }
        Ok(())
    }

    fn begin_segment(&mut self) -> io::Result<Segment> {
        if self.tail.len() == 2
            && let Some(oldest) = self.tail.pop_front()
        {
            fs::remove_file(segment_path(&self.dir, oldest))?;
        }
        let file = File::create(segment_path(&self.dir, self.written))?;
        if self.written == 0 {
            return Ok(Segment { file, end: self.cap / 2 });
        }
        self.tail.push_back(self.written);
        Ok(Segment { file, end: self.written + self.cap / 4 })
    }
}

/// A position in the output.
#[derive(Default)]
pub(crate) struct Cursor {
    offset: u64,
}

impl Cursor {
    pub(crate) fn at(offset: u64) -> Self {
        Self { offset }
    }

    /// Moves forward to `offset`, and says whether anything was skipped.
    pub(crate) fn skip_to(&mut self, offset: u64) -> bool {
        let is_behind = self.offset < offset;
        self.offset = self.offset.max(offset);
        is_behind
    }

    /// Reads on to the end. Where bytes were dropped, a line says how many.
    pub(crate) fn read(
        &mut self,
        dir: &Path,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        for start in offsets(dir)? {
            let path = segment_path(dir, start);
            let Some(mut file) = store::found(File::open(&path), &path)? else { continue };
            if start > self.offset {
                each(format!("\n[grid: {} bytes left out]\n", start - self.offset).as_bytes())?;
                self.offset = start;
            }
            file.seek(SeekFrom::Start(self.offset - start))?;
            while let read @ 1.. = file.read(&mut buffer)? {
                self.offset += read as u64;
                each(&buffer[..read])?;
            }
        }
        Ok(())
    }
}

/// How much output there has been.
pub(crate) struct Extent {
    pub(crate) bytes: u64,
    pub(crate) last_written_at: Timestamp,
}

pub(crate) fn extent(dir: &Path) -> Result<Option<Extent>> {
    let Some(offset) = offsets(dir)?.pop() else { return Ok(None) };
    let Ok(about) = fs::metadata(segment_path(dir, offset)) else { return Ok(None) };
    Ok(Some(Extent { bytes: offset + about.len(), last_written_at: about.modified()?.try_into()? }))
}

/// The offset at which the output ends.
pub(crate) fn end(dir: &Path) -> Result<u64> {
    Ok(extent(dir)?.map_or(0, |extent| extent.bytes))
}

/// The start of the output, cut between code points.
pub(crate) fn head(dir: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(segment_path(dir, 0))
        .ok()?
        .take(HEAD_BYTES as u64 + 4)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(text::head(&String::from_utf8_lossy(&bytes), HEAD_BYTES).into())
}

/// Cuts a stream of bytes into lines of text.
pub(crate) struct Lines {
    unfinished: Vec<u8>,
    longest: usize,
}

impl Default for Lines {
    fn default() -> Self {
        Self::of_at_most(LINE_BYTES)
    }
}

impl Lines {
    pub(crate) fn of_at_most(longest: usize) -> Self {
        Self { unfinished: Vec::new(), longest }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            self.push(&bytes[start..end]);
            self.emit(&mut each);
            start = end + 1;
        }
        self.push(&bytes[start..]);
    }

    /// Whether the unfinished line has reached the limit.
    pub(crate) fn is_cut(&self) -> bool {
        self.unfinished.len() == self.longest
    }

    /// Gives the last line, if it had no line break.
    pub(crate) fn finish(&mut self, each: impl FnMut(&str)) {
        if !self.unfinished.is_empty() {
            self.emit(each);
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.unfinished.extend(&bytes[..bytes.len().min(self.longest - self.unfinished.len())]);
    }

    fn emit(&mut self, mut each: impl FnMut(&str)) {
        let line = &self.unfinished[..];
        let text = match std::str::from_utf8(line) {
            Ok(text) => text.into(),
            // The line was cut within a code point.
            Err(error) if error.error_len().is_none() => {
                String::from_utf8_lossy(&line[..error.valid_up_to()])
            }
            // A binary line would triple in size, and only its start is of use to anybody.
            Err(_) => String::from_utf8_lossy(&line[..line.len().min(self.longest / 16)]),
        };
        each(text.trim_end_matches('\r'));
        self.unfinished.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_log_keeps_its_head_and_tail_within_the_cap(sizes in prop::collection::vec(0..3000usize, 0..12)) {
            let dir = tempfile::tempdir().unwrap();
            let cap = 4096;
            let all: Vec<_> = (0..sizes.iter().sum::<usize>()).map(|at| b'a' + (at % 23) as u8).collect();
            let mut writer = Writer::new(dir.path(), cap as u64);
            let mut rest = &all[..];
            for size in sizes {
                writer.write(rest.split_off(..size).unwrap());
            }
            let mut read = Vec::new();
            Cursor::default().read(dir.path(), |bytes| Ok(read.write_all(bytes)?)).unwrap();
            match String::from_utf8(read).unwrap().split('\n').collect::<Vec<_>>()[..] {
                [whole] => prop_assert!(whole.as_bytes() == all && all.len() <= cap),
                [head, note, tail] => {
                    prop_assert!(all.starts_with(head.as_bytes()) && all.ends_with(tail.as_bytes()));
                    prop_assert!(head.len() == cap / 2 && (cap / 4..=cap / 2).contains(&tail.len()));
                    prop_assert_eq!(note, format!("[grid: {} bytes left out]", all.len() - head.len() - tail.len()));
                }
                _ => panic!("more than one gap"),
            }
        }
    }
}
