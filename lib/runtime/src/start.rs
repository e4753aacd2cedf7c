//! Getting a session, a worktree and a slot for an attempt.

use std::path::Path;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::report::{Exit, Land, Pr, PrState, Reap, Session, Usage};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{BeadId, Code, Job, Problem, text};
use grid_station::{Place, Station};
use grid_sys::Env;

use crate::plan::Mode;
use crate::planner::{NoteSession, Origin, Planner};
use crate::{Attempt, Liveness, Roster, Slots};

/// How an attempt is to be started.
#[derive(Clone, Copy, Default)]
pub struct StartRequest<'a> {
    /// A command to run instead of the agent in the settings.
    pub command: &'a [String],
    pub is_long_lived: bool,
    pub is_interactive: bool,
    /// Whether to wait for a job slot, or to refuse when none is free.
    pub waits_for_slot: bool,
    /// Refuse unless the session is open, was not stopped, and has had exactly this many attempts.
    pub after: Option<u32>,
    /// How much of its budget the bead has used.
    pub spent: Usage,
    /// Whether its branch is on the remote, where others may have added to it.
    pub catches_up: bool,
    /// What to give the agent instead of the bead's prompt. A live one with an empty text only waits.
    pub prompt: Option<&'a str>,
    /// The agent's own conversation to go on with, unless the session has one.
    pub conversation: Option<&'a str>,
}

pub fn new_session_id(substation: &str) -> Result<BeadId, Problem> {
    BeadId::generate(substation, "s", 7)
}

/// An agent's environment, but for what names its attempt and what the settings give.
pub fn agent_env(station: &Station, place: &Place, kind: AgentKind) -> Env {
    let mut env = station.worktree_env(place);
    env.pass(&station.env, grid_agents::agent(kind).variables().iter().copied());
    env.pass_model_credentials(&station.env);
    env
}

/// Finds the agent's program, as far as that can be done before there is a worktree.
pub fn check_agent(
    station: &Station,
    place: &Place,
    choice: &Choice,
) -> Result<std::path::PathBuf, Problem> {
    let missing = |what: String| {
        Code::AgentMissing.error(what).hint(grid_agents::agent(choice.kind).install_hint())
    };
    let program = choice.command.first().ok_or_else(|| missing("agent.command is empty".into()))?;
    let mut env = agent_env(station, place, choice.kind);
    station.apply_env_settings(&mut env);
    let is_in_worktree = Path::new(program).is_relative() && program.contains('/');
    let found = if is_in_worktree { Some(program.into()) } else { env.which(program, &place.path) };
    found.ok_or_else(|| missing(format!("the agent's program, {program}, was not found")))
}

/// Provides the worktree if need be, starts an attempt, and adds `worktree` and `session` to the job.
pub fn start(
    station: &Station,
    job: &mut Job,
    request: StartRequest,
    note_session: NoteSession,
) -> Result<Attempt> {
    start_as(station, job, request, Origin::Own, note_session)
}

pub(crate) fn start_as(
    station: &Station,
    job: &mut Job,
    request: StartRequest,
    origin: Origin,
    note_session: NoteSession,
) -> Result<Attempt> {
    let bead = job.bead()?;
    let place = station.place(&bead)?;
    let choice = if request.command.is_empty() {
        Choice::of(&station.settings.agent, &bead)?
    } else {
        Choice::command(request.command)
    };
    let provider = match origin {
        // A plain process on its parent's node could not be followed from the station's host.
        Origin::Child(parent, _) if parent.job().is_some() => ProviderKind::Slurm,
        _ => station.settings.spawn.provider,
    };
    let (mode, provider) = match (request.is_interactive, request.is_long_lived) {
        (true, _) => (Mode::Interactive, ProviderKind::Tmux),
        (_, true) => (Mode::LongLived, provider),
        _ => (Mode::OneTurn, provider),
    };
    check_agent(station, &place, &choice)?;

    let step = place.begin_step(station)?;
    let session = session_for(station, job, &place, request.after)?;
    let is_stopped = || {
        anyhow::Ok(
            Attempt::latest(station, &session)?
                .map(|last| last.halted())
                .transpose()?
                .flatten()
                .is_some(),
        )
    };
    let was_stopped = is_stopped()?;
    // A batch job keeps its worktree until its exit is recorded.
    if let Some(last) = Attempt::latest(station, &session)?.filter(|last| last.job().is_some())
        && last.liveness()? == Liveness::Ended
    {
        last.conclude()?;
    }
    place.ensure_vacant()?;
    let slots = Slots { lender: origin.lender(), ..Slots::of(station) };
    if !request.waits_for_slot && slots.free()? == 0 {
        bail!(slots.none_free());
    }
    place.set_worktree(job, grid_git::add(station, &place, &step)?)?;
    grid_git::clear_stale_locks(&place)?;
    if request.catches_up {
        grid_git::Repo::open(station, &place.substation)?.catch_up(&place, &step)?;
    }
    forget_results(job);

    let planner = Planner {
        station,
        place: &place,
        choice: &choice,
        session: &session,
        mode,
        provider,
        request,
        origin,
        note_session,
    };
    loop {
        if request.waits_for_slot {
            slots.await_free()?;
        }
        // Making the worktree and waiting for a slot both take time.
        if Roster(station).closure(&session)?.is_some() || !was_stopped && is_stopped()? {
            bail!(
                Code::SessionEnded
                    .error(format!("{session} was stopped or closed before its agent could start"))
            );
        }
        match planner.launch(job) {
            // Another caller was quicker.
            Err(error) if request.waits_for_slot && Problem::of(&error).code == Code::NoSlot => {}
            launched => return launched,
        }
    }
}

/// Takes out what a new attempt outdates. Its pull request stays the same one.
pub fn forget_results(job: &mut Job) {
    let open = job
        .get::<Pr>()
        .ok()
        .flatten()
        .filter(|pr| pr.number.is_some() && pr.state == PrState::Open);
    job.remove::<Exit>();
    job.remove::<Land>();
    job.remove::<Reap>();
    job.remove::<Pr>();
    open.into_iter().for_each(|pr| job.set(&Pr { report: None, ..pr }));
}

/// The job's session, or else a new one, in the station alone.
fn session_for(station: &Station, job: &Job, place: &Place, after: Option<u32>) -> Result<BeadId> {
    let (fresh, roster) = (|| Ok(new_session_id(&place.substation.name)?), Roster(station));
    let Some(Session { id, .. }) = job.get()? else {
        return fresh();
    };
    roster.fence(&id)?;
    let latest = Attempt::latest(station, &id)?;
    let had = latest.as_ref().map_or(0, Attempt::epoch);
    match roster.closure(&id)? {
        // A claim that was given back is no leave to start.
        Some(closure) if after.is_some() || had == 0 => {
            bail!(
                Code::SessionEnded.error(format!("the session {id} is closed: {}", closure.reason))
            )
        }
        Some(_) => return fresh(),
        None => {}
    }
    match (after, latest) {
        (Some(after), _) if after != had => {
            bail!(
                Code::GuardMismatch
                    .error(format!("{id} has had {}, not {after}", text::counted(had, "attempt")))
            )
        }
        (Some(_), Some(latest)) if latest.halted()?.is_some() => {
            bail!(Code::GuardMismatch.error(format!("{id} was stopped")))
        }
        _ => Ok(id),
    }
}
