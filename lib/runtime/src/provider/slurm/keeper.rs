//! A job's first process, which is the supervisor's parent.
//!
//! No other host may signal what a killed supervisor leaves, and Slurm finds such processes only
//! where it has cgroups. The keeper adopts them, and ends them before it lets the job end.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_station::host;
use grid_sys::custody::Custody;
use grid_sys::process::{Identity, TOKEN_VARIABLE};
use grid_sys::{Env, Lock, store};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::job::{KEEPER_LOCK, ORPHANED, REPORT, TAKEN, Taken};
use crate::attempt::REFUSED;
use crate::{Attempt, SUPERVISOR_ROLE};

/// The first argument with which any tool becomes a keeper, of the folder named next.
pub const KEEPER_ROLE: &str = "--internal-job";

const PAUSE: Duration = Duration::from_millis(100);

/// A keeper's whole life.
pub fn run_keeper(dir: &Path, env: &Env) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT])?;
    let attempt = Attempt::at(dir.into())?.context("the attempt has no plan")?;
    if env.get(TOKEN_VARIABLE) != Some(attempt.token()?.as_ref()) {
        bail!("this job's attempt was withdrawn");
    }
    let _held = Lock::take(&dir.join(KEEPER_LOCK))?;
    let id = env.get("SLURM_JOB_ID").and_then(|id| id.to_str()?.parse().ok());
    let taken = Taken { id, host: Some(host::name()) };
    if !store::create(&dir.join(TAKEN), &taken)? || attempt.halted()?.is_some() {
        return Ok(());
    }

    let (custody, child) = grid_sys::program::retry_during_upgrade(|| {
        let mut command = Command::new(&attempt.plan.exe);
        command.arg(SUPERVISOR_ROLE).arg(dir).stdin(Stdio::null()).stdout(Stdio::null());
        Custody::start(command)
    })?;
    let (custody, supervisor) = (Arc::new(custody), Identity::of(child.id())?);
    // A signal is told as no change.
    let (changes, changed) = mpsc::channel();
    let (reaper, signalled) = (custody.clone(), changes.clone());
    thread::spawn(move || reaper.reap(|change| drop(changes.send(Some(change)))));
    thread::spawn(move || signals.forever().for_each(|_| drop(signalled.send(None))));

    // The first change is the supervisor's end, and the second that of the last process.
    let mut is_told = false;
    while changed.recv()?.is_none() {
        is_told = true;
        supervisor.iter().try_for_each(|supervisor| supervisor.signal(Signal::SIGTERM))?;
    }
    let has_reported = [REPORT, REFUSED].iter().any(|name| dir.join(name).exists());
    if !has_reported {
        let _ = store::write_cache(&dir.join(ORPHANED), &taken);
    }
    let (limits, began, mut ended_by) = (&attempt.plan.limits, Instant::now(), None);
    loop {
        match changed.recv_timeout(PAUSE) {
            Ok(Some(_)) => break,
            Ok(None) => is_told = true,
            Err(_) => {}
        }
        let is_halted = matches!(attempt.halted(), Ok(Some(_)));
        if has_reported || is_told || is_halted || began.elapsed() >= limits.orphan_grace {
            ended_by = ended_by.max(custody.end(limits.stop_grace).unwrap_or_default());
        }
    }
    if !has_reported {
        store::write(&dir.join(REPORT), &attempt.infer(ended_by)?)?;
    }
    Ok(())
}
