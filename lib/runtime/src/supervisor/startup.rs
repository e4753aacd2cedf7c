//! A supervisor's start: taking the locks, numbering the attempt's folder, and starting the agent.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use grid_mailbox::{Mailbox, MailboxServer};
use grid_model::report::Mode;
use grid_model::settings::ProviderKind;
use grid_sys::os::Watch;
use grid_sys::process::Identity;
use grid_sys::{Env, Lock};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use super::event::SupervisorEvent;
use super::pane::Pane;
use super::spare_exit::SpareExit;
use super::state::{AgentRun, Children, Supervisor, after};
use crate::attempt::batch_job::BatchJob;
use crate::attempt::layout::LOCK;
use crate::attempt::plan::Plan;
use crate::attempt::{Attempt, Progress};
use crate::locks::{self, AttemptLocks};
use crate::roles::OVERRIDES_VARIABLE;
use crate::spend::Meter;
use crate::{log, slurm};

const MAILBOX_SAFETY_NET: Duration = Duration::from_secs(5);
/// No notification tells of a file that another host has written, so a batch job looks this often.
const BATCH_MAILBOX_POLL: Duration = Duration::from_millis(200);
/// Giving up a watch takes the kernel longer than a brief attempt runs, so a supervisor polls its
/// mailbox for this long before it starts one.
const POLLING_TIME: Duration = Duration::from_millis(100);
const STARTER_POLL: Duration = Duration::from_millis(500);

impl Supervisor {
    /// Takes the locks and starts the agent. If that fails, there has been no attempt.
    pub(super) fn start_up(staging: &Path, own_env: &Env) -> Result<(Self, AgentRun)> {
        let signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGWINCH])?;
        let supervisor = Self::take_over(staging, own_env)?;
        let dir = &supervisor.attempt.dir;
        fs::rename(staging, dir).context("cannot name the attempt's folder")?;
        let started = supervisor
            .start_listeners(signals)
            .and_then(|()| supervisor.start_agent(supervisor.attempt.plan.resume.as_ref()));
        match started {
            Ok(run) => Ok((supervisor, run)),
            Err(error) => {
                let _ = fs::rename(dir, staging);
                Err(error)
            }
        }
    }

    /// Becomes the owner of the session, its mailbox and its worktree.
    fn take_over(staging: &Path, own_env: &Env) -> Result<Self> {
        let plan = Attempt::load(staging)?.plan;
        let session_dir = staging.with_file_name("");
        let attempt = Attempt { dir: staging.with_file_name(plan.epoch.to_string()), plan };
        let plan = &attempt.plan;
        let session_lock =
            locks::take_session_lock(&session_dir)?.ok_or_else(|| locks::already_running(plan))?;
        let job = BatchJob::of(&attempt);
        let attempt_locks = if job.is_none() { Some(AttemptLocks::take(&attempt)?) } else { None };
        let owner_locks = [session_lock, Lock::take(&staging.join(LOCK))?];

        let slot = match job {
            Some(job) => job.slot(),
            None => attempt_locks.as_ref().and_then(AttemptLocks::slot),
        };
        let env = planned_env(plan, own_env);
        let token = locks::token_in(&env)?;
        if job.is_none() {
            locks::publish_token(staging, plan, &token)?;
        }
        let mut server = MailboxServer::new(Mailbox::of(&session_dir), plan.server_config(&token))?;
        server.recover();
        let mut children = Children::default();
        children.env.pass(own_env, [OVERRIDES_VARIABLE].into_iter().chain(slurm::VARIABLES));
        let needs_pane = plan.provider == ProviderKind::Tmux && plan.mode != Mode::Interactive;
        let pane = if needs_pane { Some(Pane::open(attempt.clone())?) } else { None };
        let (sender, events) = mpsc::channel();
        Ok(Self {
            env,
            token,
            server,
            children,
            log: Arc::new(Mutex::new(log::Writer::new(&attempt.dir, plan.limits.log_bytes))),
            sender,
            events,
            pane,
            deadline: after(plan.limits.timeout),
            is_stopping: false,
            progress: Progress::default(),
            meter: Meter::new(plan.caps.clone(), plan.attempt, plan.began.at),
            spare_exit: SpareExit::reserve(staging).ok(),
            attempt_locks,
            slot,
            owner_locks,
            attempt,
        })
    }

    /// Starts the threads that turn signals, requests and the end of a resident's starter into events.
    fn start_listeners(&self, mut signals: Signals) -> Result<()> {
        let events = self.sender.clone();
        thread::Builder::new().spawn(move || {
            for signal in signals.forever() {
                let _ = events.send(SupervisorEvent::Signal(signal));
            }
        })?;
        if let Some(starter) = self.attempt.plan.starter.clone() {
            let events = self.sender.clone();
            thread::Builder::new().spawn(move || stop_after(&starter, &events))?;
        }
        let events = self.sender.clone();
        let mailbox = self.attempt.mailbox();
        let interval =
            if self.attempt.is_batch_job() { BATCH_MAILBOX_POLL } else { MAILBOX_SAFETY_NET };
        thread::Builder::new().spawn(move || watch_mailbox(&mailbox, interval, &events))?;
        Ok(())
    }
}

/// The agent's environment: the variables that the plan names, and those known only now.
fn planned_env(plan: &Plan, own_env: &Env) -> Env {
    let is_planned = |name: &OsStr| plan.variables.iter().any(|planned| *name == **planned);
    let mut env: Env = own_env.iter().filter(|(name, _)| is_planned(name)).collect();
    match plan.provider {
        ProviderKind::Subprocess => {}
        ProviderKind::Tmux => env.pass(own_env, ["TERM"]),
        ProviderKind::Slurm => env.pass(own_env, slurm::AGENT_VARIABLES),
    }
    env
}

/// Stops the attempt once the process that started it has ended.
fn stop_after(starter: &Identity, events: &Sender<SupervisorEvent>) {
    while starter.is_alive().unwrap_or(true) {
        thread::sleep(STARTER_POLL);
    }
    let _ = events.send(SupervisorEvent::Signal(SIGINT));
}

fn watch_mailbox(mailbox: &Mailbox, interval: Duration, events: &Sender<SupervisorEvent>) {
    let began = Instant::now();
    let mut watch = None::<Watch>;
    loop {
        if let Some(watch) = &watch {
            watch.wait(interval);
        } else if began.elapsed() < POLLING_TIME {
            thread::sleep(POLLING_TIME / 5);
        } else {
            watch = Some(mailbox.watch_requests());
        }
        // A look that fails is made again at the next waking.
        if mailbox.has_requests() {
            let _ = events.send(SupervisorEvent::Requests);
        }
    }
}
