//! The loop: take a snapshot, plan, and run the step tools. It does nothing that a script could not.

mod plan;
mod summary;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_core::record::{Exit, FailureClass, Session};
use grid_core::{Bead, BeadId, Code, Job, Lock, Problem, Station};
use grid_runtime::Slots;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::plan::{Snapshot, Stage};
use self::summary::Summary;
use self::worker::{Entry, Worker};
use crate::claims::Claim;
use crate::{Claimant, Detail, Preflight};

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

    /// A job has come to its end.
    fn finished(&self, job: &Job);
}

enum Event {
    Stage(BeadId, Stage),
    /// No job if the bead was not ours to work on after all.
    Done(BeadId, Option<Job>),
    Signal(i32),
}

struct Dispatcher<'a> {
    station: &'a Station,
    audience: &'a dyn Audience,
    events: (Sender<Event>, Receiver<Event>),
    is_stopping: &'a AtomicBool,
    preflight: Preflight,
    stages: HashMap<BeadId, Stage>,
    ended: HashMap<BeadId, Instant>,
    summary: Summary,
    /// Why nothing more is started.
    halt: Option<Problem>,
    /// What grid-ready last had to say, so that it is passed on once.
    last_remarks: String,
}

/// The ready jobs, each with whether a pass would start it now. Changes nothing.
pub fn dry_run(station: &Station, audience: &dyn Audience) -> Result<Vec<(Job, bool)>> {
    let (ready, remarks) = worker::ready(station)?;
    remarks.lines().for_each(|line| audience.say(line));
    let free = Slots::of(station).free()?;
    Ok(ready.into_iter().enumerate().map(|(at, job)| (job, at < free)).collect())
}

/// Runs the loop. After a signal it explains, and ends the process by that same signal.
pub fn run(station: &Station, until: Until, audience: &dyn Audience) -> Result<()> {
    let path = station.home.join("locks/dispatcher");
    let Some(lock) = Lock::try_take(&path)? else {
        let holder = Lock::read_note(&path)?;
        bail!(
            Code::DispatcherRunning
                .error(format!("this station already has a dispatcher: {holder}"))
                .hint("--dry-run and the step tools work beside it")
        );
    };
    lock.note(&format!("pid {}, since {:.0}", std::process::id(), jiff::Timestamp::now()))?;
    let (events, mut signals) = (
        mpsc::channel(),
        Signals::new([SIGINT, SIGTERM].into_iter().chain(minds_hangup().then_some(SIGHUP)))?,
    );
    let is_stopping = Arc::new(AtomicBool::new(false));
    let (signalled, stopping) = (events.0.clone(), is_stopping.clone());
    thread::spawn(move || {
        for signal in signals.forever() {
            // A second signal waits for nothing, not even a ledger that hangs.
            if stopping.swap(true, Ordering::SeqCst) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            let _ = signalled.send(Event::Signal(signal));
        }
    });
    let mut dispatcher = Dispatcher {
        station,
        audience,
        events,
        is_stopping: &is_stopping,
        preflight: Preflight::default(),
        stages: HashMap::new(),
        ended: HashMap::new(),
        summary: Summary::default(),
        halt: None,
        last_remarks: String::new(),
    };
    thread::scope(|scope| dispatcher.go(scope, until));
    dispatcher.summary.lines().iter().for_each(|line| audience.say(line));
    dispatcher.halt.map_or(Ok(()), |problem| Err(problem.into()))
}

/// Under `nohup` there is no terminal to lose, and a handler would undo what `nohup` did.
fn minds_hangup() -> bool {
    std::io::IsTerminal::is_terminal(&std::io::stderr())
}

impl<'a> Dispatcher<'a> {
    fn go<'scope>(&mut self, scope: &'scope thread::Scope<'scope, 'a>, until: Until) {
        let interval = self.station.settings.dispatch.interval.0;
        let (mut next_pass, mut has_passed, mut is_starved) = (Instant::now(), false, false);
        loop {
            let may_pass = self.halt.is_none() && !(has_passed && until == Until::Once);
            if may_pass && Instant::now() >= next_pass {
                match self.pass(scope) {
                    Ok(has_more) => is_starved = has_more,
                    Err(error) if until == Until::Interrupted && has_passed => {
                        self.remark(format!("{error:#}; trying again"))
                    }
                    Err(error) => self.halt = Some(Problem::of(&error)),
                }
                if !has_passed
                    && until == Until::Interrupted
                    && self.halt.is_none()
                    && self.stages.is_empty()
                {
                    self.audience
                        .say("nothing can start now; waiting for beads (Ctrl-C ends this)");
                }
                (has_passed, next_pass) = (true, Instant::now() + interval);
            }
            let is_over = self.halt.is_some()
                || until == Until::Once
                || until == Until::Drained && !is_starved;
            if self.stages.is_empty() && is_over {
                return;
            }
            let patience = if may_pass {
                next_pass.saturating_duration_since(Instant::now())
            } else {
                interval
            };
            match self.events.1.recv_timeout(patience) {
                Ok(Event::Signal(signal)) => self.stop(signal),
                Ok(event) => {
                    if self.note(event) {
                        next_pass = Instant::now();
                    }
                }
                Err(_) => {}
            }
        }
    }

    /// Takes in what a worker says, and tells whether that has made room for another bead.
    fn note(&mut self, event: Event) -> bool {
        match event {
            Event::Stage(id, stage) => {
                self.stages.insert(id, stage);
                stage == Stage::Landing
            }
            Event::Done(id, job) => {
                self.stages.remove(&id);
                self.ended.insert(id, Instant::now());
                if let Some(job) = job {
                    // Every further bead would fail in the same way, and be left claimed.
                    if job.get::<Exit>().is_ok_and(|exit| {
                        exit.is_some_and(|exit| exit.class == Some(FailureClass::Auth))
                    }) {
                        let problem = Code::AgentFailed
                            .error("the agent is not logged in, so no more beads were started");
                        self.halt =
                            Some(problem.hint("`grid doctor` says which credential it uses"));
                    }
                    self.summary.add(&job);
                    self.audience.finished(&job);
                }
                true
            }
            Event::Signal(_) => false,
        }
    }

    fn remark(&mut self, remarks: String) {
        if remarks != self.last_remarks {
            remarks.lines().for_each(|line| self.audience.say(line));
            self.last_remarks = remarks;
        }
    }

    /// Starts what can start, and says whether ready beads are left waiting for room.
    fn pass<'scope>(&mut self, scope: &'scope thread::Scope<'scope, 'a>) -> Result<bool> {
        self.take_over(scope)?;
        let settings = &self.station.settings.dispatch;
        self.ended.retain(|_, at| at.elapsed() < settings.lease.0);
        let room = Snapshot {
            limit: settings.jobs.0,
            free_slots: Slots::of(self.station).free()?,
            stages: self.stages.values().copied().collect(),
        }
        .room();
        if room == 0 && !self.stages.is_empty() {
            return Ok(true);
        }
        let (mut ready, remarks) = worker::ready(self.station)?;
        self.remark(remarks);
        // A bead that has just been given back would only fail again.
        ready.retain(|job| {
            job.id().is_ok_and(|id| !self.stages.contains_key(&id) && !self.ended.contains_key(&id))
        });
        let has_more = ready.len() > room;
        for job in ready.into_iter().take(room) {
            self.check(&job.bead()?)?;
            if self.is_stopping.load(Ordering::SeqCst) {
                return Ok(true);
            }
            self.employ(scope, job, Entry::Claim)?;
        }
        Ok(has_more)
    }

    fn check(&self, bead: &Bead) -> Result<()> {
        let (station, place) = (self.station, self.station.place(bead)?);
        // A bead that asks for another agent fails by itself if that one is missing.
        if let Some(choice) = Choice::of(&station.settings.agent, bead)
            .ok()
            .filter(|choice| choice.kind == station.settings.agent.kind())
        {
            grid_runtime::check_agent(station, &place, &choice)?;
        }
        self.preflight.check(station, &place.substation)
    }

    /// Carries on what an earlier dispatcher left, and gives back the claims whose lease has run out.
    fn take_over<'scope>(&mut self, scope: &'scope thread::Scope<'scope, 'a>) -> Result<()> {
        let station = self.station;
        for claim in Claim::unsettled(station)? {
            if self.stages.contains_key(&claim.bead) || self.ended.contains_key(&claim.bead) {
                continue;
            }
            let age = jiff::Timestamp::now().duration_since(claim.claimed_at).unsigned_abs();
            let is_ours = claim.by == Claimant::Dispatcher;
            let is_abandoned = is_ours
                || age >= station.settings.dispatch.lease.0 && !claim.is_attended(station)?;
            let job = || -> Result<Job> {
                let mut job = crate::job_for(station, &claim.bead, Detail::Noted)?;
                if job.get::<Session>()?.is_none_or(|session| session.id != claim.session) {
                    job.set(&Session::named(claim.session.clone()));
                }
                Ok(job)
            };
            if is_abandoned && !claim.has_attempt(station)? {
                Worker::give_back(station, self.audience, job()?);
            }
            // A supervisor that was starting as the last dispatcher died refuses that release.
            if is_ours && claim.has_attempt(station)? {
                self.employ(scope, job()?, Entry::Wait)?;
            }
        }
        Ok(())
    }

    fn employ<'scope>(
        &mut self,
        scope: &'scope thread::Scope<'scope, 'a>,
        job: Job,
        entry: Entry,
    ) -> Result<()> {
        let id = job.id()?;
        self.stages.insert(
            id.clone(),
            if entry == Entry::Claim { Stage::Preparing } else { Stage::Working },
        );
        let worker = Worker {
            station: self.station,
            audience: self.audience,
            events: self.events.0.clone(),
            is_stopping: self.is_stopping,
            id,
        };
        scope.spawn(move || worker.work(job, entry));
        Ok(())
    }

    /// Gives back the beads that have no agent yet.
    fn stop(&mut self, signal: i32) {
        self.audience.say("interrupted: no more beads are started");
        while self.stages.values().any(|stage| *stage == Stage::Preparing) {
            let Ok(event) = self.events.1.recv() else { break };
            self.note(event);
        }
        let lines = self.summary.lines().into_iter().chain(summary::farewell(&self.stages));
        lines.for_each(|line| self.audience.say(&line));
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
