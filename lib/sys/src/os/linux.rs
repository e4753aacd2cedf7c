//! Linux: `/proc`, pidfds, subreapers and inotify.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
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
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};

use super::{Activity, Entry, State};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A nameless file in memory, so that commands can be run on a full disk.
pub(crate) fn scratch_file() -> io::Result<File> {
    Ok(memfd_create("grid", MFdFlags::MFD_CLOEXEC)?.into())
}

pub(super) fn end_with(parent: Pid) -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if Pid::parent() == parent { Ok(()) } else { Err(Errno::ESRCH) }
}

/// A process that is tied to its parent gets SIGTERM instead.
pub fn on_parents_end(_tell: impl FnOnce() + Send + 'static) {}

/// Makes orphans among our descendants our children, and says whether the system can.
pub(crate) fn adopt_orphans() -> io::Result<bool> {
    prctl::set_child_subreaper(true)?;
    Ok(true)
}

pub(crate) fn boot_id() -> io::Result<String> {
    static KNOWN: OnceLock<String> = OnceLock::new();
    if let Some(known) = KNOWN.get() {
        return Ok(known.clone());
    }
    let read = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(KNOWN.get_or_init(|| read.trim().into()).clone())
}

pub(crate) fn entry(pid: u32) -> io::Result<Option<Entry>> {
    let stat = match fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat,
        // With `hidepid`, other users' processes can be listed but not read.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(None);
        }
        Err(error) if error.raw_os_error() == Some(Errno::ESRCH as i32) => return Ok(None),
        Err(error) => return Err(error),
    };
    // The program's name comes first, in parentheses, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit(')').next().unwrap_or("").split_whitespace().collect();
    let (Some([state, parent, _, session]), Some([threads, _, start])) =
        (fields.get(..4), fields.get(17..20))
    else {
        return Err(io::Error::other(format!("/proc/{pid}/stat has an unknown form")));
    };
    // A process whose first thread has ended shows as a zombie while its others run on.
    if *state == "X" || *state == "Z" && matches!(*threads, "0" | "1") {
        return Ok(None);
    }
    let (parent, session) = (parent.parse().unwrap_or(0), session.parse().unwrap_or(0));
    Ok(Some(Entry { pid, parent, session, start: (*start).into(), state: State::of(state) }))
}

fn pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

pub(crate) fn table() -> io::Result<Vec<Entry>> {
    pids()?.filter_map(|pid| entry(pid).transpose()).collect()
}

/// This process's descendants, where the kernel lists children. One whose parent ends during the
/// walk may be missed.
pub(crate) fn descendants() -> io::Result<Option<Vec<Entry>>> {
    if !Path::new("/proc/thread-self/children").exists() {
        return Ok(None);
    }
    let me = std::process::id();
    let (mut found, mut parents) = (Vec::new(), vec![me]);
    while let Some(parent) = parents.pop() {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            for pid in children.split_whitespace().filter_map(|pid| pid.parse().ok()) {
                // The pid may have passed to a stranger since it was listed.
                if let Some(child) = entry(pid)?.filter(|one| [parent, me].contains(&one.parent)) {
                    parents.push(pid);
                    found.push(child);
                }
            }
        }
    }
    Ok(Some(found))
}

/// Whether the process was started with this `NAME=value`.
/// Says which processes have this `NAME=value`.
pub(crate) fn carriers(assignment: &str) -> impl Fn(u32) -> bool {
    move |pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|found| found == assignment.as_bytes())
    }
}

pub fn activities() -> io::Result<Vec<Activity>> {
    let activity = |pid| {
        let dir = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        let argv = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let argv =
            String::from_utf8_lossy(&argv).split_terminator('\0').map(String::from).collect();
        Some(Activity { pid, argv, dir: Some(dir) })
    };
    Ok(pids()?.filter_map(activity).collect())
}

/// The files that are open in the processes whose program's name starts so.
pub fn files_open_in(program: &str) -> Vec<PathBuf> {
    let is_meant = |pid: &u32| {
        fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with(program.as_bytes()))
    };
    let folders = pids().into_iter().flatten().filter(is_meant);
    let links = folders.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    links.filter_map(|link| fs::read_link(link.path()).ok()).collect()
}

/// Signals `pid` if `is_meant` says so. The pidfd is taken first, so that the process that was
/// checked is the one that gets the signal.
pub(crate) fn send(
    pid: u32,
    signal: Signal,
    is_meant: impl Fn() -> io::Result<bool>,
) -> io::Result<()> {
    let target = rustix::process::Pid::from_raw(pid as i32).ok_or(ErrorKind::InvalidInput)?;
    let pidfd = pidfd_open(target, PidfdFlags::empty());
    if !is_meant()? {
        return Ok(());
    }
    match (pidfd, rustix::process::Signal::from_named_raw(signal as i32)) {
        (Ok(pidfd), Some(signal)) => Ok(pidfd_send_signal(pidfd, signal)?),
        // Old kernels and some container profiles have no pidfds.
        _ => Ok(kill(Pid::from_raw(pid as i32), signal)?),
    }
}

/// Wakes a waiter when files change in some folders. Callers look again whatever woke them.
pub struct Watch(Option<Inotify>);

impl Watch {
    /// Where the user's inotify instances are used up, this polls instead.
    pub fn new(dirs: &[&Path]) -> Self {
        let changes =
            AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DELETE;
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        Self(
            inotify
                .filter(|inotify| dirs.iter().all(|dir| inotify.add_watch(*dir, changes).is_ok())),
        )
    }

    pub fn wait(&self, at_most: Duration) {
        let Some(inotify) = &self.0 else { return std::thread::sleep(at_most.min(POLL_INTERVAL)) };
        let timeout = PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX);
        let _ = poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], timeout);
        let _ = inotify.read_events();
    }
}

pub(super) type FolderId = WatchDescriptor;

/// Tells which names have changed in some folders.
pub(super) struct Folders(Inotify);

impl Folders {
    pub(super) fn new() -> Option<Self> {
        Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok().map(Self)
    }

    pub(super) fn add(&self, dir: &Path) -> io::Result<FolderId> {
        let comings = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE;
        let changes = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_ATTRIB;
        let own = AddWatchFlags::IN_MOVE_SELF | AddWatchFlags::IN_ONLYDIR;
        Ok(self.0.add_watch(dir, comings | changes | own)?)
    }

    pub(super) fn remove(&self, folder: FolderId) {
        let _ = self.0.rm_watch(folder);
    }

    /// It is readable when there is something to [`read`](Self::read).
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// The changes so far, unless some were lost. One with no name is of the folder itself.
    pub(super) fn read(&self) -> Option<Vec<(FolderId, Option<OsString>)>> {
        // A writer that never pauses must not keep the reader here.
        let batches = std::iter::from_fn(|| self.0.read_events().ok()).take(1024);
        let events: Vec<_> = batches.flatten().collect();
        let is_whole =
            events.iter().all(|event| !event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW));
        is_whole.then(|| events.into_iter().map(|event| (event.wd, event.name)).collect())
    }
}
