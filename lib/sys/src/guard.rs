//! The guard: a process that runs a user's shell command, and lets nothing of it outlive the step.
//!
//! A tool starts itself again as the guard, which has custody of the command. The guard ends the
//! whole tree when the command exits, when the tool's deadline passes, and when the tool dies.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGKILL, SIGTERM};
use signal_hook::iterator::Signals;

use crate::custody::{Change, Custody};
use crate::os::{self, Lifetime};
use crate::{shell, store};

/// The first argument with which any tool becomes the guard.
pub const ROLE: &str = "--internal-guard";
/// How long the command's processes get between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(1);

/// The log keeps this much of the start of the output.
const HEAD_BYTES: u64 = 1 << 20;
/// The log keeps this much of the end of the output.
const TAIL_BYTES: usize = 1 << 20;
/// A shell reports a death by signal as this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

enum GuardEvent {
    Changed(Change),
    /// The guard got SIGTERM, or the tool that started it has died.
    Stop,
}

/// The file that the guard makes beside a log once the command's last process is gone.
pub fn end_mark(log: &Path) -> PathBuf {
    log.with_extension("ended")
}

/// Runs as the guard, and returns the status that a shell would report for the command. The output
/// goes to the file `log_path`. `wrapper` has the words that come before the shell's, if any.
pub fn serve(log_path: &Path, script: &OsStr, wrapper: &[OsString]) -> Result<u8> {
    let mut signals = Signals::new([SIGTERM])?;
    let script = shell::failing_with_any_line(&script.to_string_lossy())?;
    let mut log =
        File::create(log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
    let (reader, writer) = io::pipe()?;
    let argv = [wrapper, &["/bin/sh".into(), "-c".into(), script.into()]].concat();
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);

    let (sender, events) = mpsc::channel();
    let parent_sender = sender.clone();
    os::on_parent_exit(move || {
        let _ = parent_sender.send(GuardEvent::Stop);
    });
    let (custody, shell) = Custody::start(command)?;
    let _watchdog = start_watchdog(shell.id());
    let custody = Arc::new(custody);

    let reaper = custody.clone();
    let reaper_sender = sender.clone();
    thread::spawn(move || {
        reaper.reap(|change| {
            let _ = reaper_sender.send(GuardEvent::Changed(change));
        });
    });
    thread::spawn(move || {
        for _ in signals.forever() {
            let _ = sender.send(GuardEvent::Stop);
        }
    });
    let (copy_sender, copy_result) = mpsc::channel();
    thread::spawn(move || copy_sender.send(copy_head_and_tail(reader, &mut log)));

    let first_event = events.recv()?;
    // A kill of the sandbox says nothing about the command, so the guard ends as if it had been killed.
    let was_wrapper_killed = !wrapper.is_empty()
        && matches!(&first_event, GuardEvent::Changed(Change::Exited(it)) if it.signal() == Some(SIGKILL));
    let status = match first_event {
        GuardEvent::Changed(Change::Exited(status)) => shell_status(status),
        GuardEvent::Changed(Change::Emptied) | GuardEvent::Stop => SIGNAL_STATUS_BASE + SIGTERM,
    };
    custody.end(GRACE)?;
    while !matches!(events.recv_timeout(GRACE / 20), Ok(GuardEvent::Changed(Change::Emptied))) {
        custody.end(Duration::ZERO)?;
    }
    // The pipe is still open only if it was handed to an unrelated process, which may never close it.
    if let Ok(copied) = copy_result.recv_timeout(GRACE / 2) {
        copied?;
    }
    store::write_private(&end_mark(log_path), b"")?;
    if was_wrapper_killed {
        signal_hook::low_level::raise(SIGKILL)?;
    }
    Ok(status as u8)
}

/// Starts a shell that kills the command's process group if the guard itself is killed, which
/// closes the shell's stdin. Otherwise that shell is ended with the command.
fn start_watchdog(group: u32) -> io::Result<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", &format!("read -r line; kill -s KILL -- -{group}")]).current_dir("/");
    watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    os::isolate(&mut watchdog, Lifetime::Independent);
    watchdog.spawn()
}

fn shell_status(status: ExitStatus) -> i32 {
    match status.code() {
        Some(code) => code,
        None => SIGNAL_STATUS_BASE + status.signal().unwrap_or(SIGTERM),
    }
}

/// Copies the start and the end of the output, and says how much was left out between them.
fn copy_head_and_tail(mut from: impl Read, to: &mut File) -> io::Result<()> {
    io::copy(&mut from.by_ref().take(HEAD_BYTES), to)?;
    let mut tail = VecDeque::new();
    let mut dropped = 0;
    while io::copy(&mut from.by_ref().take(1 << 16), &mut tail)? > 0 {
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
        dropped += excess;
    }
    if dropped > 0 {
        write!(to, "\n[grid: {dropped} bytes left out]\n")?;
    }
    io::copy(&mut tail, to)?;
    Ok(())
}
