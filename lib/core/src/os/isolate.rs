//! Starting a child apart from our terminal. This is the only `unsafe` in grid.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, setsid};

/// What becomes of a child when the thread that started it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// It gets SIGTERM, where the system can do that.
    Parent,
    /// It goes on.
    None,
}

/// Gives the child a session and a process group of its own, and so no terminal to prompt on.
#[allow(unsafe_code)]
pub fn isolate(command: &mut Command, tie: Tie) {
    let parent = Pid::this();
    // SAFETY: between fork and exec the closure makes only system calls that are async-signal-safe,
    // and allocates nothing. The dispositions that it sets are the default, which runs no code.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            // A shell's background jobs and `nohup` ignore these, and children would inherit that.
            for ignored in
                [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGCHLD]
            {
                signal(ignored, SigHandler::SigDfl)?;
            }
            SigSet::empty().thread_set_mask()?;
            if tie == Tie::Parent {
                super::system::end_with(parent)?;
            }
            Ok(())
        });
    }
}
