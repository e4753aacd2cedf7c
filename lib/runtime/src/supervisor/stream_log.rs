//! Writing one of an agent's streams to the log.

use std::sync::{Arc, Mutex};

use super::interleave::{LineInterleaver, Stream};
use super::output::Destinations;
use super::pane::Pane;
use super::sync::lock;
use crate::log;

#[derive(Clone)]
pub(super) struct StreamLog {
    stream: Stream,
    log: Arc<Mutex<log::Writer>>,
    /// Shared by both streams of an agent that has events.
    pub(super) interleaver: Option<Arc<Mutex<LineInterleaver>>>,
    pane: Option<Pane>,
}

impl StreamLog {
    pub(super) fn new(
        to: &Destinations,
        stream: Stream,
        interleaver: Option<Arc<Mutex<LineInterleaver>>>,
    ) -> Self {
        Self { stream, log: to.log.clone(), interleaver, pane: to.pane.cloned() }
    }

    pub(super) fn write(&self, bytes: &[u8]) {
        let write = |bytes: &[u8]| lock(&self.log).write(bytes);
        match &self.interleaver {
            Some(interleaver) => lock(interleaver).feed(self.stream, bytes, write),
            None => write(bytes),
        }
        if let Some(pane) = &self.pane {
            pane.refresh();
        }
    }

    pub(super) fn finish(&self) {
        if let Some(interleaver) = &self.interleaver {
            lock(interleaver).finish(|bytes| lock(&self.log).write(bytes));
        }
    }
}
