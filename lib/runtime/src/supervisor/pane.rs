//! Showing a headless agent's output, in readable form, in the pane that the supervisor runs in.
//!
//! The pane follows the log, so one that is slow or paused never holds the agent up.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use crate::Attempt;
use crate::log::{Cursor, Lines};

const LINE_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Pane(SyncSender<()>);

impl Pane {
    pub(super) fn open(Attempt { dir, plan }: Attempt) -> io::Result<Self> {
        let (bell, rung) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || {
            let (mut cursor, mut lines) = (Cursor::default(), Lines::of_at_most(LINE_BYTES));
            for () in rung {
                let _ = cursor.read(&dir, |bytes| {
                    let mut shown = String::new();
                    lines.feed(bytes, |line| shown.extend(plan.show(line).map(|line| line + "\n")));
                    Ok(io::stdout().write_all(shown.as_bytes())?)
                });
            }
        })?;
        Ok(Self(bell))
    }

    /// Says that the log has grown.
    pub(super) fn refresh(&self) {
        let _ = self.0.try_send(());
    }
}
