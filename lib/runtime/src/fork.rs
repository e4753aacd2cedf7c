//! A child task's runner. Each of its steps adopts what an earlier runner did, so any can be killed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use grid_git::{ForkPoint, Repo};
use grid_mailbox::{Answer, Fork, Open, Operation, OperationId, OperationState, Outcome};
use grid_model::report::{Exit, ExitOutcome, Session, word};
use grid_model::settings::{AgentKind, Period};
use grid_model::{Bead, BeadId, Job, Problem, derived_name, text};
use grid_station::{Invocation, Place, Repository, Station};
use grid_sys::Lock;
use grid_sys::process::{self, Identity};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::planner::{NoteSession, Origin};
use crate::start::start_as;
use crate::{Attempt, Halt, Roster, StartRequest, context, problem_of};

/// The first argument with which any tool becomes a runner.
pub const FORK_ROLE: &str = "--internal-fork";
/// Marks a runner, and the supervisor that it starts.
pub(crate) const FORK_VARIABLE: &str = "GRID_FORK";
/// Carries the overrides of a start to the children's.
pub(crate) const OVERRIDES_VARIABLE: &str = "GRID_OVERRIDES";

/// What the parent's supervisor tells a runner.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Handover {
    /// What earlier runners had started.
    pub(crate) leftovers: Vec<Identity>,
    /// The ids of the latest that the parent is known to have said and done.
    pub(crate) heard: Vec<String>,
}

/// A line from a runner to the parent's supervisor.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Word {
    Reached { state: OperationState, child: Value },
    Ended(Answer),
}

fn tell(word: &Word) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(word)?)?)
}

struct Child {
    station: Station,
    parent: Attempt,
    fork: Fork,
    place: Place,
    session: BeadId,
    note_session: NoteSession,
}

/// A runner's whole life. `handover` is the JSON that its supervisor gave it.
pub fn run_child(
    parent: &Path,
    id: &OperationId,
    handover: &str,
    invocation: Invocation,
    note_session: NoteSession,
) -> Result<()> {
    let parent = Attempt::at(parent.into())?.context("the parent has no plan")?;
    let Some(Open { body: Operation::Fork(fork), state, .. }) = parent.mailbox().open(id)? else {
        anyhow::bail!("{id} is no open fork")
    };
    let Handover { leftovers, heard } = serde_json::from_str(handover)?;
    let child = Child::of(parent, fork, invocation, note_session);
    let unknown = |error| Answer::unknown(Problem::of(&error).message);
    let failed = |error: &anyhow::Error| {
        let Problem { code, message, hint } = Problem::of(error);
        Answer::trouble(Outcome::Failed, code, message).with("hint", hint)
    };
    tell(&Word::Ended(match (child, state) {
        (Ok(child), OperationState::Cancelling) => child.drain(leftovers).unwrap_or_else(unknown),
        (Ok(child), _) => match child.start(&heard) {
            Ok(attempt) => attempt
                .wait(&child.station)
                .map_or_else(unknown, |exit| child.result(&attempt, &exit)),
            Err(error) => failed(&error),
        },
        (Err(error), OperationState::Starting) => failed(&error),
        (Err(error), _) => unknown(error),
    }))
}

impl Attempt {
    fn child_name(&self, label: &str) -> String {
        derived_name(&[self.session().as_str(), label], 8)
    }

    /// The latest attempts of its children that have no result yet.
    pub(crate) fn children(&self, station: &Station) -> Result<Vec<Self>> {
        self.mailbox()
            .all_open()?
            .iter()
            .filter_map(|open| Self::child_of(station, open).transpose())
            .collect()
    }

    pub(crate) fn child_of(station: &Station, fork: &Open) -> Result<Option<Self>> {
        let session = fork.child.as_ref().and_then(|child| child["session"].as_str()?.parse().ok());
        session.map_or(Ok(None), |session| Self::latest(station, &session))
    }
}

impl Child {
    fn of(
        parent: Attempt,
        fork: Fork,
        invocation: Invocation,
        note_session: NoteSession,
    ) -> Result<Self> {
        let variable = |name| invocation.env.get(name).unwrap_or_default();
        let overrides = serde_json::from_slice(variable(OVERRIDES_VARIABLE).as_encoded_bytes())?;
        let mut station = Station::open_from_any_host(Invocation {
            dir: PathBuf::from(variable("GRID_ROOT")),
            overrides,
            ..invocation
        })?;
        // A child starts from its parent, and has none of the user's means of reaching the remote.
        station.settings.worktree.fetch_age = Period(Duration::MAX);
        let own = station.place(&Bead::named(parent.bead().as_str()))?.substation;
        let substation = match &parent.plan.guest {
            None => own,
            Some(_) => {
                let common = Repository::around(parent.worktree())?.common;
                station
                    .substations()?
                    .into_iter()
                    .find(|one| one.repository.common == common)
                    .unwrap_or(own)
            }
        };
        let id = |tag| {
            format!("{}-{tag}{}", substation.name, parent.child_name(&fork.label)).parse::<BeadId>()
        };
        Ok(Self {
            place: substation.place(id("t")?),
            session: id("s")?,
            station,
            parent,
            fork,
            note_session,
        })
    }

    fn start(&self, heard: &[String]) -> Result<Attempt> {
        let Self { station, parent, fork, place, session, .. } = self;
        let latest = Attempt::latest(station, session)?;
        let known =
            parent.mailbox().open(&OperationId::of_fork(&fork.label)?)?.and_then(|open| open.child);
        // Once the child has worked, its branch no longer shows where it began.
        let child = match known.filter(|_| latest.is_some()) {
            Some(child) => child,
            None => {
                let context = context::pin(station, parent, fork.context, heard, session)?;
                let ForkPoint { commit: start, left_out } =
                    Repo::open(station, &place.substation)?.fork(parent.worktree(), place)?;
                json!({ "label": fork.label, "bead": place.bead, "session": session, "branch": place.branch, "worktree": place.path, "start": start, "context": context, "left_out": left_out })
            }
        };
        tell(&Word::Reached { state: OperationState::Prepared, child: child.clone() })?;
        let attempt = match latest {
            Some(attempt) if !self.was_cut_off(&attempt)? => attempt,
            _ => self.launch()?,
        };
        tell(&Word::Reached { state: OperationState::Running, child })?;
        Ok(attempt)
    }

    /// Whether it may have been ended with an earlier owner of its parent. To its own supervisor that
    /// can look like any failure.
    fn was_cut_off(&self, attempt: &Attempt) -> Result<bool> {
        let is_older = attempt.began().at < self.parent.began().at;
        let has_ended =
            is_older && !attempt.liveness()?.may_have_owner() && attempt.halted()?.is_none();
        Ok(has_ended && attempt.conclude()?.outcome != ExitOutcome::Succeeded)
    }

    fn launch(&self) -> Result<Attempt> {
        let Self { station, parent, fork, place, session, .. } = self;
        let (plan, mut bead) = (&parent.plan, Bead::named(place.bead.as_str()));
        let labels = [
            Some(format!("agent:{}", word(plan.agent))),
            plan.model.as_ref().map(|model| format!("model:{model}")),
        ];
        bead.set(
            "title",
            format!("{}: {}", fork.label, text::head(&text::one_line(&fork.text), 60)),
        );
        bead.set("description", &*fork.text);
        bead.set("labels", labels.into_iter().flatten().collect::<Vec<_>>());
        let mut job = Job::new(&bead);
        job.set(&Session::named(session.clone()));
        let conversation = context::stage(station, plan.agent, session, &place.path)?;
        let moved = conversation.as_ref().map(|_| format!("You now work in {}, a copy of the earlier folder. Another agent works in that one, so leave it alone.\n\n", place.path.display()));
        let request = StartRequest {
            command: if plan.agent == AgentKind::Command { &plan.argv } else { &[] },
            waits_for_slot: true,
            prompt: Some(&format!("{}{}\n", moved.unwrap_or_default(), fork.text.trim_end())),
            conversation: conversation.as_deref(),
            ..StartRequest::default()
        };
        start_as(station, &mut job, request, Origin::Child(parent, &fork.label), self.note_session)
    }

    fn drain(&self, leftovers: Vec<Identity>) -> Result<Answer> {
        let Self { station, place, session, .. } = self;
        let step = Lock::take(&place.step_lock())?;
        Roster(station).fence(session)?;
        drop(step);
        let attempt = Attempt::latest(station, session)?;
        let exit = attempt.as_ref().map(|attempt| attempt.stop(station, &Halt::Stop));
        let alive = || Ok(leftovers.iter().filter_map(|one| one.family().ok()).flatten().collect());
        process::end(alive, self.parent.plan.limits.stop_grace)?;
        Ok(match attempt.zip(exit) {
            // Its supervisor could not start it.
            Some((_, Err(error))) if Attempt::count(station, session)? > 0 => return Err(error),
            Some((attempt, Ok(exit))) => self.result(&attempt, &exit),
            _ => Answer::cancelled("it was cancelled before it started"),
        })
    }

    /// The branch gets all that a child that succeeded has left uncommitted.
    fn result(&self, attempt: &Attempt, exit: &Exit) -> Answer {
        let commit = || {
            let repo = Repo::open(&self.station, &self.place.substation)?;
            anyhow::Ok(repo.landing(&self.place)?.commit(|| Ok(attempt.title().into()))?.head)
        };
        let trouble = |outcome, Problem { code, message, hint }| {
            Answer::trouble(outcome, code, message).with("hint", hint)
        };
        let answer = match problem_of(exit, attempt.bead()) {
            None => commit().map_or_else(
                |error| trouble(Outcome::Failed, Problem::of(&error)),
                |head| Answer::done().with("head", head),
            ),
            Some(problem) if exit.outcome == ExitOutcome::Cancelled => {
                trouble(Outcome::Cancelled, problem)
            }
            Some(problem) if exit.outcome == ExitOutcome::Failed => {
                trouble(Outcome::Failed, problem)
            }
            Some(problem) => trouble(Outcome::Unknown, problem),
        };
        answer.with("text", &exit.summary).with("class", exit.class).with("usage", exit.usage)
    }
}
