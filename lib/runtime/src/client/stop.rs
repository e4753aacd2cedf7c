//! Waiting for an attempt and stopping it, whether or not its supervisor lives.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_mailbox::{Answer, MailboxServer, OpenOperation, Operation, OperationId, OperationKind};
use grid_model::Bead;
use grid_model::report::{Eviction, Exit, ExitOutcome};
use grid_station::{Occupancy, Station};
use grid_sys::Lock;
use grid_sys::clock::Moment;
use grid_trajectory::Trajectory;
use nix::sys::signal::Signal;

use crate::attempt::batch_job::BatchJob;
use crate::attempt::liveness::end_processes;
use crate::attempt::{Attempt, Halt};
use crate::locks::take_session_lock;

/// How long past its grace a supervisor may take over a request to stop before it counts as hung.
const REQUEST_MARGIN: Duration = Duration::from_secs(15);
/// How long past its grace a supervisor may take over SIGTERM before it is killed.
pub(super) const SIGNAL_MARGIN: Duration = Duration::from_secs(5);
/// How long past its deadline and its graces a supervisor may take to save the work and end.
const HUNG_MARGIN: Duration = Duration::from_secs(600);
const OVERDUE_POLL: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

impl Attempt {
    /// Returns once all of the attempt's processes are gone.
    pub fn wait(&self, station: &Station) -> Result<Exit> {
        if !self.is_batch_job() {
            self.await_supervisor()?;
            self.await_orphans()?;
            return self.conclude_and_clean_up(station);
        }
        let exit = self.conclude_and_clean_up(station)?;
        // `scancel` counts as a stop.
        if exit.eviction == Some(Eviction::Cancelled) && self.halted()?.is_some() {
            self.stop_children(station)?;
            self.cancel_saved_work(station)?;
        }
        Ok(exit)
    }

    fn await_supervisor(&self) -> Result<()> {
        let lock = self.lock_path();
        let (sender, released) = mpsc::channel();
        thread::spawn(move || sender.send(Lock::await_release(&lock)));
        loop {
            let age = Moment::now()?.awake.saturating_sub(self.began().awake);
            match released
                .recv_timeout(self.plan.limits.timeout.saturating_sub(age).max(OVERDUE_POLL))
            {
                Ok(result) => return result,
                Err(_) => self.keep_supervisor_going()?,
            }
        }
    }

    /// Holds an attempt to its deadline when its supervisor cannot. One that was suspended is woken,
    /// and one that still does nothing is killed.
    pub fn keep_supervisor_going(&self) -> Result<()> {
        let now = Moment::now()?;
        if !self.is_overdue(&now) || !self.is_supervised()? {
            return Ok(());
        }
        let Some(started) = self.started() else { return Ok(()) };
        let limits = &self.plan.limits;
        let late = now.awake.saturating_sub(self.began().awake).saturating_sub(limits.timeout);
        let allowed =
            limits.stop_grace.saturating_add(HUNG_MARGIN).saturating_add(self.plan.drain_time());
        let is_hung = late > allowed.saturating_add(limits.orphan_grace);
        Ok(started.supervisor.signal(if is_hung { Signal::SIGKILL } else { Signal::SIGCONT })?)
    }

    /// Gives the processes that have outlived the supervisor a little time, and no more: nothing
    /// reads their output now, or holds them to their deadline.
    fn await_orphans(&self) -> Result<()> {
        let began = Instant::now();
        let has_time = || began.elapsed() < self.plan.limits.orphan_grace;
        while self.exit()?.is_none() && has_time() {
            let survivors = self.survivors()?;
            let Some(survivor) = survivors.first() else { break };
            while survivor.is_alive()? && has_time() {
                thread::sleep(POLL);
            }
        }
        Ok(())
    }

    /// Ends the agent and all that it started. An attempt that has ended already keeps its outcome,
    /// and is not restarted.
    pub fn stop(&self, station: &Station, halt: &Halt) -> Result<Exit> {
        self.note_halt(halt);
        if let Some(job) = BatchJob::of(self) {
            job.stop(self.ask_to_stop(station)?.unwrap_or_default())?;
        } else if self.is_supervised()? {
            self.stop_supervisor(station)?;
        }
        self.stop_children(station)?;
        // A process that is just starting a program shows no token, so one may have been missed.
        if self.exit()?.is_some_and(|exit| exit.inferred) {
            self.end_survivors()?;
        }
        let exit = self.conclude_and_clean_up(station)?;
        self.cancel_saved_work(station)?;
        Ok(exit)
    }

    fn stop_supervisor(&self, station: &Station) -> Result<()> {
        let supervisor = self.started().map(|started| started.supervisor);
        let lock = self.lock_path();
        let (sender, released) = mpsc::channel();
        thread::spawn(move || sender.send(Lock::await_release(&lock)));
        if let Some(timeout) = self.ask_to_stop(station)?
            && released.recv_timeout(timeout).is_ok()
        {
            return Ok(());
        }
        // On a full disk no request can be written. The supervisor takes SIGTERM for one.
        let grace = self.plan.limits.stop_grace.saturating_add(SIGNAL_MARGIN);
        Ok(end_processes(supervisor.as_slice(), grace)?)
    }

    /// Posts a stop, and returns how long the supervisor may take to end. Returns nothing if the
    /// supervisor runs on and cannot be asked.
    fn ask_to_stop(&self, station: &Station) -> Result<Option<Duration>> {
        let token = self.token()?;
        let is_asked = self.exit()?.is_none()
            && self.mailbox().post(&token, OperationId::generate(), None, Operation::Stop).is_ok();
        if !is_asked {
            return Ok(if self.exit()?.is_some() { Some(REQUEST_MARGIN) } else { None });
        }
        let is_childless = self.children(station).is_ok_and(|children| children.is_empty());
        let drain = if is_childless { Duration::ZERO } else { self.plan.drain_time() };
        Ok(Some(self.plan.limits.stop_grace.saturating_add(REQUEST_MARGIN).saturating_add(drain)))
    }

    fn is_latest(&self, station: &Station) -> Result<bool> {
        Ok(Self::count(station, self.session())? == self.epoch())
    }

    /// Stops the children that are left. A supervisor has ended them itself, unless it was killed
    /// or signalled.
    fn stop_children(&self, station: &Station) -> Result<()> {
        if self.is_latest(station)? {
            for child in self.children(station)? {
                child.stop(station, &Halt::Stop)?;
            }
        }
        Ok(())
    }

    /// Cancels the operations that were saved for a later attempt. There is no supervisor, so this
    /// process is the session's owner for as long as that takes.
    fn cancel_saved_work(&self, station: &Station) -> Result<()> {
        let has_saved_work =
            || anyhow::Ok(!self.mailbox().all_open()?.is_empty() && self.is_latest(station)?);
        if self.is_copy() || !has_saved_work()? {
            return Ok(());
        }
        let Some(_owner) = take_session_lock(self.session_dir())? else { return Ok(()) };
        if !has_saved_work()? {
            return Ok(());
        }
        let mut server =
            MailboxServer::new(self.mailbox(), self.plan.server_config(&self.token()?))?;
        server.recover();
        for open in self.mailbox().all_open()? {
            if open.body.kind() == OperationKind::Fork {
                server.settle(&open.operation, stop_child(station, &open)?);
            }
        }
        server.close(Some(Answer::stopped()));
        Ok(())
    }

    /// Concludes the attempt, and leaves its worktree fit for the next step.
    fn conclude_and_clean_up(&self, station: &Station) -> Result<Exit> {
        let exit = self.conclude()?;
        Trajectory::of(station).append_best_effort(self.history()?);
        if let Some(host) = self.started().and_then(|started| started.host)
            && !self.is_copy()
        {
            end_processes(&[host], self.plan.limits.stop_grace)?;
        }
        // A later attempt may be at work in the worktree by now.
        let place = station.place(&Bead::named(self.bead().as_str()))?;
        if place.occupancy()? == Occupancy::Vacant {
            grid_git::clear_stale_locks(&place)?;
        }
        Ok(exit)
    }
}

/// Stops the child of a fork, and returns the fork's result.
fn stop_child(station: &Station, fork: &OpenOperation) -> Result<Answer> {
    if let Some(child) = Attempt::of_fork(station, fork)? {
        let exit = child.stop(station, &Halt::Stop)?;
        if exit.outcome == ExitOutcome::Succeeded {
            return Ok(Answer { text: exit.summary, ..Answer::done() });
        }
    }
    Ok(Answer::stopped())
}
