//! Putting stdout and stderr into one log without tearing the lines of an event stream.

/// The most of stderr that is held back while a line of stdout is unfinished.
const HELD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Out,
    Err,
}

#[derive(Default)]
pub(super) struct LineInterleaver {
    /// The stream whose line is unfinished in the log.
    open: Option<Stream>,
    /// What stderr has given since that line of stdout began.
    held: Vec<u8>,
}

impl LineInterleaver {
    pub(super) fn feed(&mut self, stream: Stream, bytes: &[u8], mut write: impl FnMut(&[u8])) {
        if stream == Stream::Err {
            self.held.extend(bytes);
            if self.open != Some(Stream::Out) || self.held.len() > HELD_BYTES {
                self.finish(write);
            }
            return;
        }
        let (lines, rest) = bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.put(Stream::Out, lines, &mut write);
            self.finish(&mut write);
        }
        self.put(Stream::Out, rest, write);
    }

    /// Writes what is held back of stderr.
    pub(super) fn finish(&mut self, write: impl FnMut(&[u8])) {
        let held = std::mem::take(&mut self.held);
        self.put(Stream::Err, &held, write);
    }

    fn put(&mut self, stream: Stream, bytes: &[u8], mut write: impl FnMut(&[u8])) {
        let Some(last) = bytes.last() else { return };
        if self.open.is_some_and(|open| open != stream) {
            write(b"\n");
        }
        write(bytes);
        self.open = (*last != b'\n').then_some(stream);
    }
}

#[cfg(test)]
mod tests {
    use super::Stream::{Err, Out};
    use super::*;

    #[test]
    fn each_event_keeps_a_line_to_itself() {
        let mut interleaver = LineInterleaver::default();
        let mut log = Vec::<u8>::new();
        let parts =
            [(Out, "{1"), (Err, "a\n"), (Out, "}\n"), (Err, "b"), (Out, "{2}\n{3"), (Err, "c")];
        for (stream, text) in parts {
            interleaver.feed(stream, text.as_bytes(), |bytes| log.extend(bytes));
        }
        interleaver.finish(|bytes| log.extend(bytes));
        assert_eq!(String::from_utf8(log).unwrap(), "{1}\na\nb\n{2}\n{3\nc");
    }
}
