//! The guard: a process that has custody of a user's shell command.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::custody::{Change, Custody};

/// The first argument with which any tool becomes the guard.
pub const ROLE: &str = "--internal-guard";
/// How long the command's processes get between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(1);

const HEAD_BYTES: u64 = 1 << 20;
const TAIL_BYTES: usize = 1 << 20;

/// The guard's whole life. Returns the status that a shell would report for the command.
pub fn serve(log: &Path, script: &std::ffi::OsStr) -> Result<u8> {
    let mut signals = Signals::new([SIGTERM])?;
    let mut log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (changes, changed) = mpsc::channel();
    let orphaned = changes.clone();
    crate::os::on_parents_end(move || drop(orphaned.send(None)));
    let custody = Arc::new(Custody::start(command)?.0);

    let (reaper, ended) = (custody.clone(), changes.clone());
    thread::spawn(move || reaper.reap(|change| drop(changes.send(Some(change)))));
    thread::spawn(move || signals.forever().for_each(|_| drop(ended.send(None))));
    let (copied, copy_done) = mpsc::channel();
    let clock = log.try_clone()?;
    thread::spawn(move || copied.send(copy_head_and_tail(reader, &mut log)));

    let status = match changed.recv()? {
        Some(Change::Exited(status)) => {
            status.code().or(status.signal().map(|signal| 128 + signal))
        }
        _ => None,
    };
    custody.end(GRACE)?;
    while !matches!(changed.recv_timeout(GRACE / 20), Ok(Some(Change::Emptied))) {
        custody.end(Duration::ZERO)?;
    }
    // Only a stranger who was handed the pipe can keep it open now.
    copy_done.recv_timeout(GRACE / 2).unwrap_or(Ok(()))?;
    clock.set_modified(SystemTime::now())?;
    Ok(status.unwrap_or(128 + SIGTERM) as u8)
}

fn copy_head_and_tail(mut from: impl Read, to: &mut File) -> io::Result<()> {
    io::copy(&mut from.by_ref().take(HEAD_BYTES), to)?;
    let (mut tail, mut dropped) = (VecDeque::new(), 0);
    while io::copy(&mut from.by_ref().take(1 << 16), &mut tail)? > 0 {
        dropped += tail.drain(..tail.len().saturating_sub(TAIL_BYTES)).len();
    }
    if dropped > 0 {
        write!(to, "\n[grid: {dropped} bytes left out]\n")?;
    }
    io::copy(&mut tail, to).map(drop)
}
