//! Finding attempts, and reading what their files say.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_mailbox::{Mailbox, OpenOperation};
use grid_model::report::{Exit, Mode, Parent, Usage};
use grid_model::settings::AgentKind;
use grid_model::{AttemptId, BeadId, Code};
use grid_station::{Pipeline, Station};
use grid_sys::clock::Moment;
use grid_sys::{Env, Lock, store};
use jiff::Timestamp;

use super::layout::{
    EXIT, FAILED_ALIKE, FAMILY, HALT, Halt, LOCK, PLAN, PROGRESS, Progress, STARTED, Started,
    TOKEN, session_dir,
};
use super::plan::{Plan, Resume};
use crate::{log, spend};

/// One run of an agent for a session.
#[derive(Clone)]
pub struct Attempt {
    pub(crate) dir: PathBuf,
    pub(crate) plan: Plan,
}

fn epochs(session_dir: &Path) -> Result<Vec<u32>> {
    let mut epochs: Vec<_> =
        store::names(session_dir)?.iter().filter_map(|name| name.parse().ok()).collect();
    epochs.sort_unstable();
    Ok(epochs)
}

/// Finding attempts.
impl Attempt {
    /// The attempt in a folder, if the folder has a plan.
    pub(crate) fn at(dir: PathBuf) -> Result<Option<Self>> {
        Ok(store::read(&dir.join(PLAN))?.map(|plan| Self { dir, plan }))
    }

    /// The attempt in a folder that must have a plan.
    pub(crate) fn load(dir: &Path) -> Result<Self> {
        Self::at(dir.into())?.context("the attempt has no plan")
    }

    /// A session's attempts, oldest first.
    pub fn all(station: &Station, session: &BeadId) -> Result<Vec<Self>> {
        let dir = session_dir(station, session);
        let mut attempts = Vec::new();
        for epoch in epochs(&dir)? {
            if let Some(attempt) = Self::at(dir.join(epoch.to_string()))? {
                attempts.push(attempt);
            }
        }
        Ok(attempts)
    }

    pub fn latest(station: &Station, session: &BeadId) -> Result<Option<Self>> {
        let dir = session_dir(station, session);
        let Some(epoch) = epochs(&dir)?.pop() else { return Ok(None) };
        Self::at(dir.join(epoch.to_string()))
    }

    /// How many attempts a session has had, which is the epoch of its latest.
    pub fn count(station: &Station, session: &BeadId) -> Result<u32> {
        Ok(epochs(&session_dir(station, session))?.pop().unwrap_or(0))
    }

    /// The ids of the station's sessions that have a folder.
    pub fn sessions(station: &Station) -> Result<Vec<BeadId>> {
        let names = store::names(&station.home.join("sessions"))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The attempt that a process with this environment belongs to. Finding it needs no settings.
    pub fn of_env(env: &Env) -> Result<Option<Self>> {
        let Some(session) = env.get("GRID_SESSION_ID") else { return Ok(None) };
        let variable = |name| env.get(name).unwrap_or_default();
        let session_dir = Path::new(variable("GRID_HOME")).join("sessions").join(session);
        if let Some(attempt) = Self::at(session_dir.join(variable("GRID_RUNTIME_EPOCH")))?
            && *attempt.id().to_string() == *variable("GRID_ATTEMPT_ID")
        {
            return Ok(Some(attempt));
        }
        let session = session.display();
        bail!(
            Code::NoSession
                .error(format!("this process is of the session {session}, whose files are gone"))
        )
    }

    /// The latest attempt of the child that an operation has made, if it is a fork and has made one.
    pub(crate) fn of_fork(station: &Station, fork: &OpenOperation) -> Result<Option<Self>> {
        let Some(child) = &fork.child else { return Ok(None) };
        Self::latest(station, &child.session)
    }

    /// The latest attempts of this attempt's children that have no result yet.
    pub(crate) fn children(&self, station: &Station) -> Result<Vec<Self>> {
        let mut children = Vec::new();
        for open in self.mailbox().all_open()? {
            if let Some(child) = Self::of_fork(station, &open)? {
                children.push(child);
            }
        }
        Ok(children)
    }
}

/// What the plan says.
impl Attempt {
    pub fn id(&self) -> AttemptId {
        self.plan.attempt
    }

    pub fn bead(&self) -> &BeadId {
        &self.plan.bead
    }

    pub fn session(&self) -> &BeadId {
        &self.plan.session
    }

    /// The attempt's number within its session, from 1.
    pub fn epoch(&self) -> u32 {
        self.plan.epoch
    }

    pub fn title(&self) -> &str {
        &self.plan.title
    }

    pub fn began(&self) -> &Moment {
        &self.plan.began
    }

    pub fn is_sandboxed(&self) -> bool {
        !self.plan.sandbox.is_empty()
    }

    pub fn mode(&self) -> Mode {
        self.plan.mode
    }

    pub fn model(&self) -> Option<&str> {
        self.plan.model.as_deref()
    }

    pub fn agent(&self) -> AgentKind {
        self.plan.agent
    }

    /// Whether the attempt runs something other than one turn of the station's agent.
    pub fn is_by_hand(&self) -> bool {
        self.plan.is_by_hand
    }

    pub fn parent(&self) -> Option<&Parent> {
        self.plan.parent.as_ref()
    }

    /// The script that started the attempt.
    pub fn pipeline(&self) -> Option<Pipeline> {
        self.plan.pipeline
    }

    /// Whether the bead's worktree is gone, and with it whatever the agent had not committed. A guest
    /// and a resident work in folders that are not grid's.
    pub(crate) fn has_lost_its_worktree(&self) -> bool {
        let is_in_own_worktree = self.plan.guest.is_none() && self.plan.starter.is_none();
        is_in_own_worktree && !self.worktree().join(".git").exists()
    }

    /// The folder that the agent works in.
    pub fn worktree(&self) -> &Path {
        &self.plan.worktree
    }

    /// Whether that folder is a worktree that grid made for the agent.
    pub fn has_worktree(&self) -> bool {
        self.plan.guest.is_none() && self.plan.starter.is_none()
    }

    pub(crate) fn is_batch_job(&self) -> bool {
        self.plan.cluster.is_some()
    }

    /// Whether the attempt ran on this host, before the host was last started.
    pub fn is_of_earlier_boot(&self, now: &Moment) -> bool {
        !self.is_batch_job() && self.plan.began.boot != now.boot
    }

    /// Whether the attempt's deadline has passed, not counting the time that the machine slept.
    pub fn is_overdue(&self, now: &Moment) -> bool {
        // A batch job's keeper ends its orphans.
        !self.is_batch_job()
            && now.awake.saturating_sub(self.plan.began.awake) > self.plan.limits.timeout
    }
}

/// What the other files say.
impl Attempt {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn session_dir(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    pub fn mailbox(&self) -> Mailbox {
        Mailbox::of(self.session_dir())
    }

    pub(crate) fn started(&self) -> Option<Started> {
        store::read_cache(&self.dir.join(STARTED))
    }

    pub(crate) fn progress(&self) -> Progress {
        store::read_cache(&self.dir.join(PROGRESS)).unwrap_or_default()
    }

    /// How the attempt ended, if that has been recorded.
    pub fn exit(&self) -> Result<Option<Exit>> {
        store::read(&self.dir.join(EXIT))
    }

    /// The attempt's own token. The one in the session's folder may be a later attempt's by now.
    pub(crate) fn token(&self) -> Result<String> {
        let path = self.dir.join(TOKEN);
        Ok(store::found(fs::read_to_string(&path), &path)?.unwrap_or_default().trim().into())
    }

    /// The attempt's own lock, which its supervisor holds from before the folder has its number.
    pub(crate) fn lock_path(&self) -> PathBuf {
        self.dir.join(LOCK)
    }

    pub(crate) fn is_supervised(&self) -> Result<bool> {
        Lock::is_held(&self.lock_path())
    }

    /// Whether this is in a copy of a station whose original, and so its processes, are still there.
    pub(crate) fn is_copy(&self) -> bool {
        let inode = |path: &Path| path.metadata().map(|dir| (dir.dev(), dir.ino())).ok();
        let planned = inode(&self.plan.slots);
        let own = inode(&self.dir.join("../../../slots"));
        planned.is_some() && own.is_some() && planned != own
    }

    /// Fails if the folder is no longer this attempt's. A start that fails takes the number back.
    pub(crate) fn ensure_numbered(&self) -> Result<()> {
        if Self::at(self.dir.clone())?.is_none_or(|now| now.id() != self.id()) {
            bail!(Code::NoSession.error(format!("the agent for {} did not start", self.bead())));
        }
        Ok(())
    }

    /// The earlier conversation, if the agent did go on with one.
    pub(crate) fn resumed(&self) -> Option<&Resume> {
        if self.started()?.is_resumed { self.plan.resume.as_ref() } else { None }
    }

    /// The agent's program and its arguments.
    pub fn argv(&self) -> &[String] {
        self.resumed().map_or(&self.plan.argv, |resume| &resume.argv)
    }

    /// The agent's own name for its conversation, once that is known.
    pub fn conversation(&self) -> Option<String> {
        self.progress().agent_session.or_else(|| self.planned_conversation())
    }

    /// The conversation of a resident agent that has had no prompt yet. Claude Code names its
    /// conversation only with its first prompt, but takes that name from grid.
    fn planned_conversation(&self) -> Option<String> {
        self.plan.starter.as_ref()?;
        if let Some(resume) = &self.plan.resume {
            return Some(resume.conversation.clone());
        }
        (self.plan.agent == AgentKind::Claude).then(|| self.id().as_uuid())
    }

    /// When the agent started. That of a batch job starts when the job leaves the queue.
    pub(crate) fn started_at(&self) -> Timestamp {
        let left_queue =
            || self.dir.join(STARTED).metadata().ok()?.modified().ok()?.try_into().ok();
        if self.is_batch_job()
            && let Some(at) = left_queue()
        {
            return at;
        }
        self.plan.began.at
    }

    /// When the agent last wrote anything or used a tool.
    pub(crate) fn last_output_at(&self) -> Result<Option<Timestamp>> {
        let event_at = self.mailbox().last_event_at().filter(|at| *at > self.plan.began.at);
        Ok(log::extent(&self.dir)?.map(|extent| extent.last_written_at).max(event_at))
    }

    /// When the agent last wrote anything or used a tool, or else when it started.
    pub fn last_activity(&self) -> Result<Timestamp> {
        Ok(self.last_output_at()?.unwrap_or_else(|| self.started_at()))
    }

    /// What the attempt has used so far, if its agent tells, and then what each of its children has.
    pub fn usages(&self) -> Result<Vec<Usage>> {
        let own = match self.exit()? {
            Some(exit) => exit.usage,
            None => self.progress().usage,
        };
        let mut usages = Vec::from_iter(own);
        usages.extend(spend::of_others(&self.dir.join(FAMILY), self.id())?);
        Ok(usages)
    }

    /// Whether its dollars are notional, since it runs on a subscription.
    pub fn is_on_subscription(&self) -> bool {
        self.plan.caps.promise.as_ref().is_some_and(|promise| promise.is_notional)
    }

    /// Whether the agent has failed in the same way for another bead.
    pub fn has_failed_alike(&self) -> bool {
        self.dir.join(FAILED_ALIKE).exists()
    }

    pub fn note_failed_alike(&self) -> Result<()> {
        if self.has_failed_alike() {
            return Ok(());
        }
        store::write_bytes(&self.dir.join(FAILED_ALIKE), b"")
    }

    /// Why grid was asked to end the attempt, if it was.
    pub fn halted(&self) -> Result<Option<Halt>> {
        store::read(&self.dir.join(HALT))
    }

    /// The first cause stands. A full disk must not keep an agent running, so this cannot fail.
    pub(crate) fn note_halt(&self, halt: &Halt) {
        let path = self.dir.join(HALT);
        if !path.exists() {
            let _ = store::create(&path, halt);
        }
    }

    /// Lets the session go on after a stop.
    pub fn lift_halt(&self) -> Result<()> {
        store::remove(&self.dir.join(HALT))
    }
}
