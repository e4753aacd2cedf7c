//! The process that stays outside a sandbox, and ends as its command did.

use std::ffi::OsString;
use std::fs::File;
use std::io::BufReader;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::{Context, Result, bail};
use grid_git::PrivateGit;
use grid_model::Code;
use grid_station::{BUBBLEWRAP_OPTIONS, Purpose, SandboxPlan};
use grid_sys::{Env, relay};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::contents::{Contents, INNER_PROGRAM, INNER_SOCKET};
use crate::inside::INSIDE_ROLE;
use crate::messages::{Order, Report, Start};
use crate::network::Network;
use crate::outside_programs::OutsidePrograms;
use crate::{login, system};

/// The signals that are meant for the command. Any of them would end bubblewrap, and the command with it.
const SIGNALS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

/// Runs a command in a sandbox. `env` is the environment that it would have had outside, and `own`
/// is this program. Call this on the main thread, since the sandbox ends with the calling thread.
pub fn keep(plan: &SandboxPlan, argv: &[OsString], env: &Env, own: &Path) -> Result<ExitStatus> {
    // A command could type into the terminal of the person's shell, unless it has a session of its own.
    let has_own_session = plan.purpose == Purpose::ByHand && system::lets_programs_type();
    let (orders, waiting_orders) = mpsc::channel();
    let has_started = Arc::new(AtomicBool::new(false));
    pass_on_signals(&plan.purpose, has_own_session, has_started.clone(), orders.clone())?;

    let filter_words = SandboxPlan { purpose: Purpose::Filter, ..plan.clone() }.words(own);
    let git = PrivateGit::enter(plan, env, &filter_words)?;
    let run = || {
        // The path of a socket must be short.
        let scratch = File::open(&git.scratch)?;
        let socket = format!("/proc/self/fd/{}/socket", scratch.as_raw_fd());
        let listener = UnixListener::bind(&socket).context("cannot make the sandbox's socket")?;
        let mut contents = Contents::gather(plan, argv, env, own, &git)?;
        if let (Some(login), Purpose::Agent(agent)) = (contents.login.take(), &plan.purpose) {
            let lock = plan.caches.with_file_name("login");
            contents.files.extend(login::keep_fresh(
                login,
                agent.command.clone(),
                env.clone(),
                lock,
                orders,
            ));
        }
        let mut bubblewrap = bubblewrap(plan, &contents, has_own_session);
        let start = Start {
            argv: argv.into(),
            files: contents.files,
            ports: contents.network.ports(),
            grace: plan.grace,
        };
        let programs = OutsidePrograms::new(plan, env, own, git.other_branches());
        let link = Link {
            listener,
            start,
            network: contents.network,
            programs,
            waiting_orders,
            has_started,
        };
        let serving = thread::spawn(move || link.serve());
        let own_status = bubblewrap.status();
        if let Some(transcripts) = contents.transcripts {
            transcripts.finish();
        }
        // If the first process never called, this ends the wait for it.
        drop(UnixStream::connect(&socket));
        judge(
            own_status.context("cannot run bubblewrap")?,
            serving.join().ok().and_then(Result::ok),
        )
    };
    let status = run();
    git.leave()?;
    let status = status?;
    match status.signal() {
        // A guard must tell a script that was killed from a keeper that was.
        Some(signal) if plan.purpose == Purpose::Script => {
            Ok(ExitStatus::from_raw((128 + signal) << 8))
        }
        _ => Ok(status),
    }
}

fn bubblewrap(plan: &SandboxPlan, contents: &Contents, has_own_session: bool) -> Command {
    let mut command = Command::new(&plan.bubblewrap);
    command.args(BUBBLEWRAP_OPTIONS).arg("--die-with-parent").args(system::user_options());
    if has_own_session {
        command.arg("--new-session");
    }
    command.args(contents.view.options()).arg("--chdir").arg(&plan.worktree);
    command.args([INNER_PROGRAM, INSIDE_ROLE, INNER_SOCKET]).env_clear().envs(contents.env.iter());
    command
}

fn judge(of_bubblewrap: ExitStatus, reported: Option<ExitStatus>) -> Result<ExitStatus> {
    if let Some(status) = reported {
        return Ok(status);
    }
    let killed = Signal::SIGKILL as i32;
    if of_bubblewrap.signal() == Some(killed) || of_bubblewrap.code() == Some(128 + killed) {
        bail!(Code::Killed.error("the sandbox was killed"));
    }
    bail!(Code::SandboxUnavailable.error(format!("bubblewrap ended with {of_bubblewrap}")))
}

/// Ends this process by the signal that ended the command, or else returns the command's exit code.
pub fn exit_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    128 + signal as u8
}

/// From here on, the signals are blocked in this thread and in all that it starts.
///
/// A supervisor, a guard and a terminal signal the command themselves, once it is there.
fn pass_on_signals(
    purpose: &Purpose,
    has_own_session: bool,
    has_started: Arc<AtomicBool>,
    orders: Sender<Order>,
) -> Result<()> {
    let is_in_custody = matches!(purpose, Purpose::Agent(_) | Purpose::Script);
    let parent = std::os::unix::process::parent_id() as i32;
    let mut signals = SignalsInfo::<WithOrigin>::new(SIGNALS.map(|signal| signal as i32))?;
    thread::spawn(move || {
        for origin in signals.forever() {
            let has_reached_command = match origin.process {
                Some(sender) => is_in_custody && sender.pid == parent,
                None => !has_own_session,
            };
            if !has_reached_command || !has_started.load(Ordering::SeqCst) {
                let _ = orders.send(Order::Signal(origin.signal));
            }
        }
    });
    Ok(SigSet::from_iter(SIGNALS).thread_block()?)
}

/// All that the keeper does for a running sandbox.
struct Link {
    listener: UnixListener,
    start: Start,
    network: Network,
    programs: OutsidePrograms,
    waiting_orders: Receiver<Order>,
    has_started: Arc<AtomicBool>,
}

impl Link {
    /// Returns the command's status once the first process has gone.
    fn serve(self) -> Result<ExitStatus> {
        // Nothing else runs inside yet, so the first call is that of the first process.
        let (inside, _) = self.listener.accept()?;
        relay::send(&inside, &self.start)?;
        let listeners = relay::receive_files(&inside)?.into_iter().map(TcpListener::from);
        let mut reports = BufReader::new(inside.try_clone()?);
        let ports: Vec<u16> = relay::receive(&mut reports)?.context("no ports were opened")?;
        self.network.serve(ports.into_iter().zip(listeners));
        thread::spawn(move || self.programs.serve(&self.listener));
        thread::spawn(move || {
            for order in self.waiting_orders {
                let _ = relay::send(&inside, &order);
            }
        });
        let mut status = None;
        while let Ok(Some(report)) = relay::receive(&mut reports) {
            match report {
                Report::Started => self.has_started.store(true, Ordering::SeqCst),
                Report::Ended(raw) => status = Some(ExitStatus::from_raw(raw)),
            }
        }
        status.context("the command's end was not reported")
    }
}
