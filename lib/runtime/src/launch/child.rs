//! A child task's runner: the process that prepares the child, starts it and waits for it.
//!
//! Each of its steps adopts what an earlier runner did, so a runner can be killed at any point.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_git::{ForkPoint, Repo};
use grid_mailbox::{
    Answer, ChildTask, Fork, OpenOperation, Operation, OperationId, OperationState, Outcome,
};
use grid_model::report::{Exit, ExitOutcome, Session, word};
use grid_model::settings::{AgentKind, Period};
use grid_model::{Bead, BeadId, Job, Problem, derived_name, text};
use grid_station::{Invocation, Place, Repository, Station, Substation};
use grid_sys::Lock;
use grid_sys::process::{self, Identity};
use serde::{Deserialize, Serialize};

use super::context;
use super::spec::{NoteSession, Origin, StartRequest};
use super::start::start_for;
use crate::attempt::{Attempt, Halt};
use crate::roles::OVERRIDES_VARIABLE;
use crate::roster::Roster;
use crate::verdict::problem_of;

/// What the parent's supervisor tells a runner, in an argument.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Handover {
    /// The processes that earlier runners of this child had started.
    pub(crate) leftovers: Vec<Identity>,
    /// The ids of the parent's latest message and tool call, which the child's context must not lack.
    #[serde(rename = "heard")]
    pub(crate) latest_ids: Vec<String>,
}

/// What a runner tells the parent's supervisor, in a line on its stdout.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunnerMessage {
    Reached { state: OperationState, child: Box<ChildTask> },
    Ended(Box<Answer>),
}

impl RunnerMessage {
    fn print(&self) -> Result<()> {
        Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(self)?)?)
    }
}

/// Runs the fork `id` of the attempt in the folder `parent` to its end. `handover` is the JSON
/// that the parent's supervisor gave.
pub fn run_child(
    parent: &Path,
    id: &OperationId,
    handover: &str,
    invocation: Invocation,
    note_session: NoteSession,
) -> Result<()> {
    let parent = Attempt::at(parent.into())?.context("the parent has no plan")?;
    let Some(OpenOperation { body: Operation::Fork(fork), state, .. }) =
        parent.mailbox().open(id)?
    else {
        bail!("{id} is no open fork")
    };
    let handover: Handover = serde_json::from_str(handover)?;
    let answer = match Runner::new(parent, fork, invocation, note_session) {
        Ok(runner) if state == OperationState::Cancelling => {
            runner.cancel(&handover.leftovers).unwrap_or_else(|error| unknown(&error))
        }
        Ok(runner) => runner.run(&handover.latest_ids),
        Err(error) if state == OperationState::Starting => failed(&error),
        Err(error) => unknown(&error),
    };
    RunnerMessage::Ended(answer.into()).print()
}

fn failed(error: &anyhow::Error) -> Answer {
    Answer::of_problem(Outcome::Failed, Problem::of(error))
}

fn unknown(error: &anyhow::Error) -> Answer {
    Answer::unknown(Problem::of(error).message)
}

struct Runner {
    station: Station,
    parent: Attempt,
    fork: Fork,
    /// The child's bead and worktree.
    place: Place,
    session: BeadId,
    note_session: NoteSession,
}

/// Opens the station with the settings that the parent was started with.
fn open_station(invocation: Invocation) -> Result<Station> {
    let variable = |name| invocation.env.get(name).unwrap_or_default();
    let overrides = serde_json::from_slice(variable(OVERRIDES_VARIABLE).as_encoded_bytes())?;
    let dir = PathBuf::from(variable("GRID_ROOT"));
    let mut station = Station::open_from_any_host(Invocation { dir, overrides, ..invocation })?;
    // A child starts from its parent, and has none of the user's means of reaching the remote.
    station.settings.worktree.fetch_age = Period(Duration::MAX);
    Ok(station)
}

/// The substation that the parent works in. A guest's is not named by its bead.
fn substation_of(station: &Station, parent: &Attempt) -> Result<Substation> {
    let of_bead = station.place(&Bead::named(parent.bead().as_str()))?.substation;
    if parent.plan.guest.is_none() {
        return Ok(of_bead);
    }
    let common = Repository::around(parent.worktree())?.common;
    let mut all = station.substations()?.into_iter();
    Ok(all.find(|substation| substation.repository.common == common).unwrap_or(of_bead))
}

impl Runner {
    fn new(
        parent: Attempt,
        fork: Fork,
        invocation: Invocation,
        note_session: NoteSession,
    ) -> Result<Self> {
        let station = open_station(invocation)?;
        let substation = substation_of(&station, &parent)?;
        let name = derived_name(&[parent.session().as_str(), &fork.label], 8);
        let bead = format!("{}-t{name}", substation.name).parse()?;
        let session = format!("{}-s{name}", substation.name).parse()?;
        Ok(Self { station, parent, fork, place: substation.place(bead), session, note_session })
    }

    fn run(&self, latest_ids: &[String]) -> Answer {
        let attempt = match self.start_or_adopt(latest_ids) {
            Ok(attempt) => attempt,
            Err(error) => return failed(&error),
        };
        match attempt.wait(&self.station) {
            Ok(exit) => self.result(&attempt, &exit),
            Err(error) => unknown(&error),
        }
    }

    fn start_or_adopt(&self, latest_ids: &[String]) -> Result<Attempt> {
        let latest = Attempt::latest(&self.station, &self.session)?;
        let operation = self.parent.mailbox().open(&OperationId::of_fork(&self.fork.label)?)?;
        let child = Box::new(match operation.and_then(|open| open.child) {
            // Once the child has worked, its branch no longer shows where it began.
            Some(child) if latest.is_some() => child,
            _ => self.prepare(latest_ids)?,
        });
        RunnerMessage::Reached { state: OperationState::Prepared, child: child.clone() }.print()?;
        let attempt = match latest {
            Some(attempt) if !self.was_cut_off(&attempt)? => attempt,
            _ => self.start_attempt()?,
        };
        RunnerMessage::Reached { state: OperationState::Running, child }.print()?;
        Ok(attempt)
    }

    /// Pins the parent's conversation and files for the child.
    fn prepare(&self, latest_ids: &[String]) -> Result<ChildTask> {
        let Self { station, parent, fork, place, session, .. } = self;
        let context = context::pin(station, parent, fork.context, latest_ids, session)?;
        let ForkPoint { commit, left_out } =
            Repo::open(station, &place.substation)?.fork(parent.worktree(), place)?;
        Ok(ChildTask {
            label: fork.label.clone(),
            bead: place.bead.clone(),
            session: session.clone(),
            branch: place.branch.clone(),
            worktree: place.path.clone(),
            start: commit,
            context,
            left_out,
        })
    }

    /// Whether the child's attempt may have been ended together with an earlier owner of its parent.
    /// To the child's own supervisor, that can look like any failure.
    fn was_cut_off(&self, attempt: &Attempt) -> Result<bool> {
        let is_older = attempt.began().at < self.parent.began().at;
        let has_ended =
            is_older && !attempt.liveness()?.may_have_owner() && attempt.halted()?.is_none();
        Ok(has_ended && attempt.conclude()?.outcome != ExitOutcome::Succeeded)
    }

    fn start_attempt(&self) -> Result<Attempt> {
        let Self { station, parent, fork, place, session, .. } = self;
        let mut job = Job::new(&self.child_bead());
        job.set(&Session::named(session.clone()));
        let conversation = context::stage(station, parent.agent(), session, &place.path)?;
        let mut prompt = String::new();
        if conversation.is_some() {
            prompt = format!(
                "You now work in {}, a copy of the earlier folder. Another agent works in that one, so leave it alone.\n\n",
                place.path.display()
            );
        }
        prompt += &format!("{}\n", fork.text.trim_end());
        let request = StartRequest {
            command: if parent.agent() == AgentKind::Command { &parent.plan.argv } else { &[] },
            waits_for_slot: true,
            prompt: Some(&prompt),
            conversation: conversation.as_deref(),
            ..StartRequest::default()
        };
        let origin = Origin::Child { parent, label: &fork.label };
        start_for(station, &mut job, request, origin, self.note_session)
    }

    /// The child's bead, which is in no ledger. Its labels choose the parent's agent and model.
    fn child_bead(&self) -> Bead {
        let Fork { label, text: task, .. } = &self.fork;
        let mut labels = vec![format!("agent:{}", word(self.parent.agent()))];
        if let Some(model) = &self.parent.plan.model {
            labels.push(format!("model:{model}"));
        }
        let mut bead = Bead::named(self.place.bead.as_str());
        bead.set("title", format!("{label}: {}", text::head(&text::one_line(task), 60)));
        bead.set("description", task.as_str());
        bead.set("labels", labels);
        bead
    }

    /// Ends the child and all that earlier runners started for it, however far they had come.
    fn cancel(&self, leftovers: &[Identity]) -> Result<Answer> {
        let Self { station, place, session, .. } = self;
        let step = Lock::take(&place.step_lock())?;
        Roster(station).fence(session)?;
        drop(step);
        let attempt = Attempt::latest(station, session)?;
        let exit = attempt.as_ref().map(|attempt| attempt.stop(station, &Halt::Stop));
        let alive = || Ok(leftovers.iter().filter_map(|one| one.family().ok()).flatten().collect());
        process::end(alive, self.parent.plan.limits.stop_grace)?;
        match attempt.zip(exit) {
            Some((attempt, Ok(exit))) => Ok(self.result(&attempt, &exit)),
            // With no attempt left, the error only means that the supervisor could not start the agent.
            Some((_, Err(error))) if Attempt::count(station, session)? > 0 => Err(error),
            _ => Ok(Answer::cancelled("it was cancelled before it started")),
        }
    }

    /// The fork's result. All that a child that succeeded has left uncommitted goes to its branch.
    fn result(&self, attempt: &Attempt, exit: &Exit) -> Answer {
        let answer = if let Some(problem) = problem_of(exit, attempt.bead()) {
            let outcome = match exit.outcome {
                ExitOutcome::Cancelled => Outcome::Cancelled,
                ExitOutcome::Failed => Outcome::Failed,
                _ => Outcome::Unknown,
            };
            Answer::of_problem(outcome, problem)
        } else {
            match self.commit(attempt.title()) {
                Ok(head) => Answer { head: Some(head), ..Answer::done() },
                Err(error) => failed(&error),
            }
        };
        Answer { text: exit.summary.clone(), class: exit.class, usage: exit.usage, ..answer }
    }

    /// Returns the head of the child's branch.
    fn commit(&self, message: &str) -> Result<String> {
        let repo = Repo::open(&self.station, &self.place.substation)?;
        Ok(repo.landing(&self.place, false)?.commit(message)?.head)
    }
}
