//! Taking one bead through the step tools.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use grid_model::report::{JobError, Land, LandOutcome, Pr, PrState, Reap, Session};
use grid_model::{BeadId, Code, Job, Problem, text};
use grid_runtime::Roster;
use jiff::Timestamp;

use super::plan::{Phase, Task};
use super::{Context, Event};
use crate::life::Claim;
use crate::{Stage, Standing, steps};

const PAUSE: Duration = Duration::from_secs(1);
/// An agent that ends sooner is told to the ledger once, with its end.
const BRIEF: Duration = Duration::from_millis(500);

pub(super) struct Worker<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) id: BeadId,
}

pub(super) fn has_code(job: &Job, codes: &[Code]) -> bool {
    job.error().is_some_and(|error| codes.iter().any(|code| code.name() == error.code))
}

impl Worker<'_> {
    /// Does a task as far as it goes. After a kill nothing is known, and the files are read anew.
    pub(super) fn work(self, task: Task, job: Job) {
        let job = match task {
            Task::Begin => self.begin(job),
            _ => match self.recall() {
                Ok(job) => self.resume(task, job),
                Err(error) => {
                    let mut job = job;
                    job.fail("grid-dispatch", Problem::of(&error));
                    job
                }
            },
        };
        let _ = self.context.events.send(Event::Done(self.id.clone(), job));
    }

    fn recall(&self) -> anyhow::Result<Job> {
        let claim = Claim::of(&self.context.station(), &self.id)?;
        let session = claim.ok_or_else(|| Code::NotOurClaim.error("the claim has ended"))?.session;
        let latest = grid_runtime::Attempt::latest(&self.context.station(), &session)?;
        crate::jobs::of_session(&self.context.station(), &self.id, &session, latest.as_ref())
    }

    fn begin(&self, job: Job) -> Job {
        let job = self.step("grid-beadw claim --for-dispatcher", job);
        if job.error().is_some() {
            return job;
        }
        self.say(&format!(
            "claimed: {}",
            text::one_line(job.bead().unwrap_or_default().text("title"))
        ));
        let job = self.start(0, self.step("grid-worktree add", job));
        if self.context.is_stopping.load(Ordering::SeqCst)
            && job.error().is_none()
            && !has_attempt(&job)
        {
            return self.resume(Task::GiveBack, job);
        }
        self.follow(job)
    }

    fn resume(&self, task: Task, job: Job) -> Job {
        match task {
            Task::Begin | Task::GiveBack => {
                let job = self.step(steps::GIVE_BACK, job);
                if job.error().is_none() {
                    self.say("released a claim for which no agent was started");
                }
                job
            }
            // The bead may have been closed or stopped during the wait.
            Task::Restart(after) => {
                let job = self.step("grid-beadw session", job);
                let is_due = |now: Standing| {
                    now.stage == Stage::Restarting && now.at <= Some(Timestamp::now())
                };
                if job.error().is_some() || !job.key("standing").is_some_and(is_due) {
                    return job;
                }
                self.follow(self.start(after, job))
            }
            // The claim goes when the bead closes, and nothing would remember its worktree.
            Task::Follow
                if job
                    .get::<Pr>()
                    .is_ok_and(|pr| pr.is_some_and(|pr| pr.state == PrState::Merged)) =>
            {
                self.report(self.step("grid-reap", job))
            }
            Task::Follow => self.report(job),
            Task::CarryOn => self.finish(self.wait("grid-spawn wait --adopt", job)),
        }
    }

    fn start(&self, after: u32, job: Job) -> Job {
        let (is_stopping, mut has_told) =
            (|| self.context.is_stopping.load(Ordering::SeqCst), false);
        while !is_stopping() {
            let started =
                self.step_unless_failed(&format!("grid-spawn start --after {after}"), job.clone());
            let pauses = match started.error() {
                None => {
                    self.enter(Phase::Working);
                    let session = started.get::<Session>().ok().flatten();
                    let is_queued = session.is_some_and(|session| session.is_queued());
                    let what = if is_queued { "queued" } else { "started" };
                    self.say(&format!(
                        "agent {what}; `grid-spawn logs --follow {}` shows it",
                        self.id
                    ));
                    return started;
                }
                Some(_) if has_code(&started, &[Code::NoSlot]) => 1,
                Some(error) if has_code(&started, &[Code::SlurmUnavailable]) => {
                    if !std::mem::replace(&mut has_told, true) {
                        self.say(&format!("waiting for Slurm: {}", error.message));
                    }
                    self.context.station().settings.slurm.poll.0.as_secs().max(1)
                }
                Some(_) => return started,
            };
            (0..pauses).take_while(|_| !is_stopping()).for_each(|_| thread::sleep(PAUSE));
        }
        job
    }

    /// Goes on from a start, whether or not it worked.
    fn follow(&self, job: Job) -> Job {
        match job.error() {
            None => self.finish(self.wait("grid-spawn wait", job)),
            // Someone else has got on with it.
            Some(_) if has_code(&job, &[Code::AgentRunning, Code::GuardMismatch]) => job,
            Some(_) => self.report(job),
        }
    }

    /// The ledger is told beside the wait, so that one which hangs holds up no landing.
    fn wait(&self, command: &str, job: Job) -> Job {
        let (station, started, (waiting, waited)) =
            (self.context.station(), job.clone(), mpsc::channel::<()>());
        thread::spawn(move || {
            if waited.recv_timeout(BRIEF) == Err(mpsc::RecvTimeoutError::Timeout) {
                steps::run(&station, "grid-beadw session", started);
            }
        });
        let job = self.step(command, job);
        drop(waiting);
        self.enter(Phase::Landing);
        job
    }

    fn finish(&self, mut job: Job) -> Job {
        // An earlier dispatcher may have been killed after it had reaped the worktree.
        let has_landed = job
            .get::<Land>()
            .is_ok_and(|land| land.is_some_and(|land| land.outcome != LandOutcome::Failed));
        if has_landed && job.error().is_some_and(|error| error.is_of_the_exit()) {
            // A person has landed what the agent left.
            job.remove::<JobError>();
        }
        let closed = job
            .get::<Session>()
            .ok()
            .flatten()
            .and_then(|session| Roster(&self.context.station()).closure(&session.id).ok()?);
        if let Some(closure) = closed.filter(|_| job.error().is_none() && !has_landed) {
            let problem = Code::SessionEnded.error(format!(
                "its work is not landed, since its session was closed: {}",
                closure.reason
            ));
            job.fail(
                "grid-dispatch",
                problem.hint(format!("`grid-land {}` lands it all the same", self.id)),
            );
        }
        if job.error().is_none() && !has_landed {
            let station = self.context.station();
            self.say(&match station.settings.land.verify {
                Some(_) => format!(
                    "agent finished; verifying, with the output in {}",
                    station.log_path(&self.id, "verify").display()
                ),
                None => "agent finished; landing".into(),
            });
            job = self.step("grid-land", job);
        }
        job.remove::<Reap>();
        self.report(self.step_unless_failed("grid-reap", job))
    }

    /// Gives the job with its `standing`, or else with why the ledger could not be told.
    fn report(&self, job: Job) -> Job {
        if has_code(&job, &[Code::Killed]) { job } else { self.step("grid-beadw session", job) }
    }

    fn step(&self, command: &str, job: Job) -> Job {
        steps::run(&self.context.station(), command, job)
    }

    fn step_unless_failed(&self, command: &str, job: Job) -> Job {
        if job.error().is_none() { self.step(command, job) } else { job }
    }

    fn enter(&self, phase: Phase) {
        let _ = self.context.events.send(Event::Phase(self.id.clone(), phase));
    }

    fn say(&self, what: &str) {
        self.context.audience.say(&format!("{}: {what}", self.id));
    }
}

fn has_attempt(job: &Job) -> bool {
    job.get::<Session>()
        .is_ok_and(|session| session.is_some_and(|session| session.attempt_id.is_some()))
}
