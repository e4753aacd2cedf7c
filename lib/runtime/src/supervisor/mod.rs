//! The supervisor: the one owner of a session, from before its agent starts until all is gone.

mod feed;
mod incarnation;
mod pump;
mod terminal;

use std::fs::{self, File};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_core::custody::Change;
use grid_core::process::{Identity, Mark, TOKEN_VARIABLE};
use grid_core::record::{Exit, ExitOutcome, FailureClass, JobError};
use grid_core::settings::ProviderKind;
use grid_core::{Code, Env, Lock, Problem, store};
use grid_mailbox::{Answer, Mailbox, Operation, Ticket};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use self::incarnation::Incarnation;
use crate::attempt::{EXIT, LOCK, PLAN, Plan, REFUSED, STARTED, Started, TOKEN};
use crate::slots::{Slot, Slots};
use crate::{Attempt, log};

/// The first argument with which any tool becomes a supervisor, of the folder named next.
pub const SUPERVISOR_ROLE: &str = "--internal-supervisor";

/// A supervisor that has recorded its exit lets go of its locks within this.
const HANDOVER: Duration = Duration::from_secs(2);
const MAILBOX_SAFETY_NET: Duration = Duration::from_secs(5);

enum Event {
    Custody(Change),
    /// Whether the agent has now said its last word.
    Finished(bool),
    Request(Ticket, Operation),
    Signal(i32),
}

struct Supervisor {
    attempt: Attempt,
    env: Env,
    token: String,
    mailbox: Mailbox,
    log: Arc<Mutex<log::Writer>>,
    events: (Sender<Event>, Receiver<Event>),
    deadline: Option<Instant>,
    /// The stop requests that are answered once the exit is recorded.
    stops: Vec<Ticket>,
    agent_lock: Lock,
    slot: Slot,
    /// The session's lock and the attempt's.
    locks: [Lock; 2],
}

/// A supervisor's whole life. `env` is its own environment, which holds the agent's.
pub fn supervise(staging: &Path, env: &Env) -> Result<()> {
    let (mut supervisor, first) = Supervisor::begin(staging, env).inspect_err(|error| {
        let Problem { code, message, hint } = Problem::of(error);
        let _ = store::write_cache(
            &staging.join(REFUSED),
            &JobError { tool: String::new(), code: code.name().into(), message, hint },
        );
    })?;
    if supervisor.attempt.plan.provider == ProviderKind::Subprocess {
        nix::unistd::dup2_stdout(File::create("/dev/null")?)?;
    }
    let is_resumed = first.is_resumed;
    let (mut exit, has_begun) = supervisor.watch(first);
    if is_resumed && !has_begun && exit.class == Some(FailureClass::Crash) {
        pump::lock(&supervisor.log)
            .write(b"\n[grid: the conversation could not be resumed, so a new one starts]\n");
        exit = match supervisor.start(false) {
            Ok(fresh) => supervisor.watch(fresh).0,
            Err(error) => Exit { reason: Some(Problem::of(&error).message), ..exit },
        };
    }
    supervisor.finish(exit)
}

impl Supervisor {
    /// Takes the locks and starts the agent. If that fails, there has been no attempt.
    fn begin(staging: &Path, own_env: &Env) -> Result<(Self, Incarnation)> {
        let signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGWINCH])?;
        let plan: Plan = store::read(&staging.join(PLAN))?.context("the attempt has no plan")?;
        let (session_dir, dir) =
            (staging.with_file_name(""), staging.with_file_name(plan.epoch.to_string()));
        let running =
            || Code::AgentRunning.error(format!("an agent is already running for {}", plan.bead));
        let session_lock =
            Lock::take_within(&session_dir.join(LOCK), HANDOVER)?.ok_or_else(running)?;
        let agent_lock = Lock::try_take(&plan.agent_lock)?.ok_or_else(running)?;
        if store::exists(&dir)? {
            bail!(running());
        }
        let slot = Slots { dir: plan.slots.clone(), limit: plan.limits.jobs }.take()?;
        let locks = [session_lock, Lock::take(&staging.join(LOCK))?];

        let is_planned =
            |name: &std::ffi::OsStr| plan.variables.iter().any(|planned| *name == **planned);
        let mut env: Env = own_env.iter().filter(|(name, _)| is_planned(name)).collect();
        if env.get("GRID_SLOT").is_none() {
            env.set("GRID_SLOT", slot.number.to_string());
        }
        if plan.provider == ProviderKind::Tmux {
            env.pass(own_env, ["TERM"]);
        }
        let token = env
            .get(TOKEN_VARIABLE)
            .context("the attempt has no token")?
            .to_string_lossy()
            .into_owned();
        store::write_private(&session_dir.join(TOKEN), format!("{token}\n").as_bytes())?;
        fs::rename(staging, &dir).context("cannot name the attempt's folder")?;

        let supervisor = Self {
            log: Arc::new(Mutex::new(log::Writer::new(&dir, plan.limits.log_bytes))),
            mailbox: Mailbox::of(&session_dir),
            events: mpsc::channel(),
            deadline: Instant::now().checked_add(plan.limits.timeout),
            stops: Vec::new(),
            attempt: Attempt { dir: dir.clone(), plan },
            env,
            token,
            agent_lock,
            slot,
            locks,
        };
        let first = supervisor.listen(signals).and_then(|()| supervisor.start(true));
        Ok((supervisor, first.inspect_err(|_| drop(fs::rename(&dir, staging)))?))
    }

    fn listen(&self, mut signals: Signals) -> Result<()> {
        let (mailbox, token, watch) =
            (self.mailbox.clone(), self.token.clone(), self.mailbox.watch()?);
        let (requests, signalled) = (self.events.0.clone(), self.events.0.clone());
        thread::Builder::new().spawn(move || {
            signals.forever().for_each(|signal| drop(signalled.send(Event::Signal(signal))))
        })?;
        thread::Builder::new().spawn(move || {
            let mut taken = Vec::new();
            loop {
                // A look that fails is made again at the next waking.
                if let Ok(pending) = mailbox.pending(&token, &mut taken) {
                    pending.into_iter().for_each(|(ticket, operation)| {
                        drop(requests.send(Event::Request(ticket, operation)))
                    });
                }
                watch.wait(MAILBOX_SAFETY_NET);
            }
        })?;
        Ok(())
    }

    /// The mark is left before the agent exists, so that no kill can leave it unfindable.
    fn mark(&self, agent: Option<Identity>) -> Result<()> {
        Ok(self
            .agent_lock
            .note(&serde_json::to_string(&Mark { token: self.token.clone(), agent })?)?)
    }

    fn announce(&self, pid: u32, is_resumed: bool) -> Result<()> {
        let agent = Identity::of(pid)?;
        self.mark(agent.clone())?;
        let supervisor = Identity::of(std::process::id())?
            .context("this process is not in the process table")?;
        let started = Started {
            pid,
            agent,
            supervisor,
            host: self.host()?,
            slot: self.slot.number,
            is_resumed,
        };
        store::write_cache(&self.attempt.dir.join(STARTED), &started)
    }

    fn host(&self) -> Result<Option<Identity>> {
        // An orphan's parent is not its host, and does not carry its token.
        let is_hosted = self.attempt.plan.provider == ProviderKind::Tmux;
        let ours = if is_hosted {
            Mark { token: self.token.clone(), agent: None }.processes()?
        } else {
            Vec::new()
        };
        Ok(ours.into_iter().find(|one| one.pid == std::os::unix::process::parent_id()))
    }

    fn finish(self, mut exit: Exit) -> Result<()> {
        let Attempt { dir, plan } = &self.attempt;
        exit.transcript = exit
            .agent_session
            .as_ref()
            .and_then(|id| grid_agents::agent(plan.agent).transcript(&self.env, id));
        exit.output_head = log::head(dir).filter(|_| exit.outcome != ExitOutcome::Succeeded);
        let recorded =
            store::write(&dir.join(EXIT), &exit).and_then(|()| Ok(self.agent_lock.note("")?));
        self.stops.iter().for_each(|ticket| drop(self.mailbox.answer(ticket, &Answer::Done)));
        drop(self.agent_lock);
        self.slot.release(&plan.slots);
        if let Some(host) = self.attempt.started().and_then(|started| started.host) {
            host.signal(Signal::SIGTERM)?;
        }
        // The kernel frees these at exit, so whoever waits for them wakes to find this process gone.
        std::mem::forget(self.locks);
        recorded
    }
}
