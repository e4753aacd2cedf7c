//! Planning an attempt and getting its supervisor going.

use std::fs;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_agents::hooks::{self, HookSetup};
use grid_agents::{Choice, Launch};
use grid_model::report::{Exit, JobError, Usage};
use grid_model::settings::{AgentKind, ProviderKind};
use grid_model::{Allowance, AttemptId, BeadId, Code, Job, Problem};
use grid_station::{Pipeline, Place, Repository, Station};
use grid_sys::clock::Moment;
use grid_sys::process::{Identity, TOKEN_VARIABLE};
use grid_sys::{Env, random_hex, store};
use grid_trajectory::{About, Effect, Trajectory};

use crate::attempt::{FAMILY, PLAN, PROMPT, REFUSED, session_dir};
use crate::fork::{FORK_VARIABLE, OVERRIDES_VARIABLE};
use crate::guest::Guest;
use crate::plan::{Limits, Mode, Parent, Plan, Resume};
use crate::provider::slurm::{self, Cluster};
use crate::spend::{self, Caps};
use crate::{
    Attempt, ResidentRequest, Roster, Slots, StartRequest, agent_env, provider, provisioned,
    session_started,
};

/// The log holds back output that could be the start of a secret. With a random first letter, an
/// unfinished line would lose its last one now and then.
const TOKEN_START: &str = "Zq";

/// Called before an attempt is launched, with the job and the session's id, so that the bead's id
/// can stand for the session.
pub type NoteSession = fn(&Station, &Job, &BeadId) -> Result<()>;

/// Where an attempt comes from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Own,
    /// With its parent, and its label there.
    Child(&'a Attempt, &'a str),
    /// With the folder that it works in.
    Guest(&'a Guest, &'a std::path::Path),
    Resident(ResidentRequest<'a>),
}

impl Origin<'_> {
    pub(crate) fn lender(self) -> Option<PathBuf> {
        let Self::Child(parent, _) = self else { return None };
        // A guest has no slot.
        parent.plan.guest.is_none().then(|| parent.dir.clone())
    }
}

pub(crate) struct Planner<'a> {
    pub(crate) station: &'a Station,
    pub(crate) place: &'a Place,
    pub(crate) choice: &'a Choice,
    pub(crate) session: &'a BeadId,
    pub(crate) mode: Mode,
    pub(crate) provider: ProviderKind,
    pub(crate) request: StartRequest<'a>,
    pub(crate) origin: Origin<'a>,
    pub(crate) note_session: NoteSession,
}

impl Planner<'_> {
    /// Starts the attempt, and adds `session` to the job.
    pub(crate) fn launch(&self, job: &mut Job) -> Result<Attempt> {
        let (attempt, trajectory) = (self.hand_over(job)?, Trajectory::of(self.station));
        job.set_session(attempt.record());
        trajectory.append_best_effort(attempt.history()?);
        trajectory.acknowledge(
            "spawn",
            &attempt.about(),
            grid_trajectory::EffectOutcome::NotDone,
            "a later start got the attempt's number",
        );
        Ok(attempt)
    }

    /// The attempt's folder is made under a hidden name. Its provider gives it its number.
    fn hand_over(&self, job: &Job) -> Result<Attempt> {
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
                scope.spawn(|| trajectory.append_best_effort(records));
                (self.note_session)(self.station, job, self.session)?;
                let prompt = self.request.prompt.map_or_else(
                    || grid_agents::prompt(self.station, job),
                    |text| Ok(text.into()),
                )?;
                written.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                fs::write(staging.join(PROMPT), prompt).context("cannot write the prompt")
            })?;
            provider::of(self.provider).launch(
                self.station,
                &plan.exe,
                &staging,
                &numbered,
                env,
            )?;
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
            trajectory.append_best_effort([effect.failed(&Problem::of(error))]);
        })
    }

    /// Gives the plan, and the environment of its supervisor.
    fn plan(&self, job: &Job) -> Result<(Plan, Env)> {
        let Self { station, place, choice, session, mode, provider, request, origin, .. } = *self;
        let (last, settings) = (Attempt::latest(station, session)?, &station.settings);
        if let Some(last) = &last {
            if *last.bead() != place.bead {
                bail!(
                    Code::NotOurClaim.error(format!("{session} is the session of {}", last.bead()))
                );
            }
            last.conclude()?;
        }
        let (attempt, epoch) =
            (AttemptId::generate(), last.as_ref().map_or(1, |last| last.plan.epoch + 1));
        let dir = session_dir(station, session).join(epoch.to_string());
        let mut caps = Caps {
            bead: Allowance::of_bead(settings).less(request.spent),
            day: Allowance::of_day(settings),
            dir: spend::dir(station),
            family: dir.join(FAMILY),
        };
        let mut parent = last.and_then(|last| last.plan.parent);
        if let Origin::Child(Attempt { plan, .. }, label) = origin {
            caps = plan.caps.clone();
            parent = Some(Parent {
                bead: plan.bead.clone(),
                session: plan.session.clone(),
                label: label.into(),
                depth: plan.depth() + 1,
            });
        }

        let mut env = agent_env(station, place, choice.kind);
        env.set("GRID_SESSION_ID", session.as_str());
        env.set("GRID_ATTEMPT_ID", attempt.to_string());
        env.set("GRID_RUNTIME_EPOCH", epoch.to_string());
        env.set("GRID_PROMPT_FILE", dir.join(PROMPT));
        parent.iter().for_each(|parent| env.set("GRID_PARENT_ID", parent.session.as_str()));
        station.apply_env_settings(&mut env);
        // Custody rests on it, so no setting may change it.
        env.set(TOKEN_VARIABLE, format!("{TOKEN_START}{}", &random_hex()?[TOKEN_START.len()..]));

        let mut plan = Plan {
            session: session.clone(),
            bead: place.bead.clone(),
            title: grid_model::text::head(job.bead()?.text("title"), 500).into(),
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
            argv: Vec::new(),
            resume: None,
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
            model: choice.model.clone(),
            exe: grid_sys::program::sibling(&station.exe, "grid-spawn", &station.env),
            task: settings.task.clone(),
            approvals: settings.approvals.clone(),
            unhooked: None,
            parent,
            lender: origin.lender(),
            guest: None,
            starter: None,
            cluster: match origin {
                _ if provider != ProviderKind::Slurm => None,
                Origin::Child(parent, _) if parent.job().is_some() => parent.plan.cluster.clone(),
                _ => Some(Cluster::find(station)?),
            },
        };
        match origin {
            Origin::Guest(guest, folder) => {
                (plan.argv, plan.guest) = (guest.shadow(&plan.exe)?, Some(guest.clone()));
                (plan.worktree, plan.limits.timeout) = (folder.into(), Duration::MAX);
            }
            Origin::Resident(residence) => {
                plan.starter = Some(
                    Identity::of(std::process::id())?
                        .context("this process is not in the process table")?,
                );
                (plan.worktree, plan.limits.timeout) = (residence.dir.into(), Duration::MAX);
                self.command_lines(&mut plan, &env, &dir)?
            }
            _ => self.command_lines(&mut plan, &env, &dir)?,
        }
        // An override may hold a secret, so it is in no file.
        env.set(OVERRIDES_VARIABLE, serde_json::to_string(&station.overrides)?);
        env.pass(&station.env, [FORK_VARIABLE].into_iter().chain(slurm::VARIABLES));
        Ok((plan, env))
    }

    fn command_lines(&self, plan: &mut Plan, env: &Env, dir: &std::path::Path) -> Result<()> {
        let Self { station, place, choice, session, mode, request, .. } = *self;
        let hooks = match self.hooks(env, &plan.worktree) {
            Err(error) if !plan.approvals.restricts() => {
                plan.unhooked = Some(Problem::of(&error).message);
                Vec::new()
            }
            hooks => hooks.context("the rules under [approvals] cannot be kept")?,
        };
        let (common, mailbox) =
            (&place.substation.repository.common, session_dir(station, session));
        let admin = Repository::git_dir_of(&place.path)?
            .map(|dir| grid_station::resolved(&dir))
            .unwrap_or_default();
        let writable: Vec<_> = [common, &admin]
            .into_iter()
            .chain(Some(&mailbox).filter(|dir| !dir.starts_with(common)))
            .filter(|dir| plan.starter.is_none() || **dir == mailbox)
            .map(PathBuf::as_path)
            .collect();
        let is_named = choice.kind != AgentKind::Command;
        let today = if is_named { spend::spent_today(station)? } else { Usage::default() };
        let (bead, day) = (plan.caps.left_for(plan.attempt)?, plan.caps.day.less(today));
        if is_named
            && matches!(self.origin, Origin::Child(..))
            && (bead.is_spent() || day.is_spent())
        {
            bail!(Code::BudgetReached.error("its parent's budget, or the day's, is used up"));
        }
        let (prompt, attempt, is_live) = (dir.join(PROMPT), plan.attempt, plan.is_live());
        let argv = |resume: Option<&str>| {
            let (screen_prompt, max_usd) =
                ((mode == Mode::Interactive).then_some(&*prompt), bead.usd.min(day.usd));
            grid_agents::agent(choice.kind).argv(&Launch {
                choice,
                attempt,
                resume,
                max_usd,
                screen_prompt,
                is_live,
                hooks: &hooks,
                writable: &writable,
            })
        };
        plan.argv = argv(None);
        if is_named && mode != Mode::Interactive {
            let given = match self.origin {
                Origin::Resident(residence) => residence.conversation,
                _ => request.conversation.map(|id| (id, Usage::default())),
            };
            let given = given.map(|(id, earlier)| (id.into(), earlier));
            let known = conversation(&Attempt::all(station, session)?, choice.kind)?.or(given);
            plan.resume = known.map(|(conversation, earlier)| Resume {
                argv: argv(Some(&conversation)),
                conversation,
                earlier,
            });
        }
        Ok(())
    }

    fn hooks(&self, env: &Env, worktree: &std::path::Path) -> Result<Vec<String>> {
        let Self { station, place, choice, .. } = *self;
        let Some(agent) = grid_agents::agent(choice.kind).hooks() else { return Ok(Vec::new()) };
        let program = station.env.which(station.exe.with_file_name(hooks::PROGRAM), &place.path);
        let program = program
            .ok_or_else(|| Code::ProgramMissing.error("grid-hook is not beside this tool"))?;
        let (program, cache) = (&program.to_string_lossy(), &station.home.join("cache"));
        agent.arguments(&HookSetup {
            choice,
            program,
            cache,
            env,
            worktree,
            is_needed: station.settings.approvals.restricts(),
        })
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
