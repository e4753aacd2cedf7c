//! Starting a child apart from our terminal, or on one of its own. This is the only `unsafe` in grid.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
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

/// Makes the terminal on an isolated child's stdin its controlling terminal.
#[allow(unsafe_code)]
pub(crate) fn give_terminal(command: &mut Command) {
    // SAFETY: the closure makes one system call, which is async-signal-safe.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?));
    }
}

/// Makes each read from a pseudo-terminal's master start with a byte: zero before data, and
/// otherwise flags, the lowest of which says that the program threw away input unread.
#[allow(unsafe_code)]
pub fn report_discarded_input(master: BorrowedFd) -> io::Result<()> {
    let on: nix::libc::c_int = 1;
    // SAFETY: TIOCPKT reads one int through the pointer, which outlives the call.
    let result =
        unsafe { nix::libc::ioctl(master.as_raw_fd(), nix::libc::TIOCPKT as _, &raw const on) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
