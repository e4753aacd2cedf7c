//! The files of a session, and what they and the locks say of its latest attempt.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_mailbox::Mailbox;
use grid_model::report::{Exit, Liveness, Mode, Nullable, Parent, Session, Usage};
use grid_model::settings::AgentKind;
use grid_model::{AttemptId, BeadId};
use grid_station::{Pipeline, Station};
use grid_sys::clock::Moment;
use grid_sys::process::{Identity, Mark};
use grid_sys::{Lock, store};
use serde::{Deserialize, Serialize};

use crate::Progress;
use crate::plan::Plan;
use crate::provider::slurm::BatchJobState;

pub(crate) const PLAN: &str = "plan.json";
pub(crate) const PROMPT: &str = "prompt.md";
pub(crate) const STARTED: &str = "started.json";
pub(crate) const REFUSED: &str = "refused.json";
pub(crate) const EXIT: &str = "exit.json";
pub(crate) const PROGRESS: &str = "progress.json";
pub(crate) const HALT: &str = "halt.json";
pub(crate) const FAMILY: &str = "family";
pub(crate) const LOCK: &str = "lock";
pub(crate) const TOKEN: &str = "token";

/// Who was started. That they still run is for the locks and the process table to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) pid: u32,
    /// Absent where it had ended before it could be looked at.
    pub(crate) agent: Option<Identity>,
    pub(crate) supervisor: Identity,
    /// A process that exists only to hold the supervisor, such as its tmux server.
    pub(crate) host: Option<Identity>,
    pub(crate) slot: Option<usize>,
    pub(crate) is_resumed: bool,
}

impl grid_model::Versioned for Started {
    const VERSION: u64 = 1;
}

/// One process incarnation of a session.
#[derive(Clone)]
pub struct Attempt {
    pub(crate) dir: PathBuf,
    pub(crate) plan: Plan,
}

pub(crate) fn session_dir(station: &Station, session: &BeadId) -> PathBuf {
    station.home.join("sessions").join(session.as_str())
}

impl Attempt {
    pub(crate) fn at(dir: PathBuf) -> Result<Option<Self>> {
        Ok(store::read(&dir.join(PLAN))?.map(|plan| Self { dir, plan }))
    }

    fn epochs(session_dir: &Path) -> Result<Vec<u32>> {
        let mut epochs: Vec<_> =
            store::names(session_dir)?.iter().filter_map(|name| name.parse().ok()).collect();
        epochs.sort_unstable();
        Ok(epochs)
    }

    /// A session's attempts, oldest first.
    pub fn all(station: &Station, session: &BeadId) -> Result<Vec<Self>> {
        let dir = session_dir(station, session);
        Self::epochs(&dir)?
            .iter()
            .filter_map(|epoch| Self::at(dir.join(epoch.to_string())).transpose())
            .collect()
    }

    pub fn latest(station: &Station, session: &BeadId) -> Result<Option<Self>> {
        let dir = session_dir(station, session);
        Self::epochs(&dir)?.last().map_or(Ok(None), |epoch| Self::at(dir.join(epoch.to_string())))
    }

    /// How many attempts a session has had, which is the epoch of its latest.
    pub fn count(station: &Station, session: &BeadId) -> Result<u32> {
        Ok(Self::epochs(&session_dir(station, session))?.pop().unwrap_or(0))
    }

    /// The ids of the station's sessions that have a folder.
    pub fn sessions(station: &Station) -> Result<Vec<BeadId>> {
        Ok(store::names(&station.home.join("sessions"))?
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect())
    }

    pub fn bead(&self) -> &BeadId {
        &self.plan.bead
    }

    pub fn id(&self) -> AttemptId {
        self.plan.attempt
    }

    pub fn session(&self) -> &BeadId {
        &self.plan.session
    }

    pub fn epoch(&self) -> u32 {
        self.plan.epoch
    }

    pub fn began(&self) -> &Moment {
        &self.plan.began
    }

    /// Whether it ran on this host, before the host was last started.
    pub fn is_of_earlier_boot(&self, now: &Moment) -> bool {
        self.job().is_none() && self.plan.began.boot != now.boot
    }

    pub fn mode(&self) -> Mode {
        self.plan.mode
    }

    pub fn agent(&self) -> AgentKind {
        self.plan.agent
    }

    pub fn is_by_hand(&self) -> bool {
        self.plan.is_by_hand
    }

    pub(crate) fn progress(&self) -> Progress {
        store::read_cache(&self.dir.join(PROGRESS)).unwrap_or_default()
    }

    pub fn parent(&self) -> Option<&Parent> {
        self.plan.parent.as_ref()
    }

    /// The agent's own name for its conversation, once it has told.
    pub fn conversation(&self) -> Option<String> {
        self.progress().agent_session.or_else(|| self.planned_conversation())
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The agent's program and its arguments.
    pub fn argv(&self) -> &[String] {
        let is_resumed = self.started().is_some_and(|started| started.is_resumed);
        self.plan
            .resume
            .as_ref()
            .filter(|_| is_resumed)
            .map_or(&self.plan.argv, |resume| &resume.argv)
    }

    pub fn mailbox(&self) -> Mailbox {
        Mailbox::of(self.session_dir())
    }

    /// What the attempt has used so far, if its agent tells, and then what each of its children has.
    pub fn usages(&self) -> Result<Vec<Usage>> {
        let own = match self.exit()? {
            Some(exit) => exit.usage,
            None => self.progress().usage,
        };
        let mut usages = Vec::from_iter(own);
        usages.extend(crate::spend::of_others(&self.dir.join(FAMILY), self.id())?);
        Ok(usages)
    }

    pub fn pipeline(&self) -> Option<Pipeline> {
        self.plan.pipeline
    }

    pub fn worktree(&self) -> &Path {
        &self.plan.worktree
    }

    pub fn title(&self) -> &str {
        &self.plan.title
    }

    pub(crate) fn session_dir(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    pub(crate) fn started(&self) -> Option<Started> {
        store::read_cache(&self.dir.join(STARTED))
    }

    /// How it ended, if that has been recorded.
    pub fn exit(&self) -> Result<Option<Exit>> {
        store::read(&self.dir.join(EXIT))
    }

    /// Its own token. The one in the session's folder may be a later attempt's by now.
    pub(crate) fn token(&self) -> Result<String> {
        let path = self.dir.join(TOKEN);
        Ok(store::found(fs::read_to_string(&path), &path)?.unwrap_or_default().trim().into())
    }

    /// The attempt's own lock, which its supervisor holds from before the folder has its name.
    pub(crate) fn lock(&self) -> PathBuf {
        self.dir.join(LOCK)
    }

    pub(crate) fn is_supervised(&self) -> Result<bool> {
        Lock::is_held(&self.lock())
    }

    /// The processes on this host that are provably this attempt's.
    pub(crate) fn survivors(&self) -> Result<Vec<Identity>> {
        let token = self.token()?;
        if token.is_empty() || self.is_copy() || self.job().is_some() {
            return Ok(Vec::new());
        }
        Ok(Mark::local(token, self.started().and_then(|started| started.agent)).processes()?)
    }

    /// Whether this is a copy of a station whose original, and so its processes, are still there.
    pub(crate) fn is_copy(&self) -> bool {
        let inode = |path: &Path| path.metadata().map(|dir| (dir.dev(), dir.ino())).ok();
        let (planned, own) = (inode(&self.plan.slots), inode(&self.dir.join("../../../slots")));
        planned.zip(own).is_some_and(|(planned, own)| planned != own)
    }

    /// The agent is looked at first, which spares reading the whole process table.
    fn has_survivors(&self) -> Result<bool> {
        let agent = self.started().and_then(|started| started.agent).filter(|_| !self.is_copy());
        Ok(agent.map_or(Ok(false), |agent| agent.is_alive())? || !self.survivors()?.is_empty())
    }

    pub fn liveness(&self) -> Result<Liveness> {
        if let Some(job) = self.job() {
            return Ok(match job.state()? {
                BatchJobState::Queued(_) => Liveness::Queued,
                BatchJobState::Running | BatchJobState::Suspended | BatchJobState::Ending => {
                    Liveness::Running
                }
                BatchJobState::Orphaned => Liveness::Orphaned,
                BatchJobState::Stranded | BatchJobState::Unknown(_) => Liveness::Unverifiable,
                BatchJobState::Over => Liveness::Ended,
            });
        }
        // An exit is recorded only when every process is known to be gone.
        Ok(if self.is_supervised()? {
            if self.exit()?.is_some() { Liveness::Ended } else { Liveness::Running }
        } else if self.exit()?.is_none() && self.has_survivors()? {
            Liveness::Orphaned
        } else {
            Liveness::Ended
        })
    }

    /// The job's `session`.
    pub fn record(&self) -> Session {
        let plan = &self.plan;
        let started = self.started();
        let started = started.as_ref();
        let mut session = Session {
            attempt_id: Some(plan.attempt),
            epoch: Some(plan.epoch),
            provider: Some(plan.provider),
            pid: started.map(|started| started.pid).into(),
            pgid: started.map(|started| started.pid).into(),
            supervisor_pid: started.map(|started| started.supervisor.pid).into(),
            agent: Some(plan.agent),
            mode: Some(plan.mode),
            slot: started.and_then(|started| started.slot).into(),
            resumed: Some(started.is_some_and(|started| started.is_resumed)),
            started_at: Some(plan.began.at),
            parent: plan.parent.clone(),
            no_hooks: plan.unhooked.clone(),
            ..Session::named(plan.session.clone())
        };
        if let Some(guest) = &plan.guest {
            session.pid = Nullable::Value(guest.process.pid);
            session.pgid = Nullable::Null;
        }
        if let Some(job) = self.job() {
            session.job_id = job.id().into();
            session.host = job.host().into();
        }
        session
    }
}
