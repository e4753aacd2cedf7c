//! Showing a headless agent's output, in readable form, in the pane that the supervisor runs in.
//!
//! The pane follows the log, so a pane that is slow or paused never holds the agent up.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use crate::attempt::Attempt;
use crate::log::{Cursor, Lines};

const LINE_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Pane {
    wakeup: SyncSender<()>,
}

impl Pane {
    pub(super) fn open(Attempt { dir, plan }: Attempt) -> io::Result<Self> {
        let (wakeup, wakeups) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || {
            let mut cursor = Cursor::default();
            let mut lines = Lines::of_at_most(LINE_BYTES);
            for () in wakeups {
                let _ = cursor.read(&dir, |bytes| {
                    let mut shown = String::new();
                    lines.feed(bytes, |line| plan.show_into(&mut shown, line));
                    Ok(io::stdout().write_all(shown.as_bytes())?)
                });
            }
        })?;
        Ok(Self { wakeup })
    }

    /// Tells the pane that the log has grown.
    pub(super) fn refresh(&self) {
        let _ = self.wakeup.try_send(());
    }
}
