//! The loop. Whatever may hang runs on a thread of its own, and tells the loop when it has ended.

use std::io::IsTerminal;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, RwLock};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_cli::Tool;
use grid_ledger::Ledger;
use grid_station::Station;
use grid_trajectory::Trajectory;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::context::{Context, Message, Until};
use crate::periodic::PeriodicTasks;
use crate::plan::Phase;
use crate::summary;
use crate::workers::Workers;

struct Dispatcher<'a> {
    context: &'a Context<'a>,
    inbox: Receiver<Message>,
    workers: Workers<'a>,
    periodic: PeriodicTasks<'a>,
}

/// Runs the loop. After a signal it says what goes on, and ends the process by that same signal.
pub(crate) fn run(tool: &Tool, station: &Station, until: Until, prints_jobs: bool) -> Result<()> {
    let lock = grid_records::dispatcher::take_lock(station)?;
    Trajectory::of(station).advance_epoch()?;
    grid_steps::grant_tries(station, &[])?;
    let _ledger = Ledger::of(station).keep_open();
    let (messages, inbox) = mpsc::channel();
    let context = &Context {
        tool,
        station: RwLock::new(Arc::new(station.clone())),
        name: lock.name.clone(),
        until,
        prints_jobs,
        messages,
        has_had_signal: Arc::default(),
    };
    listen_for_signals(context)?;
    let messages = context.messages.clone();
    grid_steps::on_wakeup(station, move || drop(messages.send(Message::Wakeup)))?;

    let workers = Workers::new(context);
    let mut dispatcher =
        Dispatcher { context, inbox, workers, periodic: PeriodicTasks::new(context) };
    thread::scope(|scope| dispatcher.run(scope));
    let Dispatcher { mut workers, periodic, .. } = dispatcher;
    workers.conclude();
    delete_spares(context);
    match periodic.backlog_failure.or(workers.obstacle).or(periodic.poll_failure) {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

/// The dispatcher's reaps keep checkouts for the next beads. If this fails, the next reap deletes them.
fn delete_spares(context: &Context) {
    let _ = grid_steps::sweep(&context.station(), &[], false);
}

fn listen_for_signals(context: &Context) -> Result<()> {
    let mut wanted = vec![SIGINT, SIGTERM];
    // Under `nohup` there is no terminal to lose, and a handler would undo what `nohup` did.
    if std::io::stderr().is_terminal() {
        wanted.push(SIGHUP);
    }
    let mut signals = Signals::new(wanted)?;
    let messages = context.messages.clone();
    let has_had_signal = context.has_had_signal.clone();
    thread::spawn(move || {
        for signal in signals.forever() {
            // A second signal waits for nothing, not even for a ledger that hangs.
            if has_had_signal.swap(true, Ordering::SeqCst) {
                let _ = emulate_default_handler(signal);
            }
            let _ = messages.send(Message::Signal(signal));
        }
    });
    Ok(())
}

impl<'a> Dispatcher<'a> {
    fn run<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>) {
        let tool = self.context.tool;
        let mut has_been_idle = false;
        loop {
            self.periodic.follow_settings();
            let outlook = self.workers.spawn_due(scope, &mut self.periodic);
            let periodic_due = self.periodic.start_due(scope, &outlook);
            if !outlook.is_busy && self.periodic.are_up_to_date() {
                if self.context.until != Until::Interrupted
                    || self.periodic.backlog_failure.is_some()
                {
                    return;
                }
                if !has_been_idle {
                    tool.say("nothing can start now; waiting for beads (Ctrl-C ends this)");
                    has_been_idle = true;
                }
            }
            if let Some(warning) = grid_trajectory::take_dropped() {
                tool.say(&warning);
            }
            let due = outlook.due.into_iter().chain(periodic_due).min();
            let wait =
                due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            let mut message = self.inbox.recv_timeout(wait).ok();
            while let Some(received) = message {
                self.take_in(received);
                message = self.inbox.try_recv().ok();
            }
        }
    }

    fn take_in(&mut self, message: Message) {
        match message {
            Message::PhaseEntered(bead, phase) => self.workers.enter(&bead, phase),
            Message::WorkerEnded(bead, job, problem) => {
                let may_free_beads = self.workers.on_finished(&bead, job, problem);
                self.periodic.note_change(may_free_beads);
            }
            Message::BacklogRead(backlog) => self.periodic.on_backlog(backlog),
            Message::Polled(problem) => {
                self.periodic.on_poll(problem);
                self.workers.survey.expire();
            }
            Message::IssuesFollowed(followed) => self.periodic.on_issues(followed),
            Message::BacklogKept => self.periodic.on_backlog_kept(),
            Message::Rehearsed(result) => {
                self.periodic.on_rehearsal(result);
                self.workers.survey.expire();
            }
            Message::Ticked(tick) => {
                self.periodic.on_tick(tick);
                self.workers.survey.expire();
            }
            Message::Notified(failures) => self.periodic.on_notified(&failures),
            Message::Wakeup => {
                self.periodic.note_change(true);
                self.workers.survey.expire();
            }
            Message::Signal(signal) => self.stop(signal),
        }
    }

    /// Waits until the beads that have no agent yet are given back.
    fn stop(&mut self, signal: i32) {
        let tool = self.context.tool;
        tool.say("interrupted: no more beads are started");
        while !self.workers.beads_in(&[Phase::Preparing]).is_empty()
            && let Ok(message) = self.inbox.recv()
        {
            if !matches!(message, Message::Signal(_)) {
                self.take_in(message);
            }
        }
        self.workers.conclude();
        let working = self.workers.beads_in(&[Phase::Working]);
        let unfinished = self.workers.beads_in(&[Phase::Working, Phase::Landing]);
        summary::say_what_goes_on(tool, &working, &unfinished);
        delete_spares(self.context);
        let _ = emulate_default_handler(signal);
    }
}
