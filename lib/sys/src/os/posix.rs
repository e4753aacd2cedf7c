//! Any other Unix: `ps` and polling. `linux.rs` says what each function is for.
//!
//! Nothing adopts orphans here, so a process that both leaves the agent's session and loses its
//! parent is found only where `ps` shows its environment.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

use super::rows::{Activity, FolderChange, ProcessRow, State};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// For how long the cached table is trusted about a pid that is still in use. Running `ps` for each
/// signal would be slower than a tree that keeps forking.
const CACHE_LIFETIME: Duration = Duration::from_millis(50);

struct CachedTable {
    read_at: Instant,
    rows: Vec<ProcessRow>,
}

static CACHED_TABLE: Mutex<Option<CachedTable>> = Mutex::new(None);

pub(crate) fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// Does nothing, since the system has no such signal. See [`on_parent_exit`].
pub(super) fn end_with_parent(_parent: Pid) -> nix::Result<()> {
    Ok(())
}

/// Starts a thread that polls for the end of this process's parent, and then runs the callback.
pub(crate) fn on_parent_exit(callback: impl FnOnce() + Send + 'static) {
    let parent = Pid::parent();
    std::thread::spawn(move || {
        while Pid::parent() == parent {
            std::thread::sleep(POLL_INTERVAL);
        }
        callback();
    });
}

pub(crate) fn adopt_orphans() -> io::Result<bool> {
    Ok(false)
}

/// Start times are calendar times here, so they differ between boots without an id.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(String::new())
}

/// Mounts have no numbers here, so the device's stands in.
pub(crate) fn mount_number(path: &Path) -> io::Result<u64> {
    Ok(path.metadata()?.dev())
}

/// The words of each line that `ps` prints, except the line about `ps` itself.
fn ps(args: &[&str]) -> io::Result<Vec<Vec<String>>> {
    // Another thread's `ps` would be listed as our child, and be ended with the rest.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    // In the C locale ps would replace each byte that is not ASCII.
    let command = duct::cmd("/bin/ps", args).full_env([("LC_ALL", "C.UTF-8"), ("TZ", "UTC")]);
    let child = command.stdin_null().stdout_capture().stderr_null().start()?;
    let pid_of_ps = child.pids()[0].to_string();
    let listing = String::from_utf8_lossy(&child.into_output()?.stdout).into_owned();
    let lines = listing
        .lines()
        .map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
        .filter(|words| words.first() != Some(&pid_of_ps));
    Ok(lines.collect())
}

pub(crate) fn process_table() -> io::Result<Vec<ProcessRow>> {
    let lines = ps(&["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="])?;
    let rows: Vec<_> = lines.iter().filter_map(|words| parse_row(words)).collect();
    if rows.is_empty() {
        return Err(io::Error::other("ps listed no process"));
    }
    let cached = CachedTable { read_at: Instant::now(), rows: rows.clone() };
    *CACHED_TABLE.lock().unwrap_or_else(PoisonError::into_inner) = Some(cached);
    Ok(rows)
}

fn parse_row(words: &[String]) -> Option<ProcessRow> {
    let [pid, parent, state, start @ ..] = words else { return None };
    if state.starts_with('Z') {
        return None;
    }
    let pid: u32 = pid.parse().ok()?;
    let session = getsid(Some(Pid::from_raw(pid as i32))).ok()?;
    Some(ProcessRow {
        pid,
        parent: parent.parse().ok()?,
        session: session.as_raw() as u32,
        start: start.join(" "),
        state: State::from_letters(state),
    })
}

pub(crate) fn process_row(pid: u32) -> io::Result<Option<ProcessRow>> {
    if getsid(Some(Pid::from_raw(pid as i32))) == Err(Errno::ESRCH) {
        return Ok(None);
    }
    if let Some(row) = cached_row(pid) {
        return Ok(Some(row));
    }
    Ok(process_table()?.into_iter().find(|row| row.pid == pid))
}

fn cached_row(pid: u32) -> Option<ProcessRow> {
    let cached = CACHED_TABLE.lock().unwrap_or_else(PoisonError::into_inner);
    let table = cached.as_ref()?;
    if table.read_at.elapsed() >= CACHE_LIFETIME {
        return None;
    }
    table.rows.iter().find(|row| row.pid == pid).cloned()
}

pub(crate) fn descendants() -> io::Result<Option<Vec<ProcessRow>>> {
    Ok(None)
}

/// The returned test runs `ps` once, at its first call.
pub(crate) fn has_variable(assignment: &str) -> impl Fn(u32) -> bool {
    let pids = LazyCell::new(move || {
        // A value such as a path may have spaces.
        let wanted: Vec<&str> = assignment.split_whitespace().collect();
        ps(&["axeww", "-o", "pid=", "-o", "command="])
            .unwrap_or_default()
            .iter()
            .filter(|words| words.windows(wanted.len()).any(|run| run == wanted))
            .filter_map(|words| words[0].parse().ok())
            .collect::<HashSet<u32>>()
    });
    move |pid| pids.contains(&pid)
}

/// The command line of each process. `ps` does not report working directories.
pub fn activities() -> io::Result<Vec<Activity>> {
    let lines = ps(&["-A", "-o", "pid=", "-o", "args="])?;
    Ok(lines.iter().filter_map(|words| parse_activity(words)).collect())
}

fn parse_activity(words: &[String]) -> Option<Activity> {
    let (pid, argv) = words.split_first()?;
    Some(Activity { pid: pid.parse().ok()?, argv: argv.into(), dir: None })
}

pub fn working_folders() -> io::Result<Vec<PathBuf>> {
    // In the C locale lsof would escape each byte of a name that is not ASCII.
    let lsof = duct::cmd!("lsof", "-w", "-d", "cwd", "-F", "n").env("LC_ALL", "C.UTF-8");
    let listing = lsof.stdin_null().unchecked().read()?;
    Ok(listing.lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect())
}

/// Finds none, since `ps` does not report open files.
pub fn files_open_in(_program: &str) -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn send_signal(
    pid: u32,
    signal: Signal,
    is_intended: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    if is_intended()? {
        kill(Pid::from_raw(pid as i32), signal)?;
    }
    Ok(())
}

/// Wakes a waiter at intervals, so callers look at the files each time.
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

/// Folders cannot be watched here, so this type has no values.
pub(super) enum FolderWatches {}

impl FolderWatches {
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

    pub(super) fn read(&self) -> Option<Vec<FolderChange<FolderId>>> {
        match *self {}
    }
}
