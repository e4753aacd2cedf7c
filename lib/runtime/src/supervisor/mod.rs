//! The supervisor: the one owner of a session, from before its agent starts until all is gone.

mod children;
mod feed;
mod incarnation;
mod pane;
mod pump;
mod serve;
mod terminal;
mod watch;
mod weave;

use std::fs::{self, File};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use grid_mailbox::{Answer, Mailbox, MailboxServer, OperationId};
use grid_model::report::{Cap, Exit, ExitOutcome, FailureClass, JobError, Usage};
use grid_model::settings::ProviderKind;
use grid_model::{Code, Problem};
use grid_sys::custody::Change;
use grid_sys::process::{Identity, Mark};
use grid_sys::{Env, Lock, os, store};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use self::children::{Children, News};
use self::incarnation::Incarnation;
use self::pane::Pane;
pub(crate) use self::serve::{call, terms};
use crate::attempt::{EXIT, LOCK, PLAN, PROGRESS, REFUSED, STARTED, Started};
use crate::fork::OVERRIDES_VARIABLE;
use crate::plan::{Mode, Plan};
use crate::provider::slurm::{self, Job};
use crate::seat::{self, Seat};
use crate::spend::Meter;
use crate::{Attempt, Progress, log, roster};

/// The first argument with which any tool becomes a supervisor, of the folder named next.
pub const SUPERVISOR_ROLE: &str = "--internal-supervisor";

/// A supervisor that has recorded its exit lets go of its locks within this.
pub(crate) const HANDOVER: Duration = Duration::from_secs(2);
const MAILBOX_SAFETY_NET: Duration = Duration::from_secs(5);
const MAILBOX_POLL: Duration = Duration::from_millis(200);
const STARTER_PAUSE: Duration = Duration::from_millis(500);
/// Giving up a watch takes the kernel longer than a brief attempt runs, so a young one polls.
const YOUTH: Duration = Duration::from_millis(100);

enum Event {
    Custody(Change),
    /// The agent has written events.
    Heard,
    /// A live agent has said this, with the failure that its events told of just then.
    Told(Box<grid_agents::AgentEvent>, Option<grid_agents::Failure>),
    Delivered(OperationId, Answer),
    Child(OperationId, News),
    Mail,
    Signal(i32),
}

struct Supervisor {
    attempt: Attempt,
    env: Env,
    token: String,
    desk: MailboxServer,
    children: Children,
    log: Arc<Mutex<log::Writer>>,
    events: (Sender<Event>, Receiver<Event>),
    pane: Option<Pane>,
    deadline: Option<Instant>,
    is_stopping: bool,
    progress: Progress,
    meter: Meter,
    /// A batch job's was reserved when it was submitted.
    seat: Option<Seat>,
    slot: Option<usize>,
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
    // Those that other starts left can no longer get their number.
    let _ = roster::sweep(supervisor.attempt.session_dir());
    let is_resumed = first.is_resumed;
    let (mut exit, has_begun) = supervisor.watch(first);
    if is_resumed
        && !has_begun
        && exit.class == Some(FailureClass::Crash)
        && !supervisor.is_stopping
    {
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
        let signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGWINCH])?;
        let plan: Plan = store::read(&staging.join(PLAN))?.context("the attempt has no plan")?;
        let (session_dir, dir) =
            (staging.with_file_name(""), staging.with_file_name(plan.epoch.to_string()));
        let attempt = Attempt { dir: dir.clone(), plan };
        let (plan, is_job) = (&attempt.plan, attempt.job().is_some());
        let session_lock = Lock::take_within(&session_dir.join(LOCK), HANDOVER)?
            .ok_or_else(|| plan.already_running())?;
        let seat = (!is_job).then(|| Seat::take(&attempt)).transpose()?;
        let locks = [session_lock, Lock::take(&staging.join(LOCK))?];

        let is_planned =
            |name: &std::ffi::OsStr| plan.variables.iter().any(|planned| *name == **planned);
        let mut env: Env = own_env.iter().filter(|(name, _)| is_planned(name)).collect();
        let slot = attempt.job().map_or(seat.as_ref().and_then(Seat::slot), Job::slot);
        if let Some(slot) = slot.filter(|_| env.get("GRID_SLOT").is_none()) {
            env.set("GRID_SLOT", slot.to_string());
        }
        match plan.provider {
            ProviderKind::Subprocess => {}
            ProviderKind::Tmux => env.pass(own_env, ["TERM"]),
            ProviderKind::Slurm => env.pass(own_env, slurm::AGENT_VARIABLES),
        }
        let token =
            if is_job { seat::token_in(&env) } else { seat::offer_token(staging, plan, &env) }?;
        let mut desk = MailboxServer::new(Mailbox::of(&session_dir), serve::terms(plan, &token))?;
        desk.recover();
        let mut children = Children::default();
        children.env.pass(own_env, [OVERRIDES_VARIABLE].into_iter().chain(slurm::VARIABLES));
        let is_shown = plan.provider == ProviderKind::Tmux && plan.mode != Mode::Interactive;
        let pane = is_shown.then(|| Pane::open(attempt.clone())).transpose()?;
        fs::rename(staging, &dir).context("cannot name the attempt's folder")?;

        let supervisor = Self {
            log: Arc::new(Mutex::new(log::Writer::new(&dir, attempt.plan.limits.log_bytes))),
            desk,
            children,
            events: mpsc::channel(),
            pane,
            deadline: Instant::now().checked_add(attempt.plan.limits.timeout),
            is_stopping: false,
            progress: Progress::default(),
            meter: Meter::default(),
            attempt,
            env,
            token,
            seat,
            slot,
            locks,
        };
        let first = supervisor.listen(signals).and_then(|()| supervisor.start(true));
        Ok((supervisor, first.inspect_err(|_| drop(fs::rename(&dir, staging)))?))
    }

    fn listen(&self, mut signals: Signals) -> Result<()> {
        let (mailbox, is_job) = (self.attempt.mailbox(), self.attempt.job().is_some());
        let (requests, signalled) = (self.events.0.clone(), self.events.0.clone());
        thread::Builder::new().spawn(move || {
            signals.forever().for_each(|signal| drop(signalled.send(Event::Signal(signal))))
        })?;
        if let Some(starter) = self.attempt.plan.starter.clone() {
            let forsaken = self.events.0.clone();
            thread::Builder::new().spawn(move || {
                while starter.is_alive().unwrap_or(true) {
                    thread::sleep(STARTER_PAUSE);
                }
                forsaken.send(Event::Signal(SIGINT))
            })?;
        }
        thread::Builder::new().spawn(move || {
            let (began, mut watch) = (Instant::now(), None::<os::Watch>);
            // No notification tells of a file that another host has written.
            let safety_net = if is_job { MAILBOX_POLL } else { MAILBOX_SAFETY_NET };
            loop {
                match &watch {
                    Some(watch) => watch.wait(safety_net),
                    None if began.elapsed() < YOUTH => thread::sleep(YOUTH / 5),
                    None => watch = Some(mailbox.watch_requests()),
                }
                // A look that fails is made again at the next waking.
                if mailbox.has_mail() {
                    let _ = requests.send(Event::Mail);
                }
            }
        })?;
        Ok(())
    }

    fn mark(&self, agent: Option<Identity>) -> Result<()> {
        let mark = Mark::local(self.token.clone(), agent);
        self.seat.iter().try_for_each(|seat| seat.mark(&mark))
    }

    /// Tells those who look how far the agent has come. On a full disk they see an older state.
    fn publish(&mut self, change: impl FnOnce(&mut Progress)) {
        let before = self.progress.clone();
        change(&mut self.progress);
        if self.progress != before {
            let _ = store::write_cache(&self.attempt.dir.join(PROGRESS), &self.progress);
        }
    }

    /// Takes in what the agent has used, and says which cap that reaches.
    fn meter(&mut self, usage: Option<Usage>) -> Option<Cap> {
        let used = usage.filter(|_| usage != self.progress.usage)?;
        self.publish(|progress| progress.usage = usage);
        let Plan { caps, attempt, .. } = &self.attempt.plan;
        self.meter.note(caps, *attempt, used, jiff::Timestamp::now())
    }

    fn announce(&self, pid: u32, is_resumed: bool) -> Result<()> {
        let agent = Identity::of(pid)?;
        self.mark(agent.clone())?;
        let supervisor = Identity::of(std::process::id())?
            .context("this process is not in the process table")?;
        let started =
            Started { pid, agent, supervisor, host: self.host()?, slot: self.slot, is_resumed };
        store::write_cache(&self.attempt.dir.join(STARTED), &started)
    }

    fn host(&self) -> Result<Option<Identity>> {
        if self.attempt.plan.provider != ProviderKind::Tmux {
            return Ok(None);
        }
        // An orphan's parent is not its host, and does not carry its token.
        let parent = Identity::of(std::os::unix::process::parent_id())?;
        Ok(parent.filter(|parent| parent.carries(&self.token)))
    }

    fn finish(mut self, mut exit: Exit) -> Result<()> {
        let Attempt { dir, plan } = &self.attempt;
        exit.transcript = exit
            .agent_session
            .as_ref()
            .and_then(|id| grid_agents::agent(plan.agent).transcript(&self.env, id))
            .or(exit.transcript);
        exit.output_head = log::head(dir).filter(|_| exit.outcome != ExitOutcome::Succeeded);
        let recorded = match &self.seat {
            Some(seat) => store::write(&dir.join(EXIT), &exit).and_then(|()| seat.unmark()),
            None => store::write(&dir.join(slurm::REPORT), &exit),
        };
        // After any other end, the prompts that are left wait for the next attempt.
        self.desk.close(match exit.outcome {
            _ if matches!(self.attempt.halted(), Ok(Some(_))) => {
                Some(Answer::cancelled("the session was stopped"))
            }
            ExitOutcome::Succeeded if plan.mode != Mode::OneTurn => {
                Some(Answer::refused(Code::SessionEnded, "the agent exited before it took this"))
            }
            _ => None,
        });
        self.seat.into_iter().for_each(|seat| seat.release(plan));
        if let Some(host) = self.attempt.started().and_then(|started| started.host) {
            host.signal(Signal::SIGTERM)?;
        }
        // The kernel frees these at exit, so whoever waits for them wakes to find this process gone.
        std::mem::forget(self.locks);
        recorded
    }
}
