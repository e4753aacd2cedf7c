//! Knowing which processes are ours, and the one function that sends signals.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use grid_model::report::EndedBy;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::lock::Lock;
use crate::os::{self, ProcessRow};
use crate::store;

/// The variable that every process of an attempt inherits.
pub const TOKEN_VARIABLE: &str = "GRID_INSTANCE_TOKEN";

/// How long a killed process may take to vanish before that is an error.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest pause between two looks at processes that are being ended.
const LONGEST_PAUSE: Duration = Duration::from_millis(40);

/// Names one process for good. A pid alone does not, since the system reuses pids.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    start: String,
    boot: String,
}

impl Identity {
    /// The process that has this pid now.
    pub fn of(pid: u32) -> io::Result<Option<Self>> {
        let Some(row) = os::process_row(pid)? else { return Ok(None) };
        Ok(Some(Self { pid, start: row.start, boot: os::boot_id()? }))
    }

    pub fn is_alive(&self) -> io::Result<bool> {
        Ok(self.state()?.is_some())
    }

    /// What the process is doing, or `None` if it is gone.
    pub fn state(&self) -> io::Result<Option<os::State>> {
        let is_this_boot = self.boot == os::boot_id()?;
        let Some(row) = os::process_row(self.pid)? else { return Ok(None) };
        let is_same_process = is_this_boot && row.start == self.start;
        Ok(is_same_process.then_some(row.state))
    }

    /// Whether the process has this start time, which another program took from `/proc` or `ps`.
    pub fn has_start(&self, start: &str) -> bool {
        self.start.split_whitespace().eq(start.split_whitespace())
    }

    /// Whether the process was started with this attempt's token.
    pub fn carries(&self, token: &str) -> bool {
        self.has_variable(&format!("{TOKEN_VARIABLE}={token}"))
    }

    /// Whether the process was started with this `NAME=value`.
    pub fn has_variable(&self, assignment: &str) -> bool {
        os::has_variable(assignment)(self.pid)
    }

    /// The process and its descendants.
    pub fn family(&self) -> io::Result<Vec<Self>> {
        with_descendants(|row| row.pid == self.pid && row.start == self.start)
    }

    /// The calling process's parent, then its grandparent, and so on.
    pub fn ancestors() -> impl Iterator<Item = Self> {
        let parent_of = |pid: &u32| {
            let row = os::process_row(*pid).ok().flatten()?;
            Some(row.parent)
        };
        std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of)
            .map_while(|pid| Self::of(pid).ok().flatten())
    }

    /// Signals this process, and never a later one with its pid.
    ///
    /// It is no error that the process has ended, or that we may not signal it. Callers look at
    /// what is left.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        let Err(error) = os::send_signal(self.pid, signal, || self.is_alive()) else {
            return Ok(());
        };
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ESRCH | Errno::EPERM) => Ok(()),
            _ => Err(error),
        }
    }
}

/// What proves that a process belongs to an attempt, even when its supervisor is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    /// The value of [`TOKEN_VARIABLE`] in the attempt's processes.
    pub token: String,
    pub agent: Option<Identity>,
    /// The attempt's folder, if the attempt is a batch job. Its processes are then on another host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<PathBuf>,
    /// Slurm's name for that job, by which it can be cancelled even if the folder is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
}

impl Mark {
    /// The mark of processes on this host.
    pub fn local(token: String, agent: Option<Identity>) -> Self {
        Self { token, agent, job: None, job_name: None }
    }

    /// The mark that a lock's last holder left as its note.
    ///
    /// A torn note counts as none. Only a power cut can tear one, and only before a batch job was
    /// submitted, and no process on this host outlives a power cut.
    pub fn in_lock(lock: &Path) -> anyhow::Result<Option<Self>> {
        Ok(serde_json::from_str(&Lock::read_note(lock)?).ok())
    }

    /// Whether the mark stands for a batch job whose exit has not been recorded.
    pub fn has_open_job(&self) -> anyhow::Result<bool> {
        let Some(dir) = &self.job else { return Ok(false) };
        // If the attempt was withdrawn, a later attempt may have its number and so its folder.
        let token = store::found(std::fs::read_to_string(dir.join("token")), dir)?;
        let is_same_attempt = token.is_some_and(|token| token.trim() == self.token);
        Ok(is_same_attempt && !store::exists(&dir.join("exit.json"))?)
    }

    /// The agent and its session, whatever carries the token, and all their descendants.
    pub fn processes(&self) -> io::Result<Vec<Identity>> {
        if self.job.is_some() {
            return Ok(Vec::new());
        }
        // The agent's pid names its session only while the agent lives. Later it may be reused.
        let session = match &self.agent {
            Some(agent) if agent.is_alive()? => Some(agent.pid),
            _ => None,
        };
        let assignment = format!("{TOKEN_VARIABLE}={}", self.token);
        let has_token = os::has_variable(&assignment);
        with_descendants(|row| Some(row.session) == session || has_token(row.pid))
    }
}

/// The processes that `is_root` picks, and their descendants, without the calling process.
pub(crate) fn with_descendants(is_root: impl Fn(&ProcessRow) -> bool) -> io::Result<Vec<Identity>> {
    let (mut found, mut rest): (Vec<_>, Vec<_>) =
        os::process_table()?.into_iter().partition(is_root);
    let mut next = 0;
    while next < found.len() {
        let parent = found[next].pid;
        found.extend(rest.extract_if(.., |row| row.parent == parent));
        next += 1;
    }
    identify(found)
}

/// The identity of each row, without the calling process.
pub(crate) fn identify(rows: Vec<ProcessRow>) -> io::Result<Vec<Identity>> {
    let boot = os::boot_id()?;
    let identities = rows
        .into_iter()
        .filter(|row| row.pid != std::process::id())
        .map(|row| Identity { pid: row.pid, start: row.start, boot: boot.clone() });
    Ok(identities.collect())
}

/// The session that our child leads. Its number cannot be reused while any member is left.
pub(crate) fn session_of_child(pid: u32) -> io::Result<Vec<Identity>> {
    with_descendants(|row| row.session == pid)
}

/// Ends all processes that `find` finds: SIGTERM, then the grace, then SIGKILL.
///
/// Returns once none is left, with the strongest signal that it took, or `None` if there were none.
pub fn end(
    find: impl Fn() -> io::Result<Vec<Identity>>,
    grace: Duration,
) -> io::Result<Option<EndedBy>> {
    let began = Instant::now();
    // A process whose parent dies may no longer be found, so those found once are remembered.
    let mut remaining = HashSet::<Identity>::new();
    let mut ended_by = None;
    let mut pause = Duration::from_millis(1);
    loop {
        remaining.retain(|process| process.is_alive().unwrap_or(true));
        // Even with no grace, SIGTERM comes first.
        let is_grace_over = began.elapsed() >= grace && ended_by.is_some();
        if is_grace_over {
            remaining.extend(find()?);
        } else if remaining.is_empty() {
            // While a process is winding down, what it starts is left to work.
            for process in find()? {
                process.signal(Signal::SIGTERM)?;
                // A stopped process acts on no signal but SIGKILL until it is continued.
                process.signal(Signal::SIGCONT)?;
                remaining.insert(process);
            }
        }
        let Some(survivor) = remaining.iter().next() else { return Ok(ended_by) };
        if began.elapsed() > grace.saturating_add(KILL_TIMEOUT) {
            return Err(io::Error::other(format!("process {} cannot be ended", survivor.pid)));
        }
        if is_grace_over {
            for process in &remaining {
                process.signal(Signal::SIGKILL)?;
            }
            ended_by = Some(EndedBy::Sigkill);
        } else {
            ended_by = Some(EndedBy::Sigterm);
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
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
