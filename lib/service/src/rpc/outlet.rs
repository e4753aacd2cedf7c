//! Writing whole frames from many threads. Nothing is queued, so a client that does not read holds
//! up the writers and costs no memory.

use std::io::{self, BufWriter, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use grid_model::text;
use serde::Serialize;

use crate::lock;

const PIECE_BYTES: usize = 64 << 10;

pub(super) type Sink<'a> = &'a (dyn Fn(&[u8]) -> Result<()> + Sync);

pub(super) struct Outlet<'a> {
    writer: Mutex<BufWriter<Inert<'a>>>,
    is_broken: AtomicBool,
}

/// JSON is written in whole strings and a `BufWriter` cuts none, so each piece is whole characters.
struct Inert<'a> {
    sink: Sink<'a>,
    failure: Option<anyhow::Error>,
}

impl Write for Inert<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = (self.sink)(&text::inert_json(json)).err();
        }
        self.failure.as_ref().map_or(Ok(json.len()), |_| Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> Outlet<'a> {
    pub(super) fn new(sink: Sink<'a>) -> Self {
        let writer = BufWriter::with_capacity(PIECE_BYTES, Inert { sink, failure: None });
        Self { writer: Mutex::new(writer), is_broken: AtomicBool::new(false) }
    }

    /// After one failure, every frame fails.
    pub(super) fn send(&self, frame: &impl Serialize) -> io::Result<()> {
        let mut writer = lock(&self.writer);
        let written = serde_json::to_writer(&mut *writer, frame).map_err(io::Error::from);
        let sent = written.and_then(|()| writer.write_all(b"\n")).and_then(|()| writer.flush());
        sent.inspect_err(|_| self.is_broken.store(true, Ordering::SeqCst))
    }

    pub(super) fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::SeqCst)
    }

    /// The sink's own error, if it gave one.
    pub(super) fn finish(&self) -> Result<()> {
        lock(&self.writer).get_mut().failure.take().map_or(Ok(()), Err)
    }
}
