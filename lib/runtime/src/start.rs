//! Planning an attempt and getting its supervisor going.

use std::fs;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};
use grid_agents::{Choice, Launch};
use grid_core::clock::Moment;
use grid_core::process::TOKEN_VARIABLE;
use grid_core::record::{Exit, JobError, Land, Pr, PrState, Reap, Session, Usage, word};
use grid_core::settings::{AgentKind, ProviderKind};
use grid_core::{
    AttemptId, BeadId, Code, Env, Job, Pipeline, Place, Problem, Repository, Station, random_hex,
    store,
};
use grid_trajectory::{About, Effect, Trajectory};

use crate::attempt::{Limits, Mode, PLAN, PROMPT, Plan, REFUSED, Resume, session_dir};
use crate::spend::{self, Allowance, Caps};
use crate::{Attempt, Roster, Slots, provider, provisioned, session_started};

/// How an attempt is to be started.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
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
}

pub fn new_session_id(substation: &str) -> Result<BeadId, Problem> {
    BeadId::generate(substation, "s", 7)
}

/// An agent's environment, but for what names its attempt and what the settings give.
pub fn agent_env(station: &Station, place: &Place, kind: AgentKind) -> Env {
    let mut env = station.worktree_env(place);
    env.pass(&station.env, grid_agents::agent(kind).variables().split_whitespace());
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
pub fn start(station: &Station, job: &mut Job, request: Request) -> Result<Attempt> {
    let bead = job.bead()?;
    let place = station.place(&bead)?;
    let choice = if request.command.is_empty() {
        Choice::of(&station.settings.agent, &bead)?
    } else {
        Choice::command(request.command)
    };
    let (mode, provider) = mode_and_provider(station, &choice, request)?;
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
    place.ensure_vacant()?;
    let slots = Slots::of(station);
    if !request.waits_for_slot && slots.free()? == 0 {
        bail!(slots.none_free());
    }
    job.set_worktree(&place, grid_git::add(station, &place, &step)?)?;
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
            launched => {
                let attempt = launched?;
                job.set_session(attempt.record());
                let trajectory = Trajectory::of(station);
                trajectory.tell(attempt.history()?);
                trajectory.confirm(
                    "spawn",
                    &attempt.about(),
                    Some(false),
                    "a later start got the attempt's number",
                );
                return Ok(attempt);
            }
        }
    }
}

/// Takes out what a new attempt outdates. Its pull request stays the same one.
fn forget_results(job: &mut Job) {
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

fn mode_and_provider(
    station: &Station,
    choice: &Choice,
    request: Request,
) -> Result<(Mode, ProviderKind), Problem> {
    let provider = station.settings.spawn.provider;
    match (request.is_interactive, request.is_long_lived, choice.kind) {
        (true, ..) => Ok((Mode::Interactive, ProviderKind::Tmux)),
        (_, false, _) => Ok((Mode::OneTurn, provider)),
        (_, true, AgentKind::Command) => Ok((Mode::LongLived, provider)),
        (_, true, kind) => Err(Code::Unsupported
            .error(format!("a headless {} session has one turn", word(kind)))
            .hint("--interactive runs its own screen, which takes input")),
    }
}

/// The job's session; else the one that the bead last had; else a new one, in the station alone.
fn session_for(station: &Station, job: &Job, place: &Place, after: Option<u32>) -> Result<BeadId> {
    let (fresh, roster) = (|| Ok(new_session_id(&place.substation.name)?), Roster(station));
    let Some(Session { id, .. }) = station.session_of(job)? else {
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
            bail!(Code::GuardMismatch.error(format!("{id} has had {had} attempts, not {after}")))
        }
        (Some(_), Some(latest)) if latest.halted()?.is_some() => {
            bail!(Code::GuardMismatch.error(format!("{id} was stopped")))
        }
        _ => Ok(id),
    }
}

struct Planner<'a> {
    station: &'a Station,
    place: &'a Place,
    choice: &'a Choice,
    session: &'a BeadId,
    mode: Mode,
    provider: ProviderKind,
    request: Request<'a>,
}

impl Planner<'_> {
    /// The attempt's folder is made under a hidden name. Its supervisor gives it its number.
    fn launch(&self, job: &Job) -> Result<Attempt> {
        let (plan, env) = self.plan(job)?;
        let dir = session_dir(self.station, self.session);
        let (staging, numbered) =
            (dir.join(format!(".{}", plan.attempt)), dir.join(plan.epoch.to_string()));
        let about =
            About { attempt: Some(plan.attempt), ..About::session(&plan.bead, self.session) };
        let (trajectory, effect) =
            (Trajectory::of(self.station), Effect::keyed("spawn", &about, plan.attempt));
        let mut records = Vec::new();
        for earlier in Attempt::all(self.station, self.session)? {
            records.extend(earlier.history()?);
        }
        records.push(session_started(&plan.bead, self.session, &plan.title));
        records.extend(job.get()?.map(|worktree| provisioned(&about, &worktree)));
        records.push(effect.intent(serde_json::json!({ "epoch": plan.epoch })));
        let launch = || {
            Roster(self.station).enter(self.session, &plan.bead)?;
            // Two of these wait for the disk, which can serve them at once.
            thread::scope(|scope| {
                let written = scope.spawn(|| store::write(&staging.join(PLAN), &plan));
                scope.spawn(|| trajectory.tell(records));
                self.remember()?;
                let prompt = grid_agents::prompt(self.station, job)?;
                written.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                fs::write(staging.join(PROMPT), prompt).context("cannot write the prompt")
            })?;
            provider::of(self.provider).launch(self.station, &staging, &numbered, env)?;
            if let Some(JobError { code, message, hint, .. }) = store::read(&staging.join(REFUSED))?
            {
                bail!(Problem {
                    code: Code::from_name(&code).unwrap_or(Code::SupervisorFailed),
                    message,
                    hint
                });
            }
            let attempt = Attempt::at(numbered.clone())?
                .filter(|attempt| attempt.plan.attempt == plan.attempt);
            Ok(attempt.ok_or_else(|| {
                Code::SupervisorFailed.error("the supervisor ended before it started the agent")
            })?)
        };
        launch().inspect_err(|error| {
            let _ = fs::remove_dir_all(&staging);
            trajectory.tell([effect.failed(&Problem::of(error))]);
        })
    }

    /// Lets the bead's id stand for this session.
    fn remember(&self) -> Result<()> {
        self.station.remember(&self.place.bead, |known| {
            known.set(&Session::named(self.session.clone()));
            forget_results(known);
        })
    }

    fn plan(&self, job: &Job) -> Result<(Plan, Env)> {
        let Self { station, place, choice, session, mode, provider, request } = *self;
        let last = Attempt::latest(station, session)?;
        if let Some(last) = &last {
            if *last.bead() != place.bead {
                bail!(
                    Code::NotOurClaim.error(format!("{session} is the session of {}", last.bead()))
                );
            }
            last.conclude()?;
        }
        let (attempt, epoch) = (AttemptId::generate(), last.map_or(1, |last| last.plan.epoch + 1));
        let prompt = session_dir(station, session).join(epoch.to_string()).join(PROMPT);

        let mut env = agent_env(station, place, choice.kind);
        env.set("GRID_SESSION_ID", session.as_str());
        env.set("GRID_ATTEMPT_ID", attempt.to_string());
        env.set("GRID_RUNTIME_EPOCH", epoch.to_string());
        env.set("GRID_PROMPT_FILE", &prompt);
        station.apply_env_settings(&mut env);
        // Custody rests on it, so no setting may change it.
        env.set(TOKEN_VARIABLE, random_hex()?);

        let admin = Repository::git_dir_of(&place.path)?
            .map(|dir| grid_core::resolved(&dir))
            .unwrap_or_default();
        let caps = Caps {
            bead: Allowance::of_bead(&station.settings).less(request.spent),
            day: Allowance::of_day(&station.settings),
            dir: spend::dir(station),
        };
        let today = if choice.kind == AgentKind::Command {
            Usage::default()
        } else {
            spend::spent_today(station)?
        };
        let left = caps.bead.usd.min(caps.day.less(today).usd);
        let argv = |resume, max_usd| {
            let screen_prompt = (mode == Mode::Interactive).then_some(&*prompt);
            let git_dirs = [&*place.substation.repository.common, &*admin];
            grid_agents::agent(choice.kind).argv(&Launch {
                choice,
                attempt,
                resume,
                max_usd,
                screen_prompt,
                git_dirs,
            })
        };
        let conversation = if mode == Mode::OneTurn && choice.kind != AgentKind::Command {
            conversation(&Attempt::all(station, session)?, choice.kind)?
        } else {
            None
        };
        let settings = &station.settings;
        let plan = Plan {
            session: session.clone(),
            bead: place.bead.clone(),
            title: grid_core::text::head(job.bead()?.text("title"), 500).into(),
            attempt,
            epoch,
            began: Moment::now()?,
            pipeline: Pipeline::current(station),
            provider,
            agent: choice.kind,
            mode,
            worktree: place.path.clone(),
            agent_lock: place.agent_lock(),
            slots: Slots::of(station).dir,
            argv: argv(None, left),
            resume: conversation
                .as_ref()
                .map(|(id, earlier)| Resume { argv: argv(Some(id), left), earlier: *earlier }),
            variables: env.iter().map(|(name, _)| name.to_string_lossy().into()).collect(),
            caps,
            is_by_hand: mode != Mode::OneTurn || !request.command.is_empty(),
            limits: Limits {
                jobs: settings.dispatch.jobs.0,
                timeout: settings.agent.timeout.0,
                stop_grace: settings.spawn.stop_grace.0,
                exit_grace: settings.spawn.exit_grace.0,
                orphan_grace: settings.spawn.orphan_grace.0,
                log_bytes: settings.spawn.log_size.as_u64(),
            },
        };
        Ok((plan, env))
    }
}

/// The latest conversation that this kind of agent had in the session, and all that it has used.
fn conversation(attempts: &[Attempt], kind: AgentKind) -> Result<Option<(String, Usage)>> {
    let mut latest: Option<(String, Usage)> = None;
    for attempt in attempts.iter().filter(|attempt| attempt.plan.agent == kind) {
        if let Some(Exit { agent_session: Some(id), usage, .. }) = attempt.exit()? {
            let before = latest.filter(|(known, _)| *known == id).map(|(_, used)| used);
            latest = Some((id, before.unwrap_or_default() + usage.unwrap_or_default()));
        }
    }
    Ok(latest)
}
