//! Writing an attempt's folder, and having a provider start its supervisor.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use grid_model::report::JobError;
use grid_model::{Code, Job, Problem};
use grid_sys::{Env, store};
use grid_trajectory::{Effect, EffectOutcome, Entry, Trajectory};
use serde_json::json;

use super::planner::plan_attempt;
use super::spec::AttemptSpec;
use crate::attempt::layout::{PLAN, PROMPT, REFUSED};
use crate::attempt::{Attempt, provisioned, session_started};
use crate::provider;
use crate::roster::Roster;

/// Starts the attempt, and adds `session` to the job.
pub(super) fn spawn(spec: &AttemptSpec, job: &mut Job) -> Result<Attempt> {
    let (attempt, env) = plan_attempt(spec, job)?;
    let trajectory = Trajectory::of(spec.station);
    let effect = Effect::keyed("spawn", &attempt.about(), attempt.id());
    let mut entries = entries_so_far(spec, job, &attempt)?;
    entries.push(effect.intent(json!({ "epoch": attempt.epoch() })));

    // The folder is made under a hidden name. The provider gives it its number.
    let staging = attempt.session_dir().join(format!(".{}", attempt.id()));
    let launched = write_folder(spec, job, &attempt, &staging, entries)
        .and_then(|()| launch_supervisor(spec, &attempt, &staging, env));
    if let Err(error) = launched {
        let _ = fs::remove_dir_all(&staging);
        attempt.plan.caps.close_account(attempt.id(), attempt.began().at);
        trajectory.append_best_effort([effect.failed(&Problem::of(&error))]);
        return Err(error);
    }

    job.set_session(attempt.record());
    trajectory.append_best_effort(attempt.history()?);
    let basis = "a later start got the attempt's number";
    trajectory.acknowledge("spawn", &attempt.about(), EffectOutcome::NotDone, basis);
    Ok(attempt)
}

/// All that must be in the trajectory before this attempt is.
fn entries_so_far(spec: &AttemptSpec, job: &Job, attempt: &Attempt) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for earlier in Attempt::all(spec.station, spec.session)? {
        entries.extend(earlier.history()?);
    }
    entries.push(session_started(attempt.bead(), spec.session, attempt.title()));
    if let Some(worktree) = job.get()? {
        entries.push(provisioned(&attempt.about(), &worktree));
    }
    Ok(entries)
}

/// Writes the plan and the prompt, and notes the attempt everywhere that it must be found.
fn write_folder(
    spec: &AttemptSpec,
    job: &Job,
    attempt: &Attempt,
    staging: &Path,
    entries: Vec<Entry>,
) -> Result<()> {
    let station = spec.station;
    Roster(station).enter(spec.session, attempt.bead())?;
    // Several of these writes wait for the disk, which can serve them at once.
    thread::scope(|scope| {
        let plan_written = scope.spawn(|| store::write(&staging.join(PLAN), &attempt.plan));
        scope.spawn(|| Trajectory::of(station).append_best_effort(entries));
        (spec.note_session)(station, job, spec.session)?;
        let mut prompt = match spec.request.prompt {
            Some(text) => text.into(),
            None => grid_agents::prompt(station, job)?,
        };
        if spec.is_sandboxed() && spec.request.prompt.is_none() {
            prompt = format!("{}\n\n{}", prompt.trim_end(), grid_agents::SANDBOX_PROMPT);
        }
        if let Some(notice) = spec.request.notice
            && !prompt.is_empty()
        {
            prompt = format!("{}\n\n{notice}\n", prompt.trim_end());
        }
        plan_written.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        fs::write(staging.join(PROMPT), prompt).context("cannot write the prompt")
    })
}

fn launch_supervisor(
    spec: &AttemptSpec,
    attempt: &Attempt,
    staging: &Path,
    env: Env,
) -> Result<()> {
    provider::of(spec.provider).launch(spec.station, attempt, staging, env)?;
    if let Some(JobError { code, message, hint, .. }) = store::read(&staging.join(REFUSED))? {
        let code = Code::from_name(&code).unwrap_or(Code::SupervisorFailed);
        bail!(Problem { hint, ..code.error(message) });
    }
    if Attempt::at(attempt.dir.clone())?.is_none_or(|numbered| numbered.id() != attempt.id()) {
        bail!(Code::SupervisorFailed.error("the supervisor ended before it started the agent"));
    }
    Ok(())
}
