//! Any other Unix: `ps` and polling.
//!
//! Nothing adopts orphans here, so a process that both leaves the agent's session and loses its
//! parent is found only where `ps` shows its environment.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

use super::{Activity, Entry, State};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// For how long a listing says who has a pid that is still in use. A run of `ps` for each signal
/// would be slower than a tree that keeps forking.
const FRESH: Duration = Duration::from_millis(50);

static LATEST: Mutex<Option<(Instant, Vec<Entry>)>> = Mutex::new(None);

pub(crate) fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub(super) fn end_with(_parent: Pid) -> nix::Result<()> {
    Ok(())
}

/// No signal comes when the parent ends, so a thread looks.
pub fn on_parents_end(tell: impl FnOnce() + Send + 'static) {
    let parent = Pid::parent();
    std::thread::spawn(move || {
        while Pid::parent() == parent {
            std::thread::sleep(POLL_INTERVAL);
        }
        tell();
    });
}

pub(crate) fn adopt_orphans() -> io::Result<bool> {
    Ok(false)
}

/// Start times are calendar times here, so they need no boot to be told apart.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(String::new())
}

/// The words of each row that `ps` prints, but for its own row.
fn ps(args: &[&str]) -> io::Result<Vec<Vec<String>>> {
    // Another thread's `ps` would be listed as our child, and be ended with the rest.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let command = duct::cmd("/bin/ps", args).full_env([("LC_ALL", "C"), ("TZ", "UTC")]);
    let child = command.stdin_null().stdout_capture().stderr_null().start()?;
    let own = child.pids()[0].to_string();
    let listing = String::from_utf8_lossy(&child.into_output()?.stdout).into_owned();
    let rows =
        listing.lines().map(|row| row.split_whitespace().map(String::from).collect::<Vec<_>>());
    Ok(rows.filter(|row| row.first() != Some(&own)).collect())
}

pub(crate) fn table() -> io::Result<Vec<Entry>> {
    let rows = ps(&["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="])?;
    let entry = |row: Vec<String>| {
        let [pid, parent, state, start @ ..] = &row[..] else { return None };
        let pid: u32 = pid.parse().ok().filter(|_| !state.starts_with('Z'))?;
        let session = getsid(Some(Pid::from_raw(pid as i32))).ok()?.as_raw() as u32;
        Some(Entry {
            pid,
            parent: parent.parse().ok()?,
            session,
            start: start.join(" "),
            state: State::of(state),
        })
    };
    let table: Vec<_> = rows.into_iter().filter_map(entry).collect();
    if table.is_empty() {
        return Err(io::Error::other("ps listed no process"));
    }
    *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), table.clone()));
    Ok(table)
}

pub(crate) fn entry(pid: u32) -> io::Result<Option<Entry>> {
    if getsid(Some(Pid::from_raw(pid as i32))) == Err(Errno::ESRCH) {
        return Ok(None);
    }
    let find = |table: &[Entry]| table.iter().find(|entry| entry.pid == pid).cloned();
    let latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let known = latest.iter().find(|(at, _)| at.elapsed() < FRESH).and_then(|(_, all)| find(all));
    drop(latest);
    Ok(if known.is_some() { known } else { find(&table()?) })
}

pub(crate) fn descendants() -> io::Result<Option<Vec<Entry>>> {
    Ok(None)
}

/// Says which processes have this `NAME=value`, from one listing that is taken at the first question.
pub(crate) fn carriers(assignment: &str) -> impl Fn(u32) -> bool {
    let pids = LazyCell::new(move || {
        let rows = ps(&["axeww", "-o", "pid=", "-o", "command="]).unwrap_or_default();
        let marked = rows.iter().filter(|row| row.iter().any(|word| word == assignment));
        marked.filter_map(|row| row[0].parse().ok()).collect::<HashSet<u32>>()
    });
    move |pid| pids.contains(&pid)
}

pub fn activities() -> io::Result<Vec<Activity>> {
    let activity = |row: Vec<String>| {
        let (pid, argv) = row.split_first()?;
        Some(Activity { pid: pid.parse().ok()?, argv: argv.into(), dir: None })
    };
    Ok(ps(&["-A", "-o", "pid=", "-o", "args="])?.into_iter().filter_map(activity).collect())
}

/// `ps` does not tell.
pub fn files_open_in(_program: &str) -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn send(
    pid: u32,
    signal: Signal,
    is_meant: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    if is_meant()? { Ok(kill(Pid::from_raw(pid as i32), signal)?) } else { Ok(()) }
}

/// Wakes a waiter now and then. Callers look again whatever woke them.
pub struct Watch;

impl Watch {
    pub fn new(_dirs: &[&Path]) -> Self {
        Self
    }

    pub fn wait(&self, at_most: Duration) {
        std::thread::sleep(at_most.min(POLL_INTERVAL));
    }
}

pub(super) type FolderId = u32;

/// There are no notifications of changes here, so there is no value of this.
pub(super) enum Folders {}

impl Folders {
    pub(super) fn new() -> Option<Self> {
        None
    }

    pub(super) fn add(&self, _dir: &Path) -> io::Result<FolderId> {
        match *self {}
    }

    pub(super) fn remove(&self, _folder: FolderId) {}

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub(super) fn read(&self) -> Option<Vec<(FolderId, Option<OsString>)>> {
        match *self {}
    }
}
