//! Getting a session, a worktree and a slot for an attempt.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_agents::Choice;
use grid_model::report::{Exit, Land, Liveness, Mode, Pr, PrState, Reap, Session};
use grid_model::settings::ProviderKind;
use grid_model::{Bead, BeadId, Code, Job, Problem, text};
use grid_station::{Place, Station};

use super::agent_env::{agent_env, locate_agent};
use super::power_cut;
use super::spawn::spawn;
use super::spec::{AttemptSpec, NoteSession, Origin, StartRequest};
use crate::attempt::Attempt;
use crate::roster::Roster;
use crate::slots::Slots;

const NO_SLOT_PAUSE: Duration = Duration::from_millis(100);

pub fn new_session_id(substation: &str) -> Result<BeadId, Problem> {
    BeadId::generate(substation, "s", 7)
}

/// Provides the worktree if need be, starts an attempt, and adds `worktree` and `session` to the job.
///
/// The attempt is of the job's `session`. A job without one gets a new session.
pub fn start(
    station: &Station,
    job: &mut Job,
    request: StartRequest,
    note_session: NoteSession,
) -> Result<Attempt> {
    start_for(station, job, request, Origin::Step, note_session)
}

/// A batch job keeps its worktree until its exit is recorded.
fn conclude_ended_batch_job(station: &Station, session: &BeadId) -> Result<()> {
    if let Some(previous) = Attempt::latest(station, session)?
        && previous.is_batch_job()
        && previous.liveness()? == Liveness::Ended
    {
        previous.conclude()?;
    }
    Ok(())
}

pub(super) fn start_for(
    station: &Station,
    job: &mut Job,
    request: StartRequest,
    origin: Origin,
    note_session: NoteSession,
) -> Result<Attempt> {
    let bead = job.bead()?;
    let place = &station.place(&bead)?;
    let choice = &choose_agent(station, place, &bead, request)?;

    let step = place.begin_step(station)?;
    let session = &choose_session(station, job, place, request.after)?;
    let was_stopped = is_stopped(station, session)?;
    conclude_ended_batch_job(station, session)?;
    place.ensure_vacant()?;
    let slots = Slots { lender: origin.lender(), ..Slots::of(station) };
    if !request.waits_for_slot && slots.free()? == 0 {
        bail!(slots.none_free());
    }
    prepare_sandbox(station, place, choice)?;
    place.set_worktree(job, grid_git::add(station, place, &step)?)?;
    grid_git::clear_stale_locks(place)?;
    let notice = power_cut::recover(station, place, session, &step)?;
    let notices = Vec::from_iter(notice.as_deref().into_iter().chain(request.notice)).join("\n\n");
    let request =
        StartRequest { notice: Some(notices.as_str()).filter(|it| !it.is_empty()), ..request };
    if request.catches_up {
        grid_git::Repo::open(station, &place.substation)?.catch_up(place, request.landed, &step)?;
    }
    // After a power cut, the agent is to find the worktree as it is told.
    if request.follows_base && notice.is_none() {
        grid_git::Repo::open(station, &place.substation)?.follow_base(place, &step)?;
    }
    let mut env = agent_env(station, place, choice);
    station.apply_env_settings(&mut env);
    grid_git::note_passed_secrets(place, &env)?;
    forget_results(job);

    let mode = mode_of(request);
    let provider = provider_for(station, mode, origin);
    let spec = AttemptSpec {
        station,
        place,
        choice,
        session,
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
        let is_closed = Roster(station).closure(session)?.is_some();
        if is_closed || (!was_stopped && is_stopped(station, session)?) {
            let why = format!("{session} was stopped or closed before its agent could start");
            bail!(Code::SessionEnded.error(why));
        }
        match spawn(&spec, job) {
            // Another caller took the slot first, or running agents hold all of the day's money.
            Err(error) if request.waits_for_slot && Problem::of(&error).code == Code::NoSlot => {
                std::thread::sleep(NO_SLOT_PAUSE);
            }
            spawned => return spawned,
        }
    }
}

fn choose_agent(
    station: &Station,
    place: &Place,
    bead: &Bead,
    request: StartRequest,
) -> Result<Choice> {
    let choice = if request.command.is_empty() {
        Choice::of(&station.settings.agent, bead)?
    } else {
        Choice::command(request.command)
    };
    if request.is_interactive && grid_agents::agent(choice.kind).has_only_its_protocol() {
        bail!(
            Code::Unsupported
                .error("an ACP agent has no screen of its own")
                .hint("use --long-lived")
        );
    }
    locate_agent(station, place, choice)
}

/// This comes before the worktree is made, since its set-up runs in the sandbox too.
fn prepare_sandbox(station: &Station, place: &Place, choice: &Choice) -> Result<()> {
    if station.contains(choice.kind) {
        station.ensure_sandbox_can_start()?;
        station.contain(place)?;
    }
    station.clear_denials(place)
}

fn mode_of(request: StartRequest) -> Mode {
    if request.is_interactive {
        Mode::Interactive
    } else if request.is_long_lived {
        Mode::LongLived
    } else {
        Mode::OneTurn
    }
}

fn provider_for(station: &Station, mode: Mode, origin: Origin) -> ProviderKind {
    if mode == Mode::Interactive {
        ProviderKind::Tmux
    } else if origin.parent().is_some_and(Attempt::is_batch_job) {
        // A plain process on the parent's node could not be followed from the station's host.
        ProviderKind::Slurm
    } else {
        station.settings.spawn.provider
    }
}

fn is_stopped(station: &Station, session: &BeadId) -> Result<bool> {
    let Some(latest) = Attempt::latest(station, session)? else { return Ok(false) };
    Ok(latest.halted()?.is_some())
}

/// Takes out of a job what a new attempt outdates. An open pull request stays, without its report.
pub fn forget_results(job: &mut Job) {
    let pr = job.get::<Pr>();
    job.remove::<Exit>();
    job.remove::<Land>();
    job.remove::<Reap>();
    job.remove::<Pr>();
    if let Ok(Some(pr)) = pr
        && pr.number.is_some()
        && pr.state == PrState::Open
    {
        job.set(&Pr { report: None, ..pr });
    }
}

/// The job's session, or else a new one that is in no ledger. `after` is that of [`StartRequest`].
fn choose_session(
    station: &Station,
    job: &Job,
    place: &Place,
    after: Option<u32>,
) -> Result<BeadId> {
    let new_session = || Ok(new_session_id(&place.substation.name)?);
    let Some(Session { id, .. }) = job.get()? else { return new_session() };
    Roster(station).fence(&id)?;
    let latest = Attempt::latest(station, &id)?;
    let attempts = latest.as_ref().map_or(0, Attempt::epoch);
    if let Some(closure) = Roster(station).closure(&id)? {
        // A session that was closed before it had an attempt is a claim that was given back.
        if after.is_some() || attempts == 0 {
            let why = format!("the session {id} is closed: {}", closure.reason);
            bail!(Code::SessionEnded.error(why));
        }
        return new_session();
    }
    let Some(after) = after else { return Ok(id) };
    if after != attempts {
        let had = text::counted(attempts, "attempt");
        bail!(Code::GuardMismatch.error(format!("{id} has had {had}, not {after}")));
    }
    if let Some(latest) = latest
        && latest.halted()?.is_some()
    {
        bail!(Code::GuardMismatch.error(format!("{id} was stopped")));
    }
    Ok(id)
}
