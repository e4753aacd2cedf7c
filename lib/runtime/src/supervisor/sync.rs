//! What the supervisor's threads use to share data and to wait for each other.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Once the agent's processes are gone, only a stranger who was handed a pipe keeps it open. So the
/// threads at the pipes are waited for no longer than this.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads that read or write the agent's pipes.
pub(super) struct PipeThreads {
    running: Receiver<()>,
}

impl PipeThreads {
    /// Each thread holds a clone of the sender until it ends.
    pub(super) fn new() -> (Self, Sender<()>) {
        let (alive, running) = mpsc::channel();
        (Self { running }, alive)
    }

    pub(super) fn await_end(&self) {
        let _ = self.running.recv_timeout(DRAIN_TIMEOUT);
    }
}
