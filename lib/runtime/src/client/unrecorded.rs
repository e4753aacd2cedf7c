//! Stopping an agent whose attempt's files are gone, as when the station's folder has been deleted.
//!
//! The lock of the agent's worktree lies with the repository, and its note still names the agent.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use grid_model::report::{Exit, ExitOutcome};
use grid_model::{BeadId, Code};
use grid_station::{Place, Station};
use grid_sys::process::{self, Mark};
use grid_sys::store;
use jiff::Timestamp;

use super::stop::SIGNAL_MARGIN;
use crate::attempt::Attempt;
use crate::attempt::batch_job::KILL_TIMEOUT;
use crate::attempt::layout::PLAN;
use crate::roster::Roster;
use crate::slurm::{self, Cluster};

const SLURM_POLL: Duration = Duration::from_secs(1);

/// A running agent that this station started, and has no attempt for.
pub struct UnrecordedAgent {
    mark: Mark,
}

impl UnrecordedAgent {
    /// The one that is at work in this place, if any is.
    pub fn at(station: &Station, place: &Place) -> Result<Option<Self>> {
        let Some(mark) = Mark::in_lock(&place.agent_lock())? else { return Ok(None) };
        // Another station may share the repository, and its agents are not this one's to stop.
        let is_unrecorded = if let (Some(dir), Some(name)) = (&mark.job, &mark.job_name) {
            dir.starts_with(&station.home)
                && !store::exists(&dir.join(PLAN))?
                && is_in_queue(&Cluster::find(station)?, name)?
        } else {
            let home = format!("GRID_HOME={}", station.home.display());
            !may_have_attempt(station, &place.bead, &mark.token)?
                && mark.processes()?.iter().any(|process| process.has_variable(&home))
        };
        Ok(if is_unrecorded { Some(Self { mark }) } else { None })
    }

    /// Ends the agent, its supervisor and all that they started.
    pub fn stop(&self, station: &Station) -> Result<Exit> {
        let mut ended_by = None;
        if let Some(name) = &self.mark.job_name {
            cancel(&Cluster::find(station)?, name)?;
        } else {
            let grace = station.settings.spawn.stop_grace.0.saturating_add(SIGNAL_MARGIN);
            ended_by = process::end(|| self.mark.processes(), grace)?;
        }
        Ok(Exit {
            outcome: ExitOutcome::Cancelled,
            inferred: true,
            ended_by,
            ended_at: Some(Timestamp::now()),
            reason: Some("it was stopped, and its session's files are gone".into()),
            ..Exit::default()
        })
    }
}

/// Whether an open session of the bead has the attempt with this token, or cannot be read.
fn may_have_attempt(station: &Station, bead: &BeadId, token: &str) -> Result<bool> {
    for (session, its_bead) in Roster(station).open()? {
        if its_bead != *bead {
            continue;
        }
        let Ok(latest) = Attempt::latest(station, &session) else { return Ok(true) };
        if let Some(attempt) = latest
            && attempt.token()? == token
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_in_queue(cluster: &Cluster, name: &str) -> Result<bool> {
    let jobs = cluster.list_jobs().map_err(slurm::problem)?;
    Ok(jobs.get(name).is_some_and(|job| !job.has_ended()))
}

/// Returns once Slurm has ended the job.
fn cancel(cluster: &Cluster, name: &str) -> Result<()> {
    let began = Instant::now();
    cluster.cancel(name)?;
    while is_in_queue(cluster, name)? {
        if began.elapsed() > KILL_TIMEOUT {
            let message = format!("Slurm has not ended the job {name}");
            bail!(Code::SlurmFailed.error(message).hint("`squeue --me` shows how it stands"));
        }
        thread::sleep(SLURM_POLL);
    }
    Ok(())
}
