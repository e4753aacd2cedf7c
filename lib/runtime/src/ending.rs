//! Waiting for an attempt and stopping it, whether or not its supervisor lives.

use std::io;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_mailbox::{Answer, MailboxServer, Operation, OperationId};
use grid_model::report::{EndedBy, Eviction, Exit, ExitOutcome};
use grid_model::{Bead, Code};
use grid_station::{Occupancy, Station};
use grid_sys::clock::Moment;
use grid_sys::process::{self, Identity};
use grid_sys::{Lock, store};
use grid_trajectory::Trajectory;
use serde::{Deserialize, Serialize};

use crate::attempt::{EXIT, HALT, LOCK};
use crate::{Attempt, log, supervisor, verdict};

/// How long past its grace a supervisor may take over a stop before it counts as hung.
const STOP_PATIENCE: Duration = Duration::from_secs(15);
/// The same, once it has been told by a signal.
const WIND_UP: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(50);

/// Why grid was asked to end an attempt. It is noted first, so that nothing takes the end for a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Halt {
    /// A person or a script asked for it.
    Stop,
    SessionClosed {
        basis: String,
    },
}

impl grid_model::Versioned for Halt {
    const VERSION: u64 = 1;
}

impl Attempt {
    pub fn halted(&self) -> Result<Option<Halt>> {
        store::read(&self.dir.join(HALT))
    }

    /// The first cause stands. A full disk must not keep an agent running, so this cannot fail.
    pub(crate) fn note_halt(&self, halt: &Halt) {
        let path = self.dir.join(HALT);
        let _ = path.exists() || store::create(&path, halt).is_ok();
    }

    /// Lets the session go on after a stop.
    pub fn lift_halt(&self) -> Result<()> {
        store::remove(&self.dir.join(HALT))
    }

    /// Whether its deadline has passed, not counting the time that the machine slept.
    pub fn is_overdue(&self, now: &Moment) -> bool {
        // A batch job's keeper ends its orphans.
        self.job().is_none()
            && now.awake.saturating_sub(self.plan.began.awake) > self.plan.limits.timeout
    }

    /// Returns once all of the attempt's processes are gone.
    pub fn wait(&self, station: &Station) -> Result<Exit> {
        if self.job().is_some() {
            let exit = self.settle(station)?;
            if exit.eviction == Some(Eviction::Cancelled) && self.halted()?.is_some() {
                self.stop_children(station).and_then(|()| self.cancel_saved_work(station))?;
            }
            return Ok(exit);
        }
        Lock::await_release(&self.lock())?;
        // With no supervisor, nothing reads the agent's output or holds it to its deadline.
        let began = Instant::now();
        while self.exit()?.is_none() && began.elapsed() < self.plan.limits.orphan_grace {
            let survivors = self.survivors()?;
            let Some(survivor) = survivors.first() else { break };
            while survivor.is_alive()? && began.elapsed() < self.plan.limits.orphan_grace {
                thread::sleep(PAUSE);
            }
        }
        self.settle(station)
    }

    /// Ends the agent and all that it started. One that has ended already keeps its outcome,
    /// and is not restarted.
    pub fn stop(&self, station: &Station, halt: &Halt) -> Result<Exit> {
        self.note_halt(halt);
        match self.job() {
            Some(job) => job.stop(self.ask_to_stop(station)?.unwrap_or_default())?,
            None if self.is_supervised()? => {
                let supervisor = self.started().map(|started| started.supervisor);
                let (released, lock) = (mpsc::channel(), self.lock());
                thread::spawn(move || released.0.send(Lock::await_release(&lock)));
                // On a full disk no request can be written. The supervisor takes SIGTERM for one.
                let patience = self.ask_to_stop(station)?;
                if patience.is_none_or(|patience| released.1.recv_timeout(patience).is_err()) {
                    end(
                        supervisor.as_slice(),
                        self.plan.limits.stop_grace.saturating_add(WIND_UP),
                    )?;
                }
            }
            None => {}
        }
        self.stop_children(station)?;
        // A process that is just starting a program shows no token, so one may have been missed.
        if self.exit()?.is_some_and(|exit| exit.inferred) {
            self.end_survivors()?;
        }
        let exit = self.settle(station)?;
        self.cancel_saved_work(station).map(|()| exit)
    }

    /// A supervisor has ended them itself, unless it was killed or signalled.
    fn stop_children(&self, station: &Station) -> Result<()> {
        if Self::count(station, self.session())? == self.epoch() {
            for child in self.children(station)? {
                child.stop(station, &Halt::Stop)?;
            }
        }
        Ok(())
    }

    /// Posts a stop if it can, and says how long the supervisor may take over it.
    fn ask_to_stop(&self, station: &Station) -> Result<Option<Duration>> {
        let (token, name) = (self.token()?, OperationId::generate());
        if self.exit()?.is_some()
            || self.mailbox().post(&token, name, None, Operation::Stop).is_err()
        {
            return Ok(self.exit()?.map(|_| STOP_PATIENCE));
        }
        let has_none = self.children(station).is_ok_and(|all| all.is_empty());
        let drain = if has_none { Duration::ZERO } else { self.plan.drain_time() };
        Ok(Some(self.plan.limits.stop_grace.saturating_add(STOP_PATIENCE).saturating_add(drain)))
    }

    /// With no supervisor, this process is the session's owner for as long as that takes.
    fn cancel_saved_work(&self, station: &Station) -> Result<()> {
        let is_due = || {
            anyhow::Ok(
                !self.mailbox().all_open()?.is_empty()
                    && Self::count(station, self.session())? == self.epoch(),
            )
        };
        if self.is_copy() || !is_due()? {
            return Ok(());
        }
        let Some(_owner) = Lock::take_within(&self.session_dir().join(LOCK), supervisor::HANDOVER)?
        else {
            return Ok(());
        };
        if !is_due()? {
            return Ok(());
        }
        let (mut desk, stopped) = (
            MailboxServer::new(self.mailbox(), supervisor::terms(&self.plan, &self.token()?))?,
            Answer::cancelled("the session was stopped"),
        );
        desk.recover();
        for open in
            self.mailbox().all_open()?.iter().filter(|open| matches!(open.body, Operation::Fork(_)))
        {
            let exit = Self::child_of(station, open)?
                .map(|child| child.stop(station, &Halt::Stop))
                .transpose()?;
            let finished = exit.filter(|exit| exit.outcome == ExitOutcome::Succeeded);
            desk.settle(
                &open.operation,
                finished.map_or(stopped.clone(), |exit| Answer::done().with("text", exit.summary)),
            );
        }
        desk.close(Some(stopped));
        Ok(())
    }

    /// Ends the processes that have outlived the supervisor.
    pub fn end_survivors(&self) -> io::Result<Option<EndedBy>> {
        process::end(|| self.survivors().map_err(io::Error::other), self.plan.limits.stop_grace)
    }

    /// Concludes the attempt, and leaves its worktree fit for the next step.
    fn settle(&self, station: &Station) -> Result<Exit> {
        let exit = self.conclude()?;
        Trajectory::of(station).append_best_effort(self.history()?);
        if let Some(host) =
            self.started().and_then(|started| started.host).filter(|_| !self.is_copy())
        {
            end(&[host], self.plan.limits.stop_grace)?;
        }
        // A later attempt may be at work there by now.
        let place = station.place(&Bead::named(self.bead().as_str()))?;
        if place.occupancy()? == Occupancy::Vacant {
            grid_git::clear_stale_locks(&place)?;
        }
        Ok(exit)
    }

    /// The exit of an attempt whose supervisor has gone. If it recorded none, whatever is left is
    /// ended, and the exit is inferred.
    pub fn conclude(&self) -> Result<Exit> {
        match self.job() {
            _ if self.exit()?.is_some() => {}
            Some(job) => job.conclude()?,
            None => {
                Lock::await_release(&self.lock())?;
                self.ensure_numbered()?;
                if self.exit()?.is_none() {
                    let ended_by = self.end_survivors()?;
                    store::create(&self.dir.join(EXIT), &self.infer(ended_by)?)?;
                }
            }
        }
        Ok(self.exit()?.unwrap_or_default())
    }

    /// A start that fails takes the folder's number back.
    pub(crate) fn ensure_numbered(&self) -> Result<()> {
        if Self::at(self.dir.clone())?.is_none_or(|now| now.plan.attempt != self.plan.attempt) {
            bail!(Code::NoSession.error(format!("the agent for {} did not start", self.bead())));
        }
        Ok(())
    }

    /// Whatever the output says, nobody saw the exit status, so this is never a success.
    pub(crate) fn infer(&self, ended_by: Option<EndedBy>) -> Result<Exit> {
        let earlier = self
            .plan
            .resume
            .as_ref()
            .filter(|_| self.started().is_some_and(|started| started.is_resumed));
        let mut reader = grid_agents::agent(self.plan.voice())
            .reader(earlier.map(|resume| resume.earlier).unwrap_or_default());
        let mut lines = log::Lines::default();
        log::Cursor::default().read(&self.dir, |bytes| {
            lines.feed(bytes, |line| reader.line(line));
            Ok(())
        })?;
        lines.finish(|line| reader.line(line));
        let told = verdict::told(reader.report());
        Ok(Exit {
            usage: told.usage.or(self.progress().usage),
            outcome: ExitOutcome::Lost,
            inferred: true,
            ended_by,
            reason: Some("its supervisor ended without recording an exit".into()),
            output_head: log::head(&self.dir),
            ..told
        })
    }
}

fn end(processes: &[Identity], grace: Duration) -> io::Result<()> {
    let alive = || {
        Ok(processes.iter().filter(|process| process.is_alive().unwrap_or(true)).cloned().collect())
    };
    process::end(alive, grace).map(drop)
}
