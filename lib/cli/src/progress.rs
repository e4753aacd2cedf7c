//! Telling a person at a terminal that long work is still under way.
//!
//! The tools of a pipeline share one terminal, so each report is a whole line, and the pauses
//! between reports grow.

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use grid_model::time;

use crate::Tool;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Tool {
    /// Does the work. `doing` says what it is, and is called only if stderr is a terminal.
    pub fn with_progress<T>(&self, doing: impl FnOnce() -> String, work: impl FnOnce() -> T) -> T {
        if !std::io::stderr().is_terminal() {
            return work();
        }
        let doing = doing();
        let (working, ended) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || self.report_progress(&doing, &ended));
            // Dropping the sender ends the reports, even if the work panics.
            let _working = working;
            work()
        })
    }

    fn report_progress(&self, doing: &str, ended: &Receiver<()>) {
        let mut pause = FIRST_PAUSE;
        let mut elapsed = Duration::ZERO;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            elapsed += pause;
            self.say(&format!("{doing} ({} so far)", time::roughly(elapsed)));
            pause = (elapsed * 4).min(LONGEST_PAUSE);
        }
    }
}
