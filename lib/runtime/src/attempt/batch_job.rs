//! What Slurm and an attempt's files say of its batch job, and bringing the job to its end.
//!
//! 1. The attempt gets its number, a slot and its worktree. They stay reserved until it is known to
//!    be over.
//! 2. `sbatch` submits `grid-<bead>-<attempt>`, with `--no-requeue`. `grid-spawn start` waits
//!    `slurm.start_wait` for the agent, and then returns the job as it is. `session` has `job_id`
//!    and `host`; `host` and the pids are null until it starts.
//! 3. On the node, a keeper starts the usual supervisor. Should that be killed, the keeper ends
//!    what it left.
//! 4. The supervisor reports how the agent ended. An agent may exit with 0 when Slurm signals it,
//!    so the exit is recorded only once Slurm has finished with the job. `grid-spawn wait`, `stop`,
//!    `list` and `start` do that, and so does each tick.
//!
//! If a submission is killed, the job is found again by its name. Until Slurm lists it, or
//! `slurm.timeout` has passed, it is `unverifiable` and nothing else starts for the bead. A job
//! that arrives even later finds itself fenced, and runs no agent.
//!
//! Slurm forgets a job after `MinJobAge`, by default five minutes; then the cause is read from
//! `slurm.log` in the attempt's folder. A node that died has written nothing there, so that job is
//! `lost` with no cause. grid does not ask `sacct`.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::report::Eviction;
use grid_model::{Code, Problem, Versioned, time};
use grid_station::host;
use grid_sys::{Lock, store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::batch_exit::{self, Evidence};
use super::files::Attempt;
use super::layout::{EXIT, HALT, Halt, REFUSED, STARTED};
use crate::slurm::{Cluster, JOB_PREFIX, ListedJob};

pub(crate) const SUBMISSION: &str = "job.json";
pub(crate) const SUBMIT_LOCK: &str = "submit.lock";
/// Whoever makes this file first has the attempt: a job, to run it, or a tool, to see that no job
/// ever does.
pub(crate) const TAKEN: &str = "taken.json";
pub(crate) const KEEPER_LOCK: &str = "keeper.lock";
/// The keeper makes this file when the supervisor has ended without a report.
pub(crate) const ORPHANED: &str = "orphaned.json";
/// The exit as it looked on the node. Only Slurm knows whether Slurm caused it.
pub(crate) const REPORT: &str = "report.json";
/// How Slurm last listed the job, kept from the first look that saw it over until the exit is recorded.
const ENDED: &str = "ended.json";
pub(crate) const SLURM_LOG: &str = "slurm.log";

const POLL: Duration = Duration::from_millis(200);
/// How long Slurm may take to end a job. It waits half a minute between SIGTERM and SIGKILL, unless
/// the site has changed that.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub(crate) struct Submission {
    /// Absent until `sbatch` has answered.
    pub(crate) id: Option<u64>,
    /// When `sbatch` answered or, until then, when it was started.
    pub(crate) at: Timestamp,
    /// The host by whose clock that time is.
    pub(crate) host: String,
    pub(crate) slot: Option<usize>,
    /// What `sbatch` said instead of a number.
    pub(crate) doubt: Option<String>,
}

impl Versioned for Submission {
    const VERSION: u64 = 1;
}

/// The job that has the attempt. A tool that keeps all jobs out names none.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Taken {
    pub(crate) id: Option<u64>,
    pub(crate) host: Option<String>,
}

impl Versioned for Taken {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct Ended {
    listed: Option<ListedJob>,
}

impl Versioned for Ended {
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, PartialEq)]
pub enum BatchJobState {
    /// With what the job waits for.
    Queued(String),
    Running,
    Suspended,
    /// The supervisor is gone, and some of the job's processes are not.
    Orphaned,
    /// The job takes no more requests, and Slurm has not finished with it.
    Ending,
    /// Slurm has given the job up, but a process on its node still holds a lock.
    Stranded,
    Over,
    /// With why the state cannot be found out.
    Unknown(String),
}

/// The result of one look at a job.
struct Observation {
    state: BatchJobState,
    listed: Option<ListedJob>,
}

impl From<BatchJobState> for Observation {
    fn from(state: BatchJobState) -> Self {
        Self { state, listed: None }
    }
}

/// The names in the attempt's folder at one moment.
struct FileNames {
    names: Vec<String>,
}

impl FileNames {
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }

    fn has_report(&self) -> bool {
        self.has(REPORT) || self.has(REFUSED)
    }
}

/// The batch job of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct BatchJob<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) cluster: &'a Cluster,
}

impl<'a> BatchJob<'a> {
    /// The attempt's job, if the attempt runs as one.
    pub(crate) fn of(attempt: &'a Attempt) -> Option<Self> {
        attempt.plan.cluster.as_ref().map(|cluster| Self { attempt, cluster })
    }

    pub(crate) fn name(self) -> String {
        format!("{JOB_PREFIX}{}-{}", self.attempt.bead(), self.attempt.id())
    }

    fn submission(self) -> Option<Submission> {
        store::read_cache(&self.attempt.dir.join(SUBMISSION))
    }

    fn taken(self) -> Option<Taken> {
        store::read_cache(&self.attempt.dir.join(TAKEN))
    }

    /// Slurm's number for the job, once `sbatch` or the job itself has given it.
    pub(crate) fn id(self) -> Option<u64> {
        self.submission()?.id.or_else(|| self.taken()?.id)
    }

    pub(crate) fn slot(self) -> Option<usize> {
        self.submission()?.slot
    }

    pub(crate) fn host(self) -> Option<String> {
        self.taken()?.host
    }

    pub(crate) fn state(self) -> Result<BatchJobState> {
        Ok(self.look()?.state)
    }

    /// Whether the job's supervisor is still to start.
    pub(crate) fn is_yet_to_start(self) -> Result<bool> {
        Ok(self.attempt.started().is_none()
            && !matches!(self.state()?, BatchJobState::Ending | BatchJobState::Over))
    }

    fn look(self) -> Result<Observation> {
        let dir = &self.attempt.dir;
        // Reading the folder makes an NFS client forget that a file was missing.
        let files = FileNames { names: store::names(dir)? };
        if files.has(EXIT) || files.names.is_empty() || self.attempt.is_copy() {
            return Ok(BatchJobState::Over.into());
        }
        if let Some(Ended { listed }) = store::read_cache(&dir.join(ENDED)) {
            return Ok(Observation { state: BatchJobState::Over, listed });
        }
        let is_submitting = Lock::is_held(&dir.join(SUBMIT_LOCK))?;
        let submission = self.submission();
        let has_id = submission.as_ref().is_some_and(|submission| submission.id.is_some());
        if is_submitting && !files.has(TAKEN) && !has_id {
            return Ok(BatchJobState::Queued("it is being submitted".into()).into());
        }
        let home = self.attempt.plan.slots.with_file_name("");
        let listing = self.cluster.listing(&home, self.max_listing_age())?;
        let listed = match listing.jobs {
            Ok(mut jobs) => jobs.remove(&self.name()),
            // grid asked for this end and saw it, so Slurm has nothing to add.
            Err(_) if files.has(HALT) && files.has_report() => {
                return Ok(BatchJobState::Over.into());
            }
            Err(why) => return Ok(BatchJobState::Unknown(why).into()),
        };
        let is_gone = match &listed {
            Some(listed) => listed.has_ended(),
            // Only a listing from after its arrival can show that a job is gone.
            None => submission.is_none_or(|sent| listing.asked > self.arrived_by(&sent, &files)),
        };
        if !is_gone {
            return Ok(Observation {
                state: self.state_while_listed(listed.as_ref(), &files),
                listed,
            });
        }
        if !files.has_report() && self.holds_locks()? {
            return Ok(Observation { state: BatchJobState::Stranded, listed });
        }
        // Otherwise an outage, or Slurm's forgetting the job, could take back what has been seen.
        if files.has(TAKEN) {
            let _ = store::write_cache(&dir.join(ENDED), &Ended { listed: listed.clone() });
        }
        Ok(Observation { state: BatchJobState::Over, listed })
    }

    /// The time by which a submission has reached Slurm, if it ever does.
    fn arrived_by(self, submission: &Submission, files: &FileNames) -> Timestamp {
        let is_exact =
            submission.id.is_some() && (submission.host == host::name() || files.has(TAKEN));
        let margin = if is_exact { Duration::ZERO } else { self.cluster.timeout };
        submission.at.saturating_add(margin).unwrap_or(submission.at)
    }

    /// The state of a job that Slurm lists as not ended, or may be about to list.
    fn state_while_listed(self, listed: Option<&ListedJob>, files: &FileNames) -> BatchJobState {
        let state = listed.map_or("", |job| &job.state);
        if state.is_empty() && self.id().is_none() {
            BatchJobState::Unknown("its submission was cut off, and may still reach Slurm".into())
        } else if matches!(state, "SUSPENDED" | "STOPPED") {
            BatchJobState::Suspended
        } else if files.has_report() || state == "COMPLETING" {
            BatchJobState::Ending
        } else if files.has(ORPHANED) {
            BatchJobState::Orphaned
        } else if files.has(STARTED) {
            BatchJobState::Running
        } else {
            BatchJobState::Queued(waits_for(listed))
        }
    }

    /// Whether the job's keeper or its supervisor still holds its lock.
    fn holds_locks(self) -> Result<bool> {
        Ok(Lock::is_held(&self.attempt.dir.join(KEEPER_LOCK))? || self.attempt.is_supervised()?)
    }

    /// Once the job's end is near, Slurm is asked soon, and then less and less often.
    fn max_listing_age(self) -> Duration {
        let written_at = |name| self.attempt.dir.join(name).metadata().ok()?.modified().ok();
        let latest = [REPORT, REFUSED, HALT].into_iter().filter_map(written_at).max();
        let Some(ending_since) = latest.and_then(|at| at.try_into().ok()) else {
            return self.cluster.poll;
        };
        (time::since(ending_since, Timestamp::now()) / 2).max(POLL).min(self.cluster.poll)
    }

    /// Takes the attempt's number back, as if it had never been. The caller holds the submission's lock.
    pub(crate) fn withdraw(self, staging: &Path) -> Result<()> {
        if self.attempt.exit()?.is_none() {
            store::rename(&self.attempt.dir, staging)?;
            self.attempt.plan.wake_slot_waiters();
        }
        Ok(())
    }

    /// Waits until Slurm has finished with the job, for however long Slurm cannot be asked, and
    /// records the exit.
    pub(crate) fn record_exit(self) -> Result<()> {
        let attempt = self.attempt;
        let listed = loop {
            attempt.ensure_numbered()?;
            let Observation { state, listed } = self.look()?;
            if state == BatchJobState::Over && self.fence()? {
                break listed;
            }
            thread::sleep(POLL);
        };
        let _submitting = Lock::take(&attempt.dir.join(SUBMIT_LOCK))?;
        attempt.ensure_numbered()?;
        if attempt.exit()?.is_some() {
            return Ok(());
        }
        let exit = batch_exit::judge(self.evidence(listed)?, || attempt.infer_exit(None))?;
        // Whoever ran `scancel` does not want the agent started again.
        if exit.eviction == Some(Eviction::Cancelled) {
            attempt.note_halt(&Halt::Stop);
        }
        store::create(&attempt.dir.join(EXIT), &exit)?;
        attempt.plan.wake_slot_waiters();
        Ok(())
    }

    fn evidence(self, listed: Option<ListedJob>) -> Result<Evidence> {
        let dir = &self.attempt.dir;
        let log = std::fs::read(dir.join(SLURM_LOG)).unwrap_or_default();
        Ok(Evidence {
            listed,
            log: String::from_utf8_lossy(&log).into(),
            report: store::read(&dir.join(REPORT))?,
            refusal: store::read(&dir.join(REFUSED))?,
            doubt: self.doubt(),
            has_started: self.attempt.started().is_some(),
            is_halted: self.attempt.halted()?.is_some(),
        })
    }

    /// Why it is not known whether the submission made a job, unless it did.
    fn doubt(self) -> Option<String> {
        if self.id().is_some() {
            return None;
        }
        let said = self.submission().and_then(|submission| submission.doubt);
        Some(said.unwrap_or("it was cut off".into()))
    }

    /// Keeps a job that comes late from starting, and says whether no job is at work.
    fn fence(self) -> Result<bool> {
        let dir = &self.attempt.dir;
        self.attempt.ensure_numbered()?;
        Ok(self.attempt.exit()?.is_some()
            || store::exists(&dir.join(REPORT))?
            || store::create(&dir.join(TAKEN), &Taken::default())?
            || !self.holds_locks()?)
    }

    /// Returns once the job is over. Its supervisor has `grace` to end it before Slurm is told to.
    pub(crate) fn stop(self, grace: Duration) -> Result<()> {
        let began = Instant::now();
        let mut cancelled_at = None::<Instant>;
        loop {
            let must_cancel = match self.state()? {
                BatchJobState::Over => return Ok(()),
                BatchJobState::Stranded if began.elapsed() >= grace => bail!(self.stranded_error()),
                BatchJobState::Ending | BatchJobState::Stranded => false,
                BatchJobState::Queued(_) | BatchJobState::Suspended => true,
                _ => began.elapsed() >= grace,
            };
            // The cancel is repeated, since a submission that is under way arrives after the first.
            if must_cancel && cancelled_at.is_none_or(|at| at.elapsed() > POLL * 10) {
                self.cluster.cancel(&self.name())?;
                cancelled_at = Some(Instant::now());
            }
            if began.elapsed() > grace.saturating_add(KILL_TIMEOUT) {
                let message = format!("Slurm has not ended the job {}", self.name());
                bail!(Code::SlurmFailed.error(message).hint("`squeue --me` shows how it stands"));
            }
            thread::sleep(POLL / 4);
        }
    }

    fn stranded_error(self) -> Problem {
        let name = self.name();
        let dir = self.attempt.dir.display();
        let message =
            format!("the node of the job {name} does not answer, and still holds its locks");
        Code::SlurmFailed.error(message).hint(format!(
            "once that node is known to be off, delete `lock` and `{KEEPER_LOCK}` in {dir}, and `lock` above it"
        ))
    }
}

fn waits_for(listed: Option<&ListedJob>) -> String {
    match listed {
        None => "Slurm has accepted it".into(),
        Some(ListedJob { id, state, .. }) if state == "RUNNING" => {
            format!("Slurm is starting job {id}")
        }
        Some(ListedJob { id, state, reason }) => {
            format!("Slurm lists job {id} as {state} ({reason})")
        }
    }
}
