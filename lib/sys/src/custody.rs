//! Being the parent of a command and of all that it starts.
//!
//! Custody takes over the whole process. It waits for every child, so the process cannot learn the
//! exit status of any other command meanwhile.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use grid_model::report::EndedBy;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getsid};
// nix's `waitpid` loses the status of a child that a real-time signal has ended.
use rustix::process::{WaitOptions, wait, waitpid};

use crate::os::{self, Lifetime};
use crate::process::{self, Identity, TOKEN_VARIABLE};

/// How often the process table is read for descendants, where orphans are not adopted.
const EMPTY_POLL: Duration = Duration::from_millis(100);

/// What happens to a command in custody, in this order.
#[derive(Debug)]
pub enum Change {
    /// The command itself has ended.
    Exited(ExitStatus),
    /// Everything that the command started has ended too.
    Emptied,
}

/// A running command and its descendants, which are called its members.
pub struct Custody {
    /// The command's pid, which is also the id of its session and of its process group.
    pid: u32,
    /// Whether the system makes the command's orphans children of this process.
    adopts_orphans: bool,
    /// The command's token as `NAME=value`. Where orphans are not adopted, they are found by it.
    token_assignment: Option<String>,
}

impl Custody {
    /// Starts the command in a session of its own. The child is returned only for its pipes.
    pub fn start(mut command: Command) -> io::Result<(Self, Child)> {
        os::isolate(&mut command, Lifetime::Independent);
        Self::spawn(command)
    }

    /// Like [`start`](Self::start), for a command whose stdin is to be its controlling terminal.
    pub fn start_on_terminal(mut command: Command) -> io::Result<(Self, Child)> {
        os::isolate(&mut command, Lifetime::Independent);
        os::set_controlling_terminal(&mut command);
        Self::spawn(command)
    }

    fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let adopts_orphans = os::adopt_orphans()?;
        let token_assignment = if adopts_orphans { None } else { token_assignment(&command) };
        let child = command.spawn()?;
        Ok((Self { pid: child.id(), adopts_orphans, token_assignment }, child))
    }

    /// Waits until no member is left, and reports each change. Call it on a thread of its own.
    pub fn reap(&self, report: impl Fn(Change)) {
        if self.adopts_orphans {
            // Every orphan becomes a child, so having no child proves that there is no descendant.
            while let Some((pid, status)) = wait_for_child(None) {
                if pid == self.pid {
                    report(Change::Exited(status));
                }
            }
        } else {
            // Any other child, such as `ps`, has a waiter of its own.
            if let Some((_, status)) = wait_for_child(Some(self.pid)) {
                report(Change::Exited(status));
            }
            while !self.members().is_ok_and(|members| members.is_empty()) {
                std::thread::sleep(EMPTY_POLL);
            }
        }
        report(Change::Emptied);
    }

    /// Ends all members. A process that is orphaned at that instant may be missed, so callers
    /// repeat this until they get [`Change::Emptied`].
    pub fn end(&self, grace: Duration) -> io::Result<Option<EndedBy>> {
        process::end(|| self.members(), grace)
    }

    /// Sends SIGINT to the command's process group, as Ctrl-C would.
    pub fn interrupt(&self) -> io::Result<()> {
        for member in self.members()? {
            if getpgid(Some(to_pid(member.pid))) == Ok(to_pid(self.pid)) {
                member.signal(Signal::SIGINT)?;
            }
        }
        Ok(())
    }

    /// The members that have left the command's session, as an agent's tools do.
    pub fn outside_session(&self) -> io::Result<Vec<Identity>> {
        let mut members = self.members()?;
        members.retain(|member| getsid(Some(to_pid(member.pid))) != Ok(to_pid(self.pid)));
        Ok(members)
    }

    /// The command and all that it has started.
    pub fn members(&self) -> io::Result<Vec<Identity>> {
        if let Some(descendants) = os::descendants()? {
            return process::identify(descendants);
        }
        let own_pid = std::process::id();
        let has_token = self.token_assignment.as_deref().map(os::has_variable);
        process::with_descendants(|row| {
            row.parent == own_pid
                || (!self.adopts_orphans && row.session == self.pid)
                || has_token.as_ref().is_some_and(|has_token| has_token(row.pid))
        })
    }
}

/// The token that the command will have in its environment, as `NAME=value`.
fn token_assignment(command: &Command) -> Option<String> {
    let token = match command.get_envs().find(|(name, _)| *name == TOKEN_VARIABLE) {
        Some((_, given)) => given?.to_owned(),
        // A guard's command inherits the guard's token.
        None => std::env::var_os(TOKEN_VARIABLE)?,
    };
    Some(format!("{TOKEN_VARIABLE}={}", token.display()))
}

/// Waits for the child with this pid to end, or with `None` for any child. Returns the child's pid
/// and status, or `None` if there is no such child.
fn wait_for_child(pid: Option<u32>) -> Option<(u32, ExitStatus)> {
    loop {
        let waited = match pid {
            Some(pid) => {
                let pid = rustix::process::Pid::from_raw(pid as i32)?;
                waitpid(Some(pid), WaitOptions::empty())
            }
            None => wait(WaitOptions::empty()),
        };
        match waited {
            Ok(Some((pid, status))) => {
                return Some((pid.as_raw_pid() as u32, ExitStatus::from_raw(status.as_raw())));
            }
            Ok(None) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}

fn to_pid(pid: u32) -> Pid {
    Pid::from_raw(pid as i32)
}
