//! A supervisor as a Slurm batch job, on a file system that all hosts share.
//!
//! The attempt gets its number before it is submitted, and its job is named after it. So whatever
//! is killed, the job can be found again, and no other attempt starts until it is known to be over.

mod cluster;
mod fate;
mod job;
mod keeper;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem, settings};
use grid_station::{Station, host};
use grid_sys::process::Mark;
use grid_sys::{Env, Lock, Output, store};
use jiff::Timestamp;

pub(crate) use self::cluster::{Cluster, VARIABLES};
use self::cluster::{DOUBTS, problem};
pub use self::job::BatchJobState;
pub(crate) use self::job::{Job, REPORT};
use self::job::{KEEPER_LOCK, LOG, SUBMISSION, SUBMIT_LOCK, Submission};
pub use self::keeper::{KEEPER_ROLE, run_keeper};
use super::Provider;
use crate::Attempt;
use crate::attempt::{REFUSED, STARTED};
use crate::seat::{self, Seat};

/// What an agent is told of the share of the node that it has.
pub(crate) const AGENT_VARIABLES: [&str; 4] =
    ["SLURM_JOB_ID", "SLURM_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
/// It is the same for every job. The environment goes with the submission, and into no file of ours.
const SCRIPT: &str = "#!/bin/sh\nexec \"$@\"\n";
/// With any of these, one submission would not be one job that grid can find and follow.
const RESERVED: &str = "array chdir clusters error export export-file get-user-env ignore-pbs \
    job-name output quiet requeue test-only wait wrap";
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Slurm;

impl Provider for Slurm {
    fn check(&self, station: &Station) -> Result<()> {
        options(&station.settings.slurm)?;
        Ok(Cluster::find(station)?.ask().map(drop).map_err(problem)?)
    }

    fn launch(
        &self,
        station: &Station,
        exe: &Path,
        staging: &Path,
        numbered: &Path,
        env: Env,
    ) -> Result<()> {
        let options = options(&station.settings.slurm)?;
        let plan = Attempt::at(staging.into())?.context("the attempt has no plan")?.plan;
        let attempt = Attempt { dir: numbered.into(), plan };
        let job = attempt.job().context("the plan names no cluster")?;
        // A controller that hangs would leave the submission in doubt.
        job.cluster.listing(&station.home, job.cluster.poll)?.jobs.map_err(problem)?;
        host::claim(&station.home)?;

        let submitting = Lock::take(&staging.join(SUBMIT_LOCK))?;
        let mut submission = reserve(&attempt, staging, &env)?;
        let sbatch = job.cluster.command("sbatch", env).args(options).args([
            "--parsable".into(),
            "--no-requeue".into(),
            "--export=ALL".into(),
            "--chdir=/".into(),
            format!("--job-name={}", job.name()),
            format!("--output={}", literally(&numbered.join(LOG).to_string_lossy())),
        ]);
        let sbatch = sbatch.arg(numbered.join("job.sh")).arg(exe);
        match outcome(sbatch.arg(KEEPER_ROLE).arg(numbered).output()) {
            Ok(Ok(id)) => (submission.id, submission.at) = (Some(id), Timestamp::now()),
            // Only Slurm can say whether it has the job, and it is asked by the job's name.
            Ok(Err(doubt)) => submission.doubt = Some(doubt),
            Err(refusal) => return job.withdraw(staging).and(Err(refusal)),
        }
        let _ = store::write(&numbered.join(SUBMISSION), &submission);
        drop(submitting);
        await_start(job, staging, station.settings.slurm.start_wait.0)
    }
}

/// Takes a slot and the worktree for the job, and gives the attempt its number.
fn reserve(attempt: &Attempt, staging: &Path, env: &Env) -> Result<Submission> {
    let (seat, token) = (Seat::take(attempt)?, seat::offer_token(staging, &attempt.plan, env)?);
    attempt.mailbox().open_for_requests()?;
    let submission = Submission {
        id: None,
        at: Timestamp::now(),
        host: host::name(),
        slot: seat.slot(),
        doubt: None,
    };
    store::write(&staging.join(SUBMISSION), &submission)?;
    store::write_bytes(&staging.join("job.sh"), SCRIPT.as_bytes())?;
    seat.mark(&Mark { token, agent: None, job: Some(attempt.dir.clone()) })?;
    fs::rename(staging, &attempt.dir).context("cannot name the attempt's folder")?;
    // The job outlives a power cut on this host, and so must all that says that it may exist.
    seat.sync()?;
    for path in [&attempt.dir.join(crate::attempt::TOKEN), &attempt.dir, attempt.session_dir()] {
        fs::File::open(path)?.sync_all()?;
    }
    Ok(submission)
}

/// A job that is still queued after `patience` is left to start when it can.
fn await_start(job: Job, staging: &Path, patience: Duration) -> Result<()> {
    let (began, dir) = (Instant::now(), &job.attempt.dir);
    while began.elapsed() < patience && !store::exists(&dir.join(STARTED))? {
        let is_coming =
            matches!(job.state()?, BatchJobState::Queued(_) | BatchJobState::Unknown(_));
        if store::exists(&dir.join(REFUSED))? {
            Lock::await_release(&dir.join(KEEPER_LOCK))?;
            let _submitting = Lock::take(&dir.join(SUBMIT_LOCK))?;
            return job.withdraw(staging);
        }
        if !is_coming {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// The job's number, or why it is not known whether there is a job. An error says that there is none.
fn outcome(submitted: Result<Output>) -> Result<Result<u64, String>> {
    let output = match submitted {
        Ok(output) => output,
        Err(error) => {
            return match Problem::of(&error) {
                Problem { code: Code::TimedOut | Code::Killed, message, .. } => Ok(Err(message)),
                _ => Err(error),
            };
        }
    };
    let complaint = output.failure(Code::SlurmFailed).message;
    if output.status.code().is_some_and(|code| code != 0)
        && !DOUBTS.iter().any(|doubt| complaint.contains(doubt))
    {
        bail!(problem(complaint));
    }
    Ok(output.text().split(';').next().and_then(|id| id.parse().ok()).ok_or(complaint))
}

fn options(settings: &settings::Slurm) -> Result<Vec<String>> {
    let settings::Slurm { partition, account, cpus, memory, time, args, .. } = settings;
    for arg in args {
        // sbatch takes any start of an option's name for that option.
        let name = arg.strip_prefix("--").and_then(|arg| arg.split('=').next());
        let why = match name {
            None => "is not of the form --name or --name=value",
            Some(name) if RESERVED.split(' ').any(|ours| ours.starts_with(name)) => {
                "would keep grid from following the job"
            }
            Some(_) => continue,
        };
        bail!(Code::BadSettings.error(format!("{arg:?} in slurm.args {why}")));
    }
    let named = [
        partition.as_ref().map(|partition| format!("--partition={partition}")),
        account.as_ref().map(|account| format!("--account={account}")),
        cpus.map(|cpus| format!("--cpus-per-task={}", cpus.0)),
        memory.map(|memory| format!("--mem={}M", memory.0)),
        time.map(|time| format!("--time={}", time.0.as_secs().div_ceil(60).max(1))),
    ];
    Ok(args.iter().cloned().chain(named.into_iter().flatten()).collect())
}

/// A path as Slurm's file name patterns spell it. A backslash anywhere turns `%` off.
fn literally(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}
