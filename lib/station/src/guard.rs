//! Running a user's shell command so that nothing of it outlives the step.
//!
//! A tool starts itself again as the guard, which has custody of the command. The guard ends the
//! whole tree when the command exits, when the deadline passes, and when the tool dies.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, text};
use grid_sys::custody::{Change, Custody};
use grid_sys::process::{self, Mark, TOKEN_VARIABLE};
use grid_sys::{Run, random_hex, store};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::{Place, Station};

/// The first argument with which any tool becomes the guard.
pub const ROLE: &str = "--internal-guard";

const GRACE: Duration = Duration::from_secs(1);
const HEAD_BYTES: u64 = 1 << 20;
const TAIL_BYTES: usize = 1 << 20;
const QUOTED_BYTES: usize = 600;

/// A command from the settings.
pub struct Script<'a> {
    /// The setting that holds it, such as `land.verify`.
    pub setting: &'a str,
    pub command: &'a str,
    pub timeout: Duration,
    pub failure: Code,
    /// Where its output is kept. The file's time is when the last of its processes was gone.
    pub log: &'a Path,
}

impl Script<'_> {
    /// Runs the command in a worktree, without credentials.
    pub fn run(&self, station: &Station, place: &Place) -> Result<()> {
        store::make_dir(self.log.parent().unwrap_or(self.log))?;
        let mut env = station.worktree_env(place);
        station.apply_env_settings(&mut env);
        // The guard finds them as their parent. Should it be killed, this does.
        let mark = Mark::local(random_hex()?, None);
        env.set(TOKEN_VARIABLE, &mark.token);
        let ran = Run::new(&station.exe, &place.path, env, self.timeout)
            .ours()
            .env("GRID_NESTED", "1")
            .named(self.setting)
            .arg(ROLE)
            .arg(self.log)
            .arg(self.command)
            .output();
        let what = match ran {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => match output.status.code() {
                Some(127) => format!("{} names a command that was not found", self.setting),
                _ if !output.stderr.is_empty() => output.failure(self.failure).message,
                _ => format!("{} failed ({})", self.setting, output.status),
            },
            Err(error) if Problem::of(&error).code == Code::Killed => {
                process::end(|| mark.processes(), GRACE)?;
                return Err(error);
            }
            Err(error) => Problem::of(&error).message,
        };
        let said = std::fs::read(self.log).unwrap_or_default();
        // Some programs name the cause first, and others last.
        let said = String::from_utf8_lossy(&said);
        let first = text::head(&said, QUOTED_BYTES / 3);
        let last = text::tail(&said[first.len()..], QUOTED_BYTES - first.len());
        let gap = if first.len() + last.len() < said.len() { " … " } else { "" };
        let said = text::one_line(&format!("{first}{gap}{last}"));
        let message = if said.is_empty() { what } else { format!("{what}: {said}") };
        bail!(self.failure.error(message).hint(format!("its output is in {}", self.log.display())))
    }
}

/// The guard's whole life. Returns the status that a shell would report for the command.
pub fn serve(log: &Path, script: &std::ffi::OsStr) -> Result<u8> {
    let mut signals = Signals::new([SIGTERM])?;
    let mut log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (changes, changed) = mpsc::channel();
    let orphaned = changes.clone();
    grid_sys::os::on_parents_end(move || drop(orphaned.send(None)));
    let custody = Arc::new(Custody::start(command, false)?.0);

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
