//! What Slurm and an attempt's files say of its job, and bringing the job to its end.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::report::{Eviction, Exit};
use grid_model::{Code, time};
use grid_station::host;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::{Cluster, Listed, PREFIX};
use super::fate::{self, Traces};
use crate::attempt::{EXIT, HALT, REFUSED, STARTED};
use crate::{Attempt, Halt, slots};

pub(super) const SUBMISSION: &str = "job.json";
pub(super) const SUBMIT_LOCK: &str = "submit.lock";
/// Whoever makes it first has the attempt: a job, to run it, or a tool, to see that none ever does.
pub(super) const TAKEN: &str = "taken.json";
pub(super) const KEEPER_LOCK: &str = "keeper.lock";
pub(super) const ORPHANED: &str = "orphaned.json";
/// The exit as it looked on the node. Only Slurm knows whether it had a hand in that.
pub(crate) const REPORT: &str = "report.json";
/// Slurm's last word, kept from the first look that saw it until the exit is recorded.
const ENDED: &str = "ended.json";
pub(super) const LOG: &str = "slurm.log";

const PAUSE: Duration = Duration::from_millis(200);
/// Slurm's own patience between SIGTERM and SIGKILL is half a minute, unless the site has changed it.
const KILL_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub(super) struct Submission {
    /// Absent until `sbatch` has answered.
    pub(super) id: Option<u64>,
    /// When it answered or, until then, when it was started.
    pub(super) at: Timestamp,
    /// Whose clock that was.
    pub(super) host: String,
    pub(super) slot: Option<usize>,
    /// What `sbatch` said instead of a number.
    pub(super) doubt: Option<String>,
}

impl grid_model::Versioned for Submission {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct Ended {
    listed: Option<Listed>,
}

impl grid_model::Versioned for Ended {
    const VERSION: u64 = 1;
}

/// How a batch job stands.
#[derive(Clone, Debug, PartialEq)]
pub enum BatchJobState {
    /// With what it waits for.
    Queued(String),
    Running,
    Suspended,
    /// Its supervisor is gone, and some of its processes are not.
    Orphaned,
    /// It takes no more requests, and Slurm has not finished with it.
    Ending,
    /// Slurm has given it up, but a process on its node still holds a lock.
    Stranded,
    Over,
    /// With why nothing can be said.
    Unknown(String),
}

/// The batch job of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(super) attempt: &'a Attempt,
    pub(super) cluster: &'a Cluster,
}

impl Attempt {
    pub(crate) fn job(&self) -> Option<Job<'_>> {
        self.plan.cluster.as_ref().map(|cluster| Job { attempt: self, cluster })
    }
}

impl Job<'_> {
    pub(super) fn name(self) -> String {
        format!("{PREFIX}{}-{}", self.attempt.bead(), self.attempt.id())
    }

    fn submission(self) -> Option<Submission> {
        store::read_cache(&self.attempt.dir.join(SUBMISSION))
    }

    /// Slurm's number for it, once `sbatch` or the job itself has told.
    pub(crate) fn id(self) -> Option<u64> {
        self.submission()?.id.or_else(|| self.taken()?.id)
    }

    pub(crate) fn slot(self) -> Option<usize> {
        self.submission()?.slot
    }

    pub(crate) fn host(self) -> Option<String> {
        self.taken()?.host
    }

    fn taken(self) -> Option<Taken> {
        store::read_cache(&self.attempt.dir.join(TAKEN))
    }

    pub(crate) fn state(self) -> Result<BatchJobState> {
        Ok(self.look()?.0)
    }

    /// Whether a supervisor is still to come.
    pub(crate) fn is_to_come(self) -> Result<bool> {
        Ok(self.attempt.started().is_none()
            && !matches!(self.state()?, BatchJobState::Ending | BatchJobState::Over))
    }

    fn look(self) -> Result<(BatchJobState, Option<Listed>)> {
        let dir = &self.attempt.dir;
        // Reading the folder makes an NFS client forget that a file was missing.
        let names = store::names(dir)?;
        let has = |name: &str| names.iter().any(|found| found == name);
        if has(EXIT) || names.is_empty() || self.attempt.is_copy() {
            return Ok((BatchJobState::Over, None));
        }
        if let Some(Ended { listed }) = store::read_cache(&dir.join(ENDED)) {
            return Ok((BatchJobState::Over, listed));
        }
        let is_submitting = Lock::is_held(&dir.join(SUBMIT_LOCK))?;
        let submission = self.submission();
        if is_submitting && !has(TAKEN) && submission.as_ref().is_none_or(|one| one.id.is_none()) {
            return Ok((BatchJobState::Queued("it is being submitted".into()), None));
        }
        let has_reported = has(REPORT) || has(REFUSED);
        let listing =
            self.cluster.listing(&self.attempt.plan.slots.with_file_name(""), self.patience())?;
        let listed = match listing.jobs {
            Ok(mut jobs) => jobs.remove(&self.name()),
            // grid asked for this end and saw it, so Slurm has nothing to add.
            Err(_) if has(HALT) && has_reported => return Ok((BatchJobState::Over, None)),
            Err(why) => return Ok((BatchJobState::Unknown(why), None)),
        };
        // Only a listing from after its arrival can show that a job is gone.
        let is_too_early = submission.as_ref().is_some_and(|one| {
            let is_exact = one.id.is_some() && (one.host == host::name() || has(TAKEN));
            let margin = if is_exact { Duration::ZERO } else { self.cluster.timeout };
            listing.asked <= one.at.saturating_add(margin).unwrap_or(one.at)
        });
        let is_gone = listed.as_ref().map_or(!is_too_early, Listed::has_ended);
        let state = match listed.as_ref().map_or("", |job| &job.state) {
            _ if is_gone && !has_reported && self.is_at_work()? => BatchJobState::Stranded,
            _ if is_gone => BatchJobState::Over,
            "" if self.id().is_none() => BatchJobState::Unknown(
                "its submission was cut off, and may still reach Slurm".into(),
            ),
            "SUSPENDED" | "STOPPED" => BatchJobState::Suspended,
            state if has_reported || state == "COMPLETING" => BatchJobState::Ending,
            _ if has(ORPHANED) => BatchJobState::Orphaned,
            _ if has(STARTED) => BatchJobState::Running,
            _ => BatchJobState::Queued(waits_for(listed.as_ref())),
        };
        // Else an outage, or Slurm's forgetting, could take back what has been seen.
        if state == BatchJobState::Over && has(TAKEN) {
            let _ = store::write_cache(&dir.join(ENDED), &Ended { listed: listed.clone() });
        }
        Ok((state, listed))
    }

    fn is_at_work(self) -> Result<bool> {
        Ok(Lock::is_held(&self.attempt.dir.join(KEEPER_LOCK))? || self.attempt.is_supervised()?)
    }

    /// How old a listing may be. Once the end is near, Slurm is asked soon, and then less and less.
    fn patience(self) -> Duration {
        let age = |name| self.attempt.dir.join(name).metadata().ok()?.modified().ok();
        let latest = [REPORT, REFUSED, HALT].into_iter().filter_map(age).max();
        let since =
            latest.and_then(|at| at.try_into().ok()).map(|at| time::since(at, Timestamp::now()));
        since.map_or(Duration::MAX, |since| (since / 2).max(PAUSE)).min(self.cluster.poll)
    }

    /// Takes the attempt's number back, as if it had never been. The caller holds the submission's lock.
    pub(super) fn withdraw(self, staging: &Path) -> Result<()> {
        if self.attempt.exit()?.is_none() {
            store::rename(&self.attempt.dir, staging)?;
            slots::ring(&self.attempt.plan.slots);
        }
        Ok(())
    }

    /// Waits until Slurm has finished with the job, for however long it cannot be asked, and records
    /// the exit.
    pub(crate) fn conclude(self) -> Result<()> {
        let (attempt, dir) = (self.attempt, &self.attempt.dir);
        let listed = loop {
            attempt.ensure_numbered()?;
            match self.look()? {
                (BatchJobState::Over, listed) if self.fence()? => break listed,
                _ => thread::sleep(PAUSE),
            }
        };
        let _submitting = Lock::take(&dir.join(SUBMIT_LOCK))?;
        attempt.ensure_numbered()?;
        if attempt.exit()?.is_some() {
            return Ok(());
        }
        let log = std::fs::read(dir.join(LOG)).unwrap_or_default();
        let traces = Traces {
            listed,
            log: String::from_utf8_lossy(&log).into(),
            report: store::read(&dir.join(REPORT))?,
            refusal: store::read(&dir.join(REFUSED))?,
            doubt: self.id().is_none().then(|| {
                let said = self.submission().and_then(|submission| submission.doubt);
                said.unwrap_or("it was cut off".into())
            }),
            has_started: attempt.started().is_some(),
            is_halted: attempt.halted()?.is_some(),
        };
        let exit: Exit = fate::judge(traces, || attempt.infer(None))?;
        // Whoever ran `scancel` does not want it started again.
        if exit.eviction == Some(Eviction::Cancelled) {
            attempt.note_halt(&Halt::Stop);
        }
        store::create(&dir.join(EXIT), &exit)?;
        slots::ring(&attempt.plan.slots);
        Ok(())
    }

    /// Keeps a job that comes late from starting, and says whether none is at work.
    fn fence(self) -> Result<bool> {
        let dir = &self.attempt.dir;
        self.attempt.ensure_numbered()?;
        Ok(self.attempt.exit()?.is_some()
            || store::exists(&dir.join(REPORT))?
            || store::create(&dir.join(TAKEN), &Taken::default())?
            || !self.is_at_work()?)
    }

    /// Returns once the job is over. Its supervisor has `grace` to end it before Slurm is told to.
    pub(crate) fn stop(self, grace: Duration) -> Result<()> {
        let (began, mut cancelled) = (Instant::now(), None::<Instant>);
        loop {
            let state = self.state()?;
            let is_due = match state {
                BatchJobState::Over => return Ok(()),
                BatchJobState::Stranded if began.elapsed() >= grace => bail!(
                    Code::SlurmFailed
                        .error(format!("the node of the job {} does not answer, and still holds its locks", self.name()))
                        .hint(format!("once that node is known to be off, delete `lock` and `{KEEPER_LOCK}` in {}, and `lock` above it", self.attempt.dir.display()))
                ),
                BatchJobState::Ending | BatchJobState::Stranded => false,
                BatchJobState::Queued(_) | BatchJobState::Suspended => true,
                _ => began.elapsed() >= grace,
            };
            // A submission that is under way arrives after the first `scancel`.
            if is_due && cancelled.is_none_or(|at| at.elapsed() > PAUSE * 10) {
                self.cluster.cancel(&self.name())?;
                cancelled = Some(Instant::now());
            }
            if began.elapsed() > grace.saturating_add(KILL_PATIENCE) {
                bail!(
                    Code::SlurmFailed
                        .error(format!("Slurm has not ended the job {}", self.name()))
                        .hint("`squeue --me` shows how it stands")
                );
            }
            thread::sleep(PAUSE / 4);
        }
    }
}

/// Who has the attempt. A fence names nobody.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Taken {
    pub(super) id: Option<u64>,
    pub(super) host: Option<String>,
}

impl grid_model::Versioned for Taken {
    const VERSION: u64 = 1;
}

fn waits_for(listed: Option<&Listed>) -> String {
    match listed {
        None => "Slurm has accepted it".into(),
        Some(Listed { id, state, .. }) if state == "RUNNING" => {
            format!("Slurm is starting job {id}")
        }
        Some(Listed { id, state, reason }) => format!("Slurm lists job {id} as {state} ({reason})"),
    }
}
