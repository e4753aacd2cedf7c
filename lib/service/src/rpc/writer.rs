//! Writing whole frames from many threads.
//!
//! Nothing is queued, so a client that does not read holds up the writers and costs no memory.

use std::io::{self, BufWriter, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use grid_model::text;
use serde::Serialize;

use crate::lock::lock;

const BUFFER_BYTES: usize = 64 << 10;

/// Writes bytes to the client.
pub(super) type Sink<'a> = &'a (dyn Fn(&[u8]) -> Result<()> + Sync);

pub(super) struct FrameWriter<'a> {
    writer: Mutex<BufWriter<EscapingWriter<'a>>>,
    has_failed: AtomicBool,
}

impl<'a> FrameWriter<'a> {
    pub(super) fn new(sink: Sink<'a>) -> Self {
        let writer = BufWriter::with_capacity(BUFFER_BYTES, EscapingWriter { sink, error: None });
        Self { writer: Mutex::new(writer), has_failed: AtomicBool::new(false) }
    }

    /// Writes one frame as a line. Once the sink has failed, every frame fails.
    pub(super) fn send(&self, frame: &impl Serialize) -> io::Result<()> {
        let mut writer = lock(&self.writer);
        let written = write_line(&mut *writer, frame);
        if written.is_err() {
            self.has_failed.store(true, Ordering::SeqCst);
        }
        written
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }

    /// Returns the sink's own error, if it gave one.
    pub(super) fn finish(&self) -> Result<()> {
        match lock(&self.writer).get_mut().error.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

fn write_line(writer: &mut impl Write, frame: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *writer, frame)?;
    writer.write_all(b"\n")?;
    writer.flush()
}

/// Escapes the characters in JSON that a terminal would obey, and passes the JSON to the sink.
///
/// No write splits a character, since serde_json writes whole strings and `BufWriter` cuts none.
struct EscapingWriter<'a> {
    sink: Sink<'a>,
    /// The sink's first error.
    error: Option<anyhow::Error>,
}

impl Write for EscapingWriter<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if self.error.is_none() {
            self.error = (self.sink)(&text::inert_json(json)).err();
        }
        if self.error.is_some() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
