//! Telling a person at a terminal that long work is still under way.
//!
//! The tools of a pipeline share one terminal, so each report is a whole line, and they thin out.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use grid_model::time;

use crate::Tool;

const FIRST: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

impl Tool {
    /// Does the work. `doing` says what it is, and is called only if stderr is a terminal.
    pub fn with_progress<T>(&self, doing: impl FnOnce() -> String, work: impl FnOnce() -> T) -> T {
        if !std::io::stderr().is_terminal() {
            return work();
        }
        let (doing, (working, ended)) = (doing(), mpsc::channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || {
                let (mut pause, mut so_far) = (FIRST, Duration::ZERO);
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    so_far += pause;
                    self.say(&format!("{doing} ({} so far)", time::roughly(so_far)));
                    pause = (so_far * 4).min(LONGEST_SILENCE);
                }
            });
            let _working = working;
            work()
        })
    }
}
