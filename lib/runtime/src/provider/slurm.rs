//! A supervisor as a Slurm batch job, on a file system that all hosts share.
//!
//! The attempt gets its number before it is submitted, and its job is named after it. So whatever
//! is killed, the job can be found again, and no other attempt starts until it is known to be over.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, settings};
use grid_station::{Station, host};
use grid_sys::process::Mark;
use grid_sys::{Env, Lock, Output, store};
use jiff::Timestamp;

use super::interface::Provider;
use crate::attempt::batch_job::{
    BatchJob, KEEPER_LOCK, SLURM_LOG, SUBMISSION, SUBMIT_LOCK, Submission,
};
use crate::attempt::layout::{REFUSED, STARTED, TOKEN};
use crate::attempt::{Attempt, BatchJobState};
use crate::locks::{self, AttemptLocks};
use crate::roles::KEEPER_ROLE;
use crate::slurm::{self, Cluster};

/// The script is the same for every job. The environment goes with the submission, and into no
/// file of grid's.
const SCRIPT: &str = "#!/bin/sh\nexec \"$@\"\n";
const SCRIPT_FILE: &str = "job.sh";
/// With any of these options, one submission would not be one job that grid can find and follow.
const RESERVED_OPTIONS: &str = "array chdir clusters error export export-file get-user-env \
    ignore-pbs job-name output quiet requeue test-only wait wrap";
const POLL: Duration = Duration::from_millis(20);

pub(super) struct Slurm;

/// What `sbatch` answered, short of a refusal.
enum Submitted {
    Job(u64),
    /// With why it is not known whether there is a job.
    InDoubt(String),
}

impl Provider for Slurm {
    fn check(&self, station: &Station) -> Result<()> {
        options(&station.settings.slurm)?;
        Cluster::find(station)?.list_jobs().map_err(slurm::problem)?;
        Ok(())
    }

    fn launch(&self, station: &Station, attempt: &Attempt, staging: &Path, env: Env) -> Result<()> {
        let options = options(&station.settings.slurm)?;
        let job = BatchJob::of(attempt).context("the plan names no cluster")?;
        // The controller is tried first, since one that hangs would leave the submission in doubt.
        job.cluster.listing(&station.home, job.cluster.poll)?.jobs.map_err(slurm::problem)?;
        host::claim(&station.home)?;

        let submitting = Lock::take(&staging.join(SUBMIT_LOCK))?;
        let mut submission = reserve(attempt, staging, &env)?;
        match submit(job, options, env) {
            Ok(Submitted::Job(id)) => {
                submission.id = Some(id);
                submission.at = Timestamp::now();
            }
            // Only Slurm can say whether it has the job, and it is asked by the job's name.
            Ok(Submitted::InDoubt(why)) => submission.doubt = Some(why),
            Err(refusal) => {
                job.withdraw(staging)?;
                return Err(refusal);
            }
        }
        let _ = store::write(&attempt.dir.join(SUBMISSION), &submission);
        drop(submitting);
        await_start(job, staging, station.settings.slurm.start_wait.0)
    }
}

/// Takes a slot and the worktree for the job, and gives the attempt its number.
fn reserve(attempt: &Attempt, staging: &Path, env: &Env) -> Result<Submission> {
    let held = AttemptLocks::take(attempt)?;
    let token = locks::token_in(env)?;
    locks::publish_token(staging, &attempt.plan, &token)?;
    attempt.mailbox().open_for_requests()?;
    let submission = Submission {
        id: None,
        at: Timestamp::now(),
        host: host::name(),
        slot: held.slot(),
        doubt: None,
    };
    store::write(&staging.join(SUBMISSION), &submission)?;
    store::write_bytes(&staging.join(SCRIPT_FILE), SCRIPT.as_bytes())?;
    let job_name = BatchJob::of(attempt).map(BatchJob::name);
    held.mark(&Mark { token, agent: None, job: Some(attempt.dir.clone()), job_name })?;
    fs::rename(staging, &attempt.dir).context("cannot name the attempt's folder")?;
    // The job outlives a power cut on this host, and so must all that says that it may exist.
    held.sync()?;
    for path in [&attempt.dir.join(TOKEN), &attempt.dir, attempt.session_dir()] {
        store::sync(path)?;
    }
    Ok(submission)
}

/// Runs `sbatch`. An error means that there is no job.
fn submit(job: BatchJob, options: Vec<String>, env: Env) -> Result<Submitted> {
    let Attempt { dir, plan } = job.attempt;
    let ran = job
        .cluster
        .command("sbatch", env)
        .args(options)
        .args(["--parsable", "--no-requeue", "--export=ALL", "--chdir=/"])
        .arg(format!("--job-name={}", job.name()))
        .arg(format!("--output={}", escape_pattern(&dir.join(SLURM_LOG).to_string_lossy())))
        .arg(dir.join(SCRIPT_FILE))
        .arg(&plan.exe)
        .arg(KEEPER_ROLE)
        .arg(dir)
        .output();
    match ran {
        Ok(output) => read_answer(&output),
        Err(error) => {
            let problem = Problem::of(&error);
            match problem.code {
                Code::TimedOut | Code::Killed => Ok(Submitted::InDoubt(problem.message)),
                _ => Err(error),
            }
        }
    }
}

fn read_answer(output: &Output) -> Result<Submitted> {
    let complaint = output.failure(Code::SlurmFailed).message;
    let has_failed = output.status.code().is_some_and(|code| code != 0);
    if has_failed && !slurm::has_lost_contact(&complaint) {
        bail!(slurm::problem(complaint));
    }
    Ok(match output.text().split(';').next().and_then(|id| id.parse().ok()) {
        Some(id) => Submitted::Job(id),
        None => Submitted::InDoubt(complaint),
    })
}

/// A job that is still queued after `timeout` is left to start when it can.
fn await_start(job: BatchJob, staging: &Path, timeout: Duration) -> Result<()> {
    let began = Instant::now();
    let dir = &job.attempt.dir;
    while began.elapsed() < timeout && !store::exists(&dir.join(STARTED))? {
        let may_start =
            matches!(job.state()?, BatchJobState::Queued(_) | BatchJobState::Unknown(_));
        if store::exists(&dir.join(REFUSED))? {
            Lock::await_release(&dir.join(KEEPER_LOCK))?;
            let _submitting = Lock::take(&dir.join(SUBMIT_LOCK))?;
            return job.withdraw(staging);
        }
        if !may_start {
            break;
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// The options of `sbatch` that the settings ask for.
fn options(settings: &settings::Slurm) -> Result<Vec<String>> {
    for arg in &settings.args {
        check_option(arg)?;
    }
    let mut options = settings.args.clone();
    if let Some(partition) = &settings.partition {
        options.push(format!("--partition={partition}"));
    }
    if let Some(account) = &settings.account {
        options.push(format!("--account={account}"));
    }
    if let Some(cpus) = settings.cpus {
        options.push(format!("--cpus-per-task={}", cpus.0));
    }
    if let Some(memory) = settings.memory {
        options.push(format!("--mem={}M", memory.0));
    }
    if let Some(time) = settings.time {
        options.push(format!("--time={}", time.0.as_secs().div_ceil(60).max(1)));
    }
    Ok(options)
}

fn check_option(arg: &str) -> Result<(), Problem> {
    let bad = |why| Code::BadSettings.error(format!("{arg:?} in slurm.args {why}"));
    let Some(name) = arg.strip_prefix("--").and_then(|arg| arg.split('=').next()) else {
        return Err(bad("is not of the form --name or --name=value"));
    };
    // sbatch takes any start of an option's name for that option.
    if RESERVED_OPTIONS.split(' ').any(|reserved| reserved.starts_with(name)) {
        return Err(bad("would keep grid from following the job"));
    }
    Ok(())
}

/// A path as Slurm's file name patterns spell it. A backslash anywhere turns `%` off.
fn escape_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}
