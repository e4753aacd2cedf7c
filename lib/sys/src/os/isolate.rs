//! The only `unsafe` in grid. Most of it runs in a new child, before its program starts.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, setsid};

/// What becomes of a child when the thread that started it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// The child gets SIGTERM, where the system can do that.
    EndsWithParent,
    /// The child goes on.
    Independent,
}

/// Gives the child a session and a process group of its own, and so no terminal to prompt on. It
/// inherits no descriptor but its stdin, stdout and stderr.
#[allow(unsafe_code)]
pub fn isolate(command: &mut Command, lifetime: Lifetime) {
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
            close_descriptors_on_exec();
            if lifetime == Lifetime::EndsWithParent {
                super::system::end_with_parent(parent)?;
            }
            Ok(())
        });
    }
}

/// Our caller may have left a pipe or a lock open, which a child would hold for as long as it lives.
#[allow(unsafe_code)]
fn close_descriptors_on_exec() {
    // SAFETY: the call takes no pointer, and closes nothing until the next program starts.
    #[cfg(all(target_os = "linux", not(feature = "posix")))]
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } == 0
    {
        return;
    }
    for descriptor in 3..1024 {
        // SAFETY: the same holds here, and a number that is not open gives only an error.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Makes the terminal on an isolated child's stdin its controlling terminal.
#[allow(unsafe_code)]
pub(crate) fn set_controlling_terminal(command: &mut Command) {
    // SAFETY: the closure makes one system call, which is async-signal-safe.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?));
    }
}

/// Makes each read from a pseudo-terminal's master start with a byte: zero before data, and
/// otherwise flags, the lowest of which says that the program threw away input unread.
#[allow(unsafe_code)]
pub fn report_discarded_input(master: BorrowedFd) -> io::Result<()> {
    let on: libc::c_int = 1;
    // SAFETY: TIOCPKT reads one int through the pointer, which outlives the call.
    let result = unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCPKT as _, &raw const on) };
    nix::errno::Errno::result(result)?;
    Ok(())
}
