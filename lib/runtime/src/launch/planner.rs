//! Making an attempt's plan, and the environment of its supervisor.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::report::{Mode, Parent};
use grid_model::settings::{AgentKind, ProviderKind, Settings};
use grid_model::{Allowance, AttemptId, Code, Job, text};
use grid_station::Pipeline;
use grid_sys::clock::Moment;
use grid_sys::process::{Identity, TOKEN_VARIABLE};
use grid_sys::{Env, program, random_hex};

use super::agent_env::agent_env;
use super::command_line;
use super::spec::{AttemptSpec, Origin};
use crate::attempt::Attempt;
use crate::attempt::layout::{FAMILY, PROMPT, session_dir};
use crate::attempt::plan::{Limits, Plan};
use crate::roles::{FORK_VARIABLE, OVERRIDES_VARIABLE, PLAYER, SHADOW_ROLE};
use crate::slots::Slots;
use crate::slurm::{self, Cluster};
use crate::spend::{self, Caps, Promise};

/// Every token starts with this. The log holds back output that could be the start of a secret, so
/// with a random first letter, an unfinished line would lose its last letter now and then.
const TOKEN_START: &str = "Zq";

/// Returns the attempt, whose folder does not exist yet, and the environment of its supervisor.
pub(super) fn plan_attempt(spec: &AttemptSpec, job: &Job) -> Result<(Attempt, Env)> {
    let previous = conclude_previous(spec)?;
    let epoch = previous.as_ref().map_or(1, |previous| previous.epoch() + 1);
    let dir = session_dir(spec.station, spec.session).join(epoch.to_string());
    let mut plan = common_plan(spec, job, epoch, &dir)?;
    plan.parent = match spec.origin {
        Origin::Child { parent, label } => Some(Parent {
            bead: parent.bead().clone(),
            session: parent.session().clone(),
            label: label.into(),
            depth: parent.plan.depth() + 1,
        }),
        _ => previous.and_then(|previous| previous.plan.parent),
    };
    let prompt = dir.join(PROMPT);
    let mut env = attempt_env(spec, &plan, &prompt)?;
    plan.variables = env.iter().map(|(name, _)| name.to_string_lossy().into()).collect();
    open_account(spec, &mut plan, &env)?;
    match spec.origin {
        Origin::Guest { guest, dir } => {
            let process = serde_json::to_string(&guest.process)?;
            plan.argv = vec![plan.exe.to_string_lossy().into(), SHADOW_ROLE.into(), process];
            plan.guest = Some(guest.clone());
            plan.worktree = dir.into();
            plan.limits.timeout = Duration::MAX;
        }
        Origin::Resident(resident) => {
            let own = Identity::of(std::process::id())?;
            plan.starter = Some(own.context("this process is not in the process table")?);
            plan.worktree = resident.dir.into();
            plan.limits.timeout = Duration::MAX;
        }
        Origin::Step | Origin::Child { .. } => {}
    }
    if plan.guest.is_none() {
        let filled = command_line::fill(spec, &mut plan, &env, &prompt);
        filled.inspect_err(|_| plan.caps.close_account(plan.attempt, plan.began.at))?;
    }
    // These are for the supervisor alone. An override may hold a secret, so it is in no file.
    env.set(OVERRIDES_VARIABLE, serde_json::to_string(&spec.station.overrides)?);
    env.pass(&spec.station.env, [FORK_VARIABLE].into_iter().chain(slurm::VARIABLES));
    Ok((Attempt { dir, plan }, env))
}

/// Sees to it that the session's latest attempt has an exit, and returns that attempt.
fn conclude_previous(spec: &AttemptSpec) -> Result<Option<Attempt>> {
    let Some(previous) = Attempt::latest(spec.station, spec.session)? else { return Ok(None) };
    if *previous.bead() != spec.place.bead {
        let why = format!("{} is the session of {}", spec.session, previous.bead());
        bail!(Code::NotOurClaim.error(why));
    }
    previous.conclude()?;
    Ok(Some(previous))
}

/// The plan without its parent, its variables, its command lines, and what only a guest or a
/// resident has.
fn common_plan(spec: &AttemptSpec, job: &Job, epoch: u32, dir: &Path) -> Result<Plan> {
    let AttemptSpec { station, place, choice, session, mode, provider, request, origin, .. } =
        *spec;
    Ok(Plan {
        session: session.clone(),
        bead: place.bead.clone(),
        title: text::head(job.bead()?.text("title"), 500).into(),
        attempt: AttemptId::generate(),
        epoch,
        began: Moment::now()?,
        pipeline: Pipeline::current(station),
        provider,
        agent: choice.kind,
        mode,
        worktree: place.path.clone(),
        mount: grid_sys::MountId::of(&place.path).ok(),
        agent_lock: place.agent_lock(),
        slots: Slots::of(station).dir,
        argv: Vec::new(),
        resume: None,
        variables: Vec::new(),
        limits: limits(&station.settings),
        caps: caps(spec, dir),
        is_by_hand: mode != Mode::OneTurn || !request.command.is_empty(),
        model: choice.model.clone(),
        exe: program::sibling(&station.exe, PLAYER, &station.env),
        task: station.settings.task.clone(),
        approvals: station.settings.approvals.clone(),
        no_hooks_reason: None,
        is_unrestricted: false,
        sandbox: Vec::new(),
        git_dir: None,
        parent: None,
        lender: origin.lender(),
        guest: None,
        starter: None,
        cluster: cluster(spec)?,
    })
}

fn limits(settings: &Settings) -> Limits {
    Limits {
        jobs: settings.dispatch.jobs.0,
        timeout: settings.agent.timeout.0,
        stop_grace: settings.spawn.stop_grace.0,
        exit_grace: settings.spawn.exit_grace.0,
        orphan_grace: settings.spawn.orphan_grace.0,
        log_bytes: settings.spawn.log_size.as_u64(),
    }
}

/// A child shares the caps of its parent.
fn caps(spec: &AttemptSpec, dir: &Path) -> Caps {
    if let Some(parent) = spec.origin.parent() {
        return Caps { promise: None, ..parent.plan.caps.clone() };
    }
    let settings = &spec.station.settings;
    Caps {
        bead: Allowance::of_bead(settings).less(spec.request.spent),
        day: Allowance::of_day(settings),
        dir: spend::dir(spec.station),
        family: dir.join(FAMILY),
        promise: None,
    }
}

/// Refuses an attempt whose spending could not be recorded, or for which nothing is left.
fn open_account(spec: &AttemptSpec, plan: &mut Plan, env: &Env) -> Result<()> {
    if plan.output_format() == AgentKind::Command {
        return Ok(());
    }
    let settings = &spec.station.settings;
    if plan.agent == AgentKind::Claude {
        plan.caps.promise = Some(Promise {
            usd: 0.0,
            attempt: format!("sessions/{}/{}", plan.session, plan.epoch).into(),
            usd_per_mtok: settings.budget.usd_per_mtok.0,
            is_notional: grid_agents::agent(plan.agent).is_on_subscription(env),
        });
    }
    // Nothing starts a session with a person in it again, so it is not held to a share.
    let jobs = if plan.is_by_hand { 1 } else { plan.limits.jobs };
    plan.caps.open_account(plan.attempt, jobs)
}

/// The child of a batch job goes to the cluster of its parent.
fn cluster(spec: &AttemptSpec) -> Result<Option<Cluster>> {
    if spec.provider != ProviderKind::Slurm {
        return Ok(None);
    }
    match spec.origin.parent().and_then(|parent| parent.plan.cluster.clone()) {
        Some(cluster) => Ok(Some(cluster)),
        None => Ok(Some(Cluster::find(spec.station)?)),
    }
}

/// The whole environment of the agent.
fn attempt_env(spec: &AttemptSpec, plan: &Plan, prompt: &Path) -> Result<Env> {
    let mut env = agent_env(spec.station, spec.place, spec.choice);
    env.set("GRID_SESSION_ID", plan.session.as_str());
    env.set("GRID_ATTEMPT_ID", plan.attempt.to_string());
    env.set("GRID_RUNTIME_EPOCH", plan.epoch.to_string());
    env.set("GRID_PROMPT_FILE", prompt);
    if let Some(parent) = &plan.parent {
        env.set("GRID_PARENT_ID", parent.session.as_str());
    }
    spec.station.apply_env_settings(&mut env);
    // Custody rests on the token, so no setting may change it.
    env.set(TOKEN_VARIABLE, format!("{TOKEN_START}{}", &random_hex()?[TOKEN_START.len()..]));
    Ok(env)
}
