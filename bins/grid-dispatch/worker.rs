//! Running one bead's next steps, for as long as they follow each other without a wait.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_lifecycle::{Action, BeadRecord, Failure, Next, Remedy, Step};
use grid_model::report::{JobError, Session};
use grid_model::{BeadId, Code, Job, Problem, text};
use grid_records::Observed;
use grid_steps::{run_tool, store_failure};

use crate::context::{Context, Message};
use crate::plan::Phase;

/// An agent that ends sooner than this is told to the ledger once, with its end.
const BRIEF: Duration = Duration::from_millis(500);
/// While a start waits for a slot or for the cluster, the record is read this often.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub(crate) struct Worker<'a> {
    context: &'a Context<'a>,
    bead: BeadId,
    job: Job,
    phase: Phase,
    has_started_agent: bool,
}

impl<'a> Worker<'a> {
    /// `planned` is the step that the plan has admitted.
    pub(crate) fn run(context: &'a Context<'a>, bead: BeadId, planned: &Next, job: Job) {
        let phase = Phase::of(&planned.action);
        let mut worker = Self { context, bead, job, phase, has_started_agent: false };
        let problem = worker.run_steps(planned).err().map(|error| Problem::of(&error));
        context.send(Message::WorkerEnded(worker.bead, worker.job, problem));
    }

    fn run_steps(&mut self, planned: &Next) -> Result<()> {
        let station = self.context.station();
        let mut observed = grid_records::observe(&station, &self.bead)?;
        if planned.action == Action::Claim {
            observed = self.claim(&observed.record)?;
        } else if matches!(planned.action, Action::Start { after_epoch: 1.. }) {
            // Someone may have closed the bead in the ledger during the wait.
            observed = self.run_step(&Action::Publish, &observed)?;
        }
        let mut may_retry = planned.retry.is_some();
        loop {
            let next = observed.next(&self.context.station());
            let is_unstarted = observed.record.claim.as_ref().is_some_and(|it| !it.has_attempt());
            if next.action.needs_slot() && self.context.is_stopping() {
                if is_unstarted {
                    self.run_step(&Action::Release, &observed)?;
                }
                return Ok(());
            }
            // The worker keeps its place in the plan, so that no further bead is claimed meanwhile.
            let awaits_slot = self.phase == Phase::Preparing
                && next.action.needs_slot()
                && lacks_slot(&observed.record);
            if awaits_slot && next.at.is_some() {
                thread::sleep(LOOK_AGAIN);
                observed = grid_records::observe(&station, &self.bead)?;
            } else if awaits_slot || self.may_run(&next, may_retry) {
                observed = self.run_step(&next.action, &observed)?;
                may_retry = false;
            } else {
                return Ok(());
            }
        }
    }

    /// What needs a time, a job slot or a turn among the retries goes back to the plan.
    fn may_run(&self, next: &Next, may_retry: bool) -> bool {
        next.action.step().is_some_and(|step| step != Step::ReadPullRequest)
            && next.at.is_none()
            && (next.retry.is_none() || may_retry)
            && (!next.action.needs_slot() || self.phase == Phase::Preparing)
    }

    fn claim(&mut self, before: &BeadRecord) -> Result<Observed> {
        let station = self.context.station();
        self.run_tool(&["grid-beadw", "claim", "--dispatcher", &self.context.name.clone()]);
        let mut record = grid_records::read(&station, &self.bead)?;
        let is_claimed =
            record.claim != before.claim && record.claim.as_ref().is_some_and(|it| it.is_confirmed);
        if is_claimed {
            self.say(&format!("claimed: {}", text::one_line(record.bead.text("title"))));
        } else if let Some(error) = self.job.error() {
            if Remedy::for_error(&error) == Remedy::Nothing {
                bail!(Problem::from(error));
            }
            // The tool was killed, and could not store its failure.
            if record.failure(Step::Claim) == before.failure(Step::Claim) {
                store_failure(&station, &record, Step::Claim, error)?;
                record = grid_records::read(&station, &self.bead)?;
            }
        }
        grid_records::observe_record(&station, record)
    }

    /// Runs the action's tool, and gives the bead as it is afterwards.
    fn run_step(&mut self, action: &Action, before: &Observed) -> Result<Observed> {
        let station = self.context.station();
        before.refresh(&mut self.job)?;
        self.enter(action);
        if action.step() == Some(Step::Wait) {
            self.await_agent();
        } else {
            self.announce(action);
            self.run_tool(&action.command().unwrap_or_default());
        }
        self.report(action, &before.record);

        let after = grid_records::observe(&station, &self.bead)?;
        let Some(step) = action.step() else { return Ok(after) };
        let next = after.next(&station);
        let is_still_next = next.action.step() == Some(step) && next.at.is_none();
        if !is_still_next || after.record != before.record {
            return Ok(after);
        }
        // The tool got nowhere and stored no failure, as when it was killed.
        store_failure(&station, &after.record, step, self.error_to_store())?;
        grid_records::observe(&station, &self.bead)
    }

    fn error_to_store(&self) -> JobError {
        match self.job.error() {
            Some(error)
                if Remedy::for_error(&error) != Remedy::Nothing && !error.is_of_the_exit() =>
            {
                error
            }
            other => {
                let message =
                    other.map_or("its step changed nothing".into(), |error| error.message);
                JobError::new("grid-dispatch", Code::StepFailed.error(message))
            }
        }
    }

    /// The ledger is told beside the wait, so that a ledger which hangs holds up no landing.
    fn await_agent(&mut self) {
        let station = self.context.station();
        let job = self.job.clone();
        let (waiting, wait_ended) = mpsc::channel::<()>();
        thread::spawn(move || {
            if wait_ended.recv_timeout(BRIEF) == Err(RecvTimeoutError::Timeout) {
                run_tool(&station, &["grid-beadw", "session"], job);
            }
        });
        if self.has_started_agent {
            self.run_tool(&["grid-spawn", "wait"]);
        } else {
            self.run_tool(&["grid-spawn", "wait", "--adopt"]);
        }
        drop(waiting);
    }

    fn run_tool(&mut self, words: &[impl AsRef<str>]) {
        let run = run_tool(&self.context.station(), words, self.job.clone());
        self.context.pass_on(&run.said);
        self.job = run.job;
    }

    /// A worker that is preparing stays so until its agent has started, or it has given its claim back.
    fn enter(&mut self, action: &Action) {
        let phase = Phase::of(action);
        if phase != self.phase && (self.phase != Phase::Preparing || phase == Phase::Working) {
            self.phase = phase;
            self.context.send(Message::PhaseEntered(self.bead.clone(), phase));
        }
    }

    fn announce(&self, action: &Action) {
        let station = self.context.station();
        match (action, &station.settings.land.verify) {
            (Action::Criticize, _) => self.say("the critic is judging it"),
            (Action::Land, _) if station.settings.critic.is_on() => self.say("landing"),
            (Action::Verify | Action::Land, Some(_)) => {
                let log = station.log_path(&self.bead, "verify");
                self.say(&format!(
                    "agent finished; verifying, with the output in {}",
                    log.display()
                ));
            }
            (Action::Verify | Action::Land, None) => self.say("agent finished; landing"),
            _ => {}
        }
    }

    fn report(&mut self, action: &Action, before: &BeadRecord) {
        match (action, self.job.error()) {
            (Action::Start { .. }, None) => {
                self.has_started_agent = true;
                self.enter(&Action::AwaitAgent { is_published: false });
                let session = self.job.get::<Session>().ok().flatten();
                let state =
                    if session.is_some_and(|it| it.is_queued()) { "queued" } else { "started" };
                self.say(&format!(
                    "agent {state}; `grid-spawn logs --follow {}` shows it",
                    self.bead
                ));
            }
            (Action::Start { .. }, Some(error))
                if error.code == Code::SlurmUnavailable.name() && !lacks_slot(before) =>
            {
                self.say(&format!("waiting for Slurm: {}", error.message));
            }
            (Action::Release, None) => self.say("released a claim for which no agent was started"),
            _ => {}
        }
    }

    fn say(&self, words: &str) {
        self.context.say_of(&self.bead, words);
    }
}

/// Whether the last start found no job slot, or no cluster.
fn lacks_slot(record: &BeadRecord) -> bool {
    let code = record.failure(Step::Start).and_then(Failure::code);
    matches!(code, Some(Code::NoSlot | Code::SlurmUnavailable))
}
