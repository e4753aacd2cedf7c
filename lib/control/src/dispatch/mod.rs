//! The loop: take a snapshot, plan, and run the step tools. It does nothing that a script could not.
//!
//! All that it knows is in the station's files, so one that starts goes on from where the last one
//! stood. Whatever may hang runs on a thread of its own, one of each kind at a time.

mod backlog;
mod chores;
mod crew;
mod dismissal;
mod dry_run;
mod plan;
mod summary;
mod survey;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, PoisonError, RwLock};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::{BeadId, Code, Job, Problem, Severity};
use grid_station::Station;
use grid_sys::Lock;
use grid_trajectory::Trajectory;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::backlog::Backlog;
use self::chores::Chores;
use self::crew::Crew;
pub use self::dry_run::{Planned, dry_run};
use self::plan::Phase;
pub(crate) use self::survey::{awaits_hold, is_left_to_person, next_due};
use crate::{Tick, bell};

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// The beads of one pass have ended.
    Once,
    /// Nothing runs and nothing can start.
    Drained,
    Interrupted,
}

/// Where the loop tells what it does.
pub trait Audience: Sync {
    fn say(&self, line: &str);
    /// A job has come to rest.
    fn finished(&self, job: &Job);
}

enum Event {
    Phase(BeadId, Phase),
    Done(BeadId, Job),
    Read(Result<Backlog>),
    Polled(backlog::Polled),
    Ticked(Result<Tick>),
    Notified(Vec<String>),
    Bell,
    Signal(i32),
}

/// What the loop and its threads share.
struct Context<'a> {
    /// It is replaced when the settings change.
    station: RwLock<Arc<Station>>,
    audience: &'a dyn Audience,
    until: Until,
    events: Sender<Event>,
    is_stopping: Arc<AtomicBool>,
}

impl Context<'_> {
    fn station(&self) -> Arc<Station> {
        self.station.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the settings again, and says whether they have changed.
    fn reload(&self) -> Result<bool> {
        let Some(station) = self.station().reloaded()? else { return Ok(false) };
        *self.station.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(station);
        Ok(true)
    }
}

fn lock_path(station: &Station) -> std::path::PathBuf {
    station.home.join("locks/dispatcher")
}

pub(crate) fn is_running(station: &Station) -> Result<bool> {
    Lock::is_held(&lock_path(station))
}

/// The dispatcher that runs, as it describes itself.
pub(crate) fn holder(station: &Station) -> Result<Option<String>> {
    is_running(station)?.then(|| Lock::read_note(&lock_path(station))).transpose()
}

/// Runs the loop, and gives the worst that its beads have come to. After a signal it explains, and
/// ends the process by that same signal.
pub fn run(
    station: &Station,
    until: Until,
    audience: &dyn Audience,
) -> Result<(Option<Severity>, Option<Problem>)> {
    let Some(lock) = Lock::try_take(&lock_path(station))? else {
        bail!(
            Code::DispatcherRunning
                .error(format!(
                    "this station already has a dispatcher: {}",
                    Lock::read_note(&lock_path(station))?
                ))
                .hint("--dry-run and the step tools work beside it")
        );
    };
    lock.note(&format!("pid {}, since {:.0}", std::process::id(), jiff::Timestamp::now()))?;
    let epoch = Trajectory::of(station).advance_epoch()?;
    let _ledger = grid_ledger::Ledger::of(station).keep_open();
    let (events, inbox) = mpsc::channel();
    let context = Context {
        station: RwLock::new(Arc::new(station.clone())),
        audience,
        until,
        events,
        is_stopping: Arc::default(),
    };
    listen(&context)?;
    let (mut crew, mut chores) = (Crew::new(&context, epoch), Chores::new(&context));
    thread::scope(|scope| go(scope, &mut crew, &mut chores, &inbox));
    crew.disband();
    crew.summary.lines().iter().for_each(|line| audience.say(line));
    Ok((crew.summary.worst(), chores.halt.or(crew.trouble).or(chores.unread)))
}

fn listen(context: &Context) -> Result<()> {
    // Under `nohup` there is no terminal to lose, and a handler would undo what `nohup` did.
    let minds_hangup = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let mut signals =
        Signals::new([SIGINT, SIGTERM].into_iter().chain(minds_hangup.then_some(SIGHUP)))?;
    let (signalled, rung, stopping) =
        (context.events.clone(), context.events.clone(), context.is_stopping.clone());
    thread::spawn(move || {
        for signal in signals.forever() {
            // A second signal waits for nothing, not even a ledger that hangs.
            if stopping.swap(true, Ordering::SeqCst) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            let _ = signalled.send(Event::Signal(signal));
        }
    });
    bell::listen(&context.station(), move || rung.send(Event::Bell).is_ok())
}

fn go<'scope, 'a>(
    scope: &'scope Scope<'scope, 'a>,
    crew: &mut Crew<'a>,
    chores: &mut Chores<'a>,
    inbox: &Receiver<Event>,
) {
    let (context, mut has_idled) = (crew.context, false);
    loop {
        chores.follow_settings();
        let known = chores.knowledge();
        let outlook = crew.employ(scope, &mut chores.backlog, known);
        let chores_due = chores.start(scope, &outlook);
        if !outlook.is_busy && chores.are_done() {
            if context.until != Until::Interrupted || chores.halt.is_some() {
                return;
            }
            if !std::mem::replace(&mut has_idled, true) {
                context.audience.say("nothing can start now; waiting for beads (Ctrl-C ends this)");
            }
        }
        grid_trajectory::take_dropped().inspect(|words| context.audience.say(words));
        let due = outlook.due.into_iter().chain(chores_due).min();
        let patience =
            due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        for event in inbox.recv_timeout(patience).into_iter().chain(inbox.try_iter()) {
            match event {
                Event::Phase(id, phase) => crew.enter(&id, phase),
                Event::Done(id, job) => chores.note_change(crew.dismiss(id, job)),
                Event::Read(backlog) => chores.note_read(backlog),
                Event::Polled((beads, problem)) => {
                    crew.news.extend(beads);
                    chores.note_poll(problem);
                }
                Event::Notified(failures) => chores.note_notified(failures),
                Event::Ticked(tick) => chores.note_tick(tick),
                Event::Bell => chores.note_change(true),
                Event::Signal(signal) => stop(crew, inbox, signal),
            }
        }
    }
}

/// Waits until the beads that have no agent yet are given back.
fn stop(crew: &mut Crew, inbox: &Receiver<Event>, signal: i32) {
    let audience = crew.context.audience;
    audience.say("interrupted: no more beads are started");
    while crew.phases().values().any(|phase| *phase == Phase::Preparing) {
        match inbox.recv() {
            Ok(Event::Phase(id, phase)) => crew.enter(&id, phase),
            Ok(Event::Done(id, job)) => drop(crew.dismiss(id, job)),
            _ => {}
        }
    }
    let lines = crew.summary.lines().into_iter().chain(summary::farewell(&crew.phases()));
    lines.for_each(|line| audience.say(&line));
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
