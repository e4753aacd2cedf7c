//! Being the parent of a command and of all that it starts.
//!
//! Custody takes over the whole process: it waits for every child, so the process learns the exit
//! status of no other command meanwhile.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use grid_model::report::EndedBy;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getsid};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait, waitpid};

use crate::os::{self, Lifetime};
use crate::process::{self, Identity, TOKEN_VARIABLE};

/// What happens to a command in custody, in this order.
#[derive(Debug)]
pub enum Change {
    /// The command itself has ended.
    Exited(ExitStatus),
    /// So has everything that it started.
    Emptied,
}

pub struct Custody {
    pid: u32,
    adopts: bool,
    /// The command's token as `NAME=value`. Where orphans are not adopted, it finds them.
    mark: Option<String>,
}

impl Custody {
    /// Starts the command in a session of its own. The child is returned for its pipes alone.
    pub fn start(mut command: Command) -> io::Result<(Self, Child)> {
        os::isolate(&mut command, Lifetime::Independent);
        Self::spawn(command)
    }

    /// Like [`start`](Self::start), for a command whose stdin is to be its controlling terminal.
    pub fn start_on_terminal(mut command: Command) -> io::Result<(Self, Child)> {
        os::isolate(&mut command, Lifetime::Independent);
        os::give_terminal(&mut command);
        Self::spawn(command)
    }

    fn spawn(mut command: Command) -> io::Result<(Self, Child)> {
        let adopts = os::adopt_orphans()?;
        let given = command.get_envs().find(|(name, _)| *name == TOKEN_VARIABLE);
        // A guard's command inherits the guard's.
        let token = given
            .map_or_else(|| std::env::var_os(TOKEN_VARIABLE), |(_, value)| value.map(Into::into));
        let mark =
            token.filter(|_| !adopts).map(|token| format!("{TOKEN_VARIABLE}={}", token.display()));
        let child = command.spawn()?;
        Ok((Self { pid: child.id(), adopts, mark }, child))
    }

    /// Waits for children until there are none, and tells what happens. Runs on a thread of its own.
    pub fn reap(&self, tell: impl Fn(Change)) {
        // Where orphans are not adopted, any other child has a waiter of its own, as `ps` does.
        let only = rustix::process::Pid::from_raw(self.pid as i32).filter(|_| !self.adopts);
        let options = WaitOptions::empty();
        loop {
            match only.map_or_else(|| wait(options), |pid| waitpid(Some(pid), options)) {
                Ok(Some((pid, status))) if pid.as_raw_pid() as u32 == self.pid => {
                    tell(Change::Exited(std::os::unix::process::ExitStatusExt::from_raw(
                        status.as_raw(),
                    )));
                    if !self.adopts {
                        break;
                    }
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => break,
            }
        }
        // Where orphans are adopted, having no child proves that there is no descendant.
        while !self.adopts && !self.members().is_ok_and(|members| members.is_empty()) {
            std::thread::sleep(Duration::from_millis(100));
        }
        tell(Change::Emptied);
    }

    /// Ends the command and all that it started. One that is being orphaned just then may be missed,
    /// so callers do it again until they are told [`Change::Emptied`].
    pub fn end(&self, grace: Duration) -> io::Result<Option<EndedBy>> {
        process::end(|| self.members(), grace)
    }

    /// Sends SIGINT to the command's process group, as Ctrl-C would.
    pub fn interrupt(&self) -> io::Result<()> {
        let group = Ok(Pid::from_raw(self.pid as i32));
        let is_in_group =
            |member: &&Identity| getpgid(Some(Pid::from_raw(member.pid as i32))) == group;
        self.members()?
            .iter()
            .filter(is_in_group)
            .try_for_each(|member| member.signal(Signal::SIGINT))
    }

    /// The processes that have left the command's own session, as agents' tools do.
    pub fn outside_session(&self) -> io::Result<Vec<Identity>> {
        let mut members = self.members()?;
        members.retain(|member| {
            getsid(Some(Pid::from_raw(member.pid as i32))) != Ok(Pid::from_raw(self.pid as i32))
        });
        Ok(members)
    }

    fn members(&self) -> io::Result<Vec<Identity>> {
        if let Some(descendants) = os::descendants()? {
            return process::identify(descendants);
        }
        let me = std::process::id();
        let carries = self.mark.as_deref().map(os::carriers);
        process::family(|entry| {
            entry.parent == me
                || !self.adopts && entry.session == self.pid
                || carries.as_ref().is_some_and(|carries| carries(entry.pid))
        })
    }
}
