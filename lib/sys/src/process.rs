//! Knowing which processes are ours, and the one door through which signals are sent.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use grid_model::report::EndedBy;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::os::{self, Entry};
use crate::{Lock, store};

/// The variable that every process of an attempt inherits.
pub const TOKEN_VARIABLE: &str = "GRID_INSTANCE_TOKEN";

/// How long a killed process may take to vanish before that is an error.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// One process for all time. A pid alone may have passed to a stranger.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    start: String,
    boot: String,
}

impl Identity {
    /// The process that has this pid now.
    pub fn of(pid: u32) -> io::Result<Option<Self>> {
        let Some(entry) = os::entry(pid)? else { return Ok(None) };
        Ok(Some(Self { pid, start: entry.start, boot: os::boot_id()? }))
    }

    pub fn is_alive(&self) -> io::Result<bool> {
        Ok(self.state()?.is_some())
    }

    /// What it is doing, unless it is gone.
    pub fn state(&self) -> io::Result<Option<os::State>> {
        let is_this_boot = self.boot == os::boot_id()?;
        let entry = os::entry(self.pid)?.filter(|entry| is_this_boot && entry.start == self.start);
        Ok(entry.map(|entry| entry.state))
    }

    /// Whether it started when another program says so, in the words of `/proc` or of `ps`.
    pub fn has_start(&self, start: &str) -> bool {
        self.start.split_whitespace().eq(start.split_whitespace())
    }

    /// Whether it was started with this attempt's token.
    pub fn carries(&self, token: &str) -> bool {
        self.has_variable(&format!("{TOKEN_VARIABLE}={token}"))
    }

    /// Whether it was started with this `NAME=value`.
    pub fn has_variable(&self, assignment: &str) -> bool {
        os::carriers(assignment)(self.pid)
    }

    /// It and its descendants.
    pub fn family(&self) -> io::Result<Vec<Self>> {
        family(|entry| entry.pid == self.pid && entry.start == self.start)
    }

    /// This process's parent, that one's, and so on.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        let parent = |pid: &u32| Some(os::entry(*pid).ok()??.parent);
        std::iter::successors(Some(std::os::unix::process::parent_id()), parent)
            .map_while(|pid| Self::of(pid).ok()?)
    }

    /// Signals this very process. That it has ended, or is beyond our rights, is no error: callers
    /// judge by what is left.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match os::send(self.pid, signal, || self.is_alive()) {
            Err(error)
                if matches!(
                    error.raw_os_error().map(Errno::from_raw),
                    Some(Errno::ESRCH | Errno::EPERM)
                ) =>
            {
                Ok(())
            }
            result => result,
        }
    }
}

/// What proves that a process belongs to an attempt, even when its supervisor is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub token: String,
    pub agent: Option<Identity>,
    /// The attempt's folder, if it is a batch job, whose processes are another host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<PathBuf>,
}

impl Mark {
    /// The mark of processes on this host.
    pub fn local(token: String, agent: Option<Identity>) -> Self {
        Self { token, agent, job: None }
    }

    /// The mark that a lock's last holder left. One is torn only by a power cut, before a job was
    /// submitted, and no process here outlives that.
    pub fn in_lock(lock: &Path) -> anyhow::Result<Option<Self>> {
        Ok(serde_json::from_str(&Lock::read_note(lock)?).ok())
    }

    /// Whether it stands for a batch job whose exit has not been recorded.
    pub fn has_open_job(&self) -> anyhow::Result<bool> {
        let Some(dir) = &self.job else { return Ok(false) };
        // An attempt that was withdrawn leaves its number to a later one.
        let token = store::found(std::fs::read_to_string(dir.join("token")), dir)?;
        Ok(token.is_some_and(|token| token.trim() == self.token)
            && !store::exists(&dir.join("exit.json"))?)
    }

    /// The agent and its session, whatever carries the token, and all their descendants.
    pub fn processes(&self) -> io::Result<Vec<Identity>> {
        if self.job.is_some() {
            return Ok(Vec::new());
        }
        let assignment = format!("{TOKEN_VARIABLE}={}", self.token);
        // A session's number is the agent's only while the agent lives.
        let session = match &self.agent {
            Some(agent) if agent.is_alive()? => Some(agent.pid),
            _ => None,
        };
        let carries = os::carriers(&assignment);
        family(|entry| Some(entry.session) == session || carries(entry.pid))
    }
}

/// The processes that `is_root` picks, and their descendants. Never this process.
pub(crate) fn family(is_root: impl Fn(&Entry) -> bool) -> io::Result<Vec<Identity>> {
    let (mut found, mut rest): (Vec<_>, Vec<_>) = os::table()?.into_iter().partition(is_root);
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|entry| entry.pid) {
        found.extend(rest.extract_if(.., |entry| entry.parent == parent));
        next += 1;
    }
    identify(found)
}

/// Knows each row for all time. Leaves out this process.
pub(crate) fn identify(rows: Vec<Entry>) -> io::Result<Vec<Identity>> {
    let boot = os::boot_id()?;
    let others = rows.into_iter().filter(|entry| entry.pid != std::process::id());
    Ok(others
        .map(|entry| Identity { pid: entry.pid, start: entry.start, boot: boot.clone() })
        .collect())
}

/// The session that our child leads. Its number cannot be reused while any member is left.
pub(crate) fn session_of_child(pid: u32) -> io::Result<Vec<Identity>> {
    family(|entry| entry.session == pid)
}

/// Ends all that `find` finds: SIGTERM, the grace, then SIGKILL. Returns once none is left, with
/// the strongest signal that it took.
pub fn end(
    find: impl Fn() -> io::Result<Vec<Identity>>,
    grace: Duration,
) -> io::Result<Option<EndedBy>> {
    let began = Instant::now();
    let (mut seen, mut ended_by) = (HashSet::<Identity>::new(), None);
    let mut pause = Duration::from_millis(1);
    loop {
        // One whose parent has died since may no longer be found, but is known.
        seen.retain(|process| process.is_alive().unwrap_or(true));
        let late = began.elapsed() >= grace && ended_by.is_some();
        // What a process starts while it winds down is left to work until the grace is over.
        if seen.is_empty() || late {
            for process in find()? {
                if !late {
                    process.signal(Signal::SIGTERM)?;
                    // A stopped process acts on no signal but SIGKILL until it is continued.
                    process.signal(Signal::SIGCONT)?;
                }
                seen.insert(process);
            }
        }
        let Some(survivor) = seen.iter().next() else { return Ok(ended_by) };
        if began.elapsed() > grace.saturating_add(KILL_PATIENCE) {
            return Err(io::Error::other(format!("process {} cannot be ended", survivor.pid)));
        }
        if late {
            seen.iter().try_for_each(|process| process.signal(Signal::SIGKILL))?;
        }
        ended_by = Some(if late { EndedBy::Sigkill } else { EndedBy::Sigterm });
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(40));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stranger_with_a_recorded_pid_gets_no_signal() {
        let stranger = duct::cmd!("sleep", "300").unchecked().start().unwrap();
        let real = Identity::of(stranger.pids()[0]).unwrap().unwrap();
        let earlier = Identity { start: "1".into(), ..real.clone() };
        let before_reboot = Identity { boot: "other".into(), ..real.clone() };
        for recorded in [earlier, before_reboot] {
            assert!(!recorded.is_alive().unwrap());
            recorded.signal(Signal::SIGKILL).unwrap();
            assert_eq!(Mark::local("none".into(), Some(recorded)).processes().unwrap(), []);
        }
        real.signal(Signal::SIGTERM).unwrap();
        let status = stranger.wait().unwrap().status;
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&status),
            Some(Signal::SIGTERM as i32)
        );
    }
}
