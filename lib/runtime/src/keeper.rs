//! The keeper: a batch job's first process, which is the supervisor's parent.
//!
//! No other host may signal what a killed supervisor leaves, and Slurm finds such processes only
//! where it has cgroups. The keeper adopts them, and ends them before it lets the job end.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::report::EndedBy;
use grid_station::host;
use grid_sys::custody::Custody;
use grid_sys::process::{Identity, TOKEN_VARIABLE};
use grid_sys::{Env, Lock, program, store};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::attempt::Attempt;
use crate::attempt::batch_job::{KEEPER_LOCK, ORPHANED, REPORT, TAKEN, Taken};
use crate::attempt::layout::REFUSED;
use crate::roles::SUPERVISOR_ROLE;

const POLL: Duration = Duration::from_millis(100);

#[derive(PartialEq)]
enum KeeperEvent {
    /// This comes twice: when the supervisor has ended, and when the last process has.
    CustodyChanged,
    Signalled,
}

struct Keeper<'a> {
    attempt: &'a Attempt,
    custody: Arc<Custody>,
    supervisor: Option<Identity>,
    events: Receiver<KeeperEvent>,
    /// Whether the processes that are left get no grace.
    must_end_now: bool,
}

/// Runs the attempt in `dir` as this batch job, and returns when all of its processes are gone.
pub fn run_keeper(dir: &Path, env: &Env) -> Result<()> {
    let signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT])?;
    let attempt = Attempt::load(dir)?;
    if env.get(TOKEN_VARIABLE) != Some(attempt.token()?.as_ref()) {
        bail!("this job's attempt was withdrawn");
    }
    let _held = Lock::take(&dir.join(KEEPER_LOCK))?;
    let id = env.get("SLURM_JOB_ID").and_then(|id| id.to_str()?.parse().ok());
    let taken = Taken { id, host: Some(host::name()) };
    if !store::create(&dir.join(TAKEN), &taken)? || attempt.halted()?.is_some() {
        return Ok(());
    }

    let mut keeper = Keeper::start(&attempt, signals)?;
    keeper.await_supervisor()?;
    let has_reported = dir.join(REPORT).exists() || dir.join(REFUSED).exists();
    if has_reported {
        keeper.must_end_now = true;
        keeper.await_orphans();
    } else {
        let _ = store::write_cache(&dir.join(ORPHANED), &taken);
        let ended_by = keeper.await_orphans();
        store::write(&dir.join(REPORT), &attempt.infer_exit(ended_by)?)?;
    }
    Ok(())
}

impl<'a> Keeper<'a> {
    fn start(attempt: &'a Attempt, mut signals: Signals) -> Result<Self> {
        let (custody, child) = program::retry_during_upgrade(|| {
            let mut command = Command::new(&attempt.plan.exe);
            command.arg(SUPERVISOR_ROLE).arg(&attempt.dir);
            command.stdin(Stdio::null()).stdout(Stdio::null());
            Custody::start(command)
        })?;
        let custody = Arc::new(custody);
        let supervisor = Identity::of(child.id())?;
        let (sender, events) = mpsc::channel();
        let reaper = custody.clone();
        let changes = sender.clone();
        thread::spawn(move || {
            reaper.reap(|_| {
                let _ = changes.send(KeeperEvent::CustodyChanged);
            });
        });
        thread::spawn(move || {
            for _ in signals.forever() {
                let _ = sender.send(KeeperEvent::Signalled);
            }
        });
        Ok(Self { attempt, custody, supervisor, events, must_end_now: false })
    }

    /// Passes signals on to the supervisor until it has ended.
    fn await_supervisor(&mut self) -> Result<()> {
        while self.events.recv()? == KeeperEvent::Signalled {
            self.must_end_now = true;
            if let Some(supervisor) = &self.supervisor {
                supervisor.signal(Signal::SIGTERM)?;
            }
        }
        Ok(())
    }

    /// Waits for the processes that are left, and ends them once their grace is over.
    fn await_orphans(&mut self) -> Option<EndedBy> {
        let limits = &self.attempt.plan.limits;
        let began = Instant::now();
        let mut ended_by = None;
        loop {
            match self.events.recv_timeout(POLL) {
                Ok(KeeperEvent::CustodyChanged) => return ended_by,
                Ok(KeeperEvent::Signalled) => self.must_end_now = true,
                Err(_) => {}
            }
            let is_halted = matches!(self.attempt.halted(), Ok(Some(_)));
            if self.must_end_now || is_halted || began.elapsed() >= limits.orphan_grace {
                ended_by = ended_by.max(self.custody.end(limits.stop_grace).unwrap_or_default());
            }
        }
    }
}
