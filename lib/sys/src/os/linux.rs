//! Linux: `/proc`, pidfds, subreapers and inotify.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
// nix has no statx and no pidfds.
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};

use super::rows::{Activity, FolderChange, ProcessRow, State};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The most reads of inotify in one go, so that a writer that never pauses cannot hold the reader.
const MAX_READS: usize = 1024;

/// A nameless file in memory, so that commands can be run on a full disk.
pub(crate) fn scratch_file() -> io::Result<File> {
    Ok(memfd_create("grid", MFdFlags::MFD_CLOEXEC)?.into())
}

/// Asks for SIGTERM when `parent` ends, and fails if it has ended already.
pub(super) fn end_with_parent(parent: Pid) -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if Pid::parent() == parent { Ok(()) } else { Err(Errno::ESRCH) }
}

/// Does nothing, since [`end_with_parent`] has arranged for a signal.
pub(crate) fn on_parent_exit(_callback: impl FnOnce() + Send + 'static) {}

/// Makes orphans among our descendants our children, and says whether the system can.
pub(crate) fn adopt_orphans() -> io::Result<bool> {
    prctl::set_child_subreaper(true)?;
    Ok(true)
}

/// Tells this boot from others, since start times count from the boot.
pub(crate) fn boot_id() -> io::Result<String> {
    static BOOT_ID: OnceLock<String> = OnceLock::new();
    if let Some(id) = BOOT_ID.get() {
        return Ok(id.clone());
    }
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(BOOT_ID.get_or_init(|| id.trim().into()).clone())
}

/// The number of the mount that holds `path`. From Linux 6.8 on, no two mounts of one boot share it.
pub(crate) fn mount_number(path: &Path) -> io::Result<u64> {
    const STATX_MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);
    match statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID | STATX_MNT_ID_UNIQUE) {
        Ok(status) => Ok(status.stx_mnt_id),
        // Old kernels lack the call, and some containers forbid it.
        Err(_) => Ok(fs::metadata(path)?.dev()),
    }
}

/// The row of the live process that has this pid.
pub(crate) fn process_row(pid: u32) -> io::Result<Option<ProcessRow>> {
    let stat = match fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat,
        Err(error) if is_gone_or_hidden(&error) => return Ok(None),
        Err(error) => return Err(error),
    };
    // The program's name comes first, in parentheses, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit(')').next().unwrap_or("").split_whitespace().collect();
    let unknown_form = || io::Error::other(format!("/proc/{pid}/stat has an unknown form"));
    let Some([state, parent, _, session]) = fields.get(..4) else { return Err(unknown_form()) };
    let Some([threads, _, start]) = fields.get(17..20) else { return Err(unknown_form()) };
    // A process whose first thread has ended shows as a zombie while its other threads run on.
    let is_zombie = *state == "Z" && matches!(*threads, "0" | "1");
    if is_zombie || *state == "X" {
        return Ok(None);
    }
    Ok(Some(ProcessRow {
        pid,
        parent: parent.parse().unwrap_or(0),
        session: session.parse().unwrap_or(0),
        start: (*start).into(),
        state: State::from_letters(state),
    }))
}

/// With `hidepid`, other users' processes can be listed but not read.
fn is_gone_or_hidden(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
        || error.raw_os_error() == Some(Errno::ESRCH as i32)
}

fn pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

pub(crate) fn process_table() -> io::Result<Vec<ProcessRow>> {
    let mut table = Vec::new();
    for pid in pids()? {
        if let Some(row) = process_row(pid)? {
            table.push(row);
        }
    }
    Ok(table)
}

/// The calling process's descendants, or `None` if the kernel does not list children. A process
/// whose parent ends during the walk may be missed.
pub(crate) fn descendants() -> io::Result<Option<Vec<ProcessRow>>> {
    if !Path::new("/proc/thread-self/children").exists() {
        return Ok(None);
    }
    let own_pid = std::process::id();
    let mut found = Vec::new();
    let mut parents = vec![own_pid];
    while let Some(parent) = parents.pop() {
        for pid in children(parent) {
            let Some(child) = process_row(pid)? else { continue };
            // Since it was listed, the child may have been adopted, or its pid may have been reused.
            if child.parent == parent || child.parent == own_pid {
                parents.push(pid);
                found.push(child);
            }
        }
    }
    Ok(Some(found))
}

/// The children of all of a process's threads.
fn children(parent: u32) -> Vec<u32> {
    let Ok(threads) = fs::read_dir(format!("/proc/{parent}/task")) else { return Vec::new() };
    let mut children = Vec::new();
    for thread in threads.flatten() {
        let pids = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(pids.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok()));
    }
    children
}

/// Returns a test of whether the process with a given pid was started with this `NAME=value`.
pub(crate) fn has_variable(assignment: &str) -> impl Fn(u32) -> bool {
    move |pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|found| found == assignment.as_bytes())
    }
}

/// The command line and working directory of each process that this user may look at.
pub fn activities() -> io::Result<Vec<Activity>> {
    Ok(pids()?.filter_map(activity).collect())
}

/// The working directory of each process that this user may look at.
pub fn working_folders() -> io::Result<Vec<PathBuf>> {
    Ok(pids()?.filter_map(|pid| fs::read_link(format!("/proc/{pid}/cwd")).ok()).collect())
}

fn activity(pid: u32) -> Option<Activity> {
    let dir = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let argv =
        String::from_utf8_lossy(&command_line).split_terminator('\0').map(String::from).collect();
    Some(Activity { pid, argv, dir: Some(dir) })
}

/// The files that are open in each process whose name starts with `program`.
pub fn files_open_in(program: &str) -> Vec<PathBuf> {
    let Ok(pids) = pids() else { return Vec::new() };
    let mut files = Vec::new();
    for pid in pids {
        if let Ok(name) = fs::read(format!("/proc/{pid}/comm"))
            && name.starts_with(program.as_bytes())
            && let Ok(links) = fs::read_dir(format!("/proc/{pid}/fd"))
        {
            files.extend(links.flatten().filter_map(|link| fs::read_link(link.path()).ok()));
        }
    }
    files
}

/// Signals `pid` if `is_intended` says that it is still the right process. The pidfd is taken
/// first, so that the process that was checked is the one that gets the signal.
pub(crate) fn send_signal(
    pid: u32,
    signal: Signal,
    is_intended: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    let target = rustix::process::Pid::from_raw(pid as i32).ok_or(ErrorKind::InvalidInput)?;
    let pidfd = pidfd_open(target, PidfdFlags::empty());
    if !is_intended()? {
        return Ok(());
    }
    if let Ok(pidfd) = pidfd
        && let Some(signal) = rustix::process::Signal::from_named_raw(signal as i32)
    {
        return Ok(pidfd_send_signal(pidfd, signal)?);
    }
    // Old kernels and some container profiles have no pidfds.
    Ok(kill(Pid::from_raw(pid as i32), signal)?)
}

fn new_inotify() -> Option<Inotify> {
    Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()
}

/// Wakes a waiter when files change in some folders. It may also wake for nothing, so callers look
/// at the files each time.
pub struct Watch(Option<Inotify>);

impl Watch {
    /// Where the user's inotify instances are used up, the watch polls instead.
    pub fn new(dirs: &[&Path]) -> Self {
        let Some(inotify) = new_inotify() else { return Self(None) };
        let changes =
            AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DELETE;
        for dir in dirs {
            if inotify.add_watch(*dir, changes).is_err() {
                return Self(None);
            }
        }
        Self(Some(inotify))
    }

    pub fn wait(&self, at_most: Duration) {
        let Some(inotify) = &self.0 else {
            std::thread::sleep(at_most.min(POLL_INTERVAL));
            return;
        };
        let timeout = PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX);
        let _ = poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], timeout);
        let _ = inotify.read_events();
    }
}

pub(super) type FolderId = WatchDescriptor;

/// Reports which names have changed in some folders.
pub(super) struct FolderWatches(Inotify);

impl FolderWatches {
    pub(super) fn new() -> Option<Self> {
        new_inotify().map(Self)
    }

    pub(super) fn add(&self, dir: &Path) -> io::Result<FolderId> {
        let names = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE;
        let contents = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_ATTRIB;
        let folder_itself = AddWatchFlags::IN_MOVE_SELF | AddWatchFlags::IN_ONLYDIR;
        Ok(self.0.add_watch(dir, names | contents | folder_itself)?)
    }

    pub(super) fn remove(&self, folder: FolderId) {
        let _ = self.0.rm_watch(folder);
    }

    /// A descriptor that is readable when there is something to [`read`](Self::read).
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// The changes so far, or `None` if the kernel has lost some.
    pub(super) fn read(&self) -> Option<Vec<FolderChange<FolderId>>> {
        let mut changes = Vec::new();
        let mut has_overflowed = false;
        for _ in 0..MAX_READS {
            let Ok(events) = self.0.read_events() else { break };
            for event in events {
                has_overflowed |= event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
                changes.push(FolderChange { folder: event.wd, name: event.name });
            }
        }
        if has_overflowed { None } else { Some(changes) }
    }
}
