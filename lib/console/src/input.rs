//! Reading the terminal. Both functions block, and each runs on a thread of its own.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::crossterm::event::{self, Event};

/// A key, a paste or a change of the window's size.
pub(crate) struct Input {
    pub(crate) event: Event,
    pub(crate) read_at: Instant,
}

/// Passes on each input, until reading fails or `deliver` returns false.
///
/// Keys that were waiting together get one time, so none of them can answer a question that an
/// earlier one raises.
pub(crate) fn read_all(deliver: impl Fn(io::Result<Input>) -> bool) {
    loop {
        let mut batch = vec![event::read()];
        let read_at = Instant::now();
        while batch.last().is_some_and(Result::is_ok)
            && event::poll(Duration::ZERO).unwrap_or(false)
        {
            batch.push(event::read());
        }
        for read in batch {
            let has_failed = read.is_err();
            let is_delivered = deliver(read.map(|event| Input { event, read_at }));
            if has_failed || !is_delivered {
                return;
            }
        }
    }
}

/// Returns once the terminal has closed.
///
/// Only a process's controlling terminal sends SIGHUP. Any other would be read for ever.
pub(crate) fn wait_for_hangup() {
    let stdin = io::stdin();
    // With no flags, only a hang-up or an error ends the poll.
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
}
