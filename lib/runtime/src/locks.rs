//! What an attempt must hold before it gets its number: its worktree, a slot, and its token.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem};
use grid_sys::process::{Mark, TOKEN_VARIABLE};
use grid_sys::{Env, Lock, store};

use crate::attempt::Attempt;
use crate::attempt::layout::{LOCK, TOKEN};
use crate::attempt::plan::Plan;
use crate::slots::{Slot, Slots};

/// A supervisor that has recorded its exit lets go of its locks within this time.
const RELEASE_TIME: Duration = Duration::from_secs(2);

/// Makes this process the session's owner, unless the session has one.
pub(crate) fn take_session_lock(session_dir: &Path) -> Result<Option<Lock>> {
    Lock::take_within(&session_dir.join(LOCK), RELEASE_TIME)
}

pub(crate) fn already_running(plan: &Plan) -> Problem {
    Code::AgentRunning.error(format!("an agent is already running for {}", plan.bead))
}

/// The locks on an attempt's worktree and slot.
///
/// A supervisor on this host holds them. For a batch job, the job's mark stays in them instead.
pub(crate) struct AttemptLocks {
    worktree: Lock,
    /// A guest has no slot.
    slot: Option<Slot>,
}

impl AttemptLocks {
    pub(crate) fn take(Attempt { dir, plan }: &Attempt) -> Result<Self> {
        let worktree = Lock::try_take(&plan.agent_lock)?.ok_or_else(|| already_running(plan))?;
        let is_reserved = match Mark::in_lock(&plan.agent_lock)? {
            Some(mark) => mark.has_open_job()?,
            None => false,
        };
        if is_reserved || store::exists(dir)? {
            bail!(already_running(plan));
        }
        let slots =
            Slots { dir: plan.slots.clone(), limit: plan.limits.jobs, lender: plan.lender.clone() };
        let slot = if plan.guest.is_none() { Some(slots.take()?) } else { None };
        Ok(Self { worktree, slot })
    }

    pub(crate) fn slot(&self) -> Option<usize> {
        self.slot.as_ref().map(|slot| slot.number)
    }

    fn all(&self) -> impl Iterator<Item = &Lock> {
        self.slot.iter().flat_map(Slot::locks).chain([&self.worktree])
    }

    /// Notes in each lock how to find the attempt's processes. This is done before the agent exists,
    /// so that no kill can leave an agent that cannot be found.
    pub(crate) fn mark(&self, mark: &Mark) -> Result<()> {
        let mark = serde_json::to_string(mark)?;
        for lock in self.all() {
            lock.note(&mark)?;
        }
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<()> {
        for lock in self.all() {
            lock.sync()?;
        }
        Ok(())
    }

    /// Notes that all of the attempt's processes are known to be gone.
    pub(crate) fn unmark(&self) -> Result<()> {
        Ok(self.worktree.note("")?)
    }

    /// Frees the worktree and the slot, and wakes those who wait for a slot.
    pub(crate) fn release(self, plan: &Plan) {
        drop(self.worktree);
        if let Some(slot) = self.slot {
            slot.release();
            plan.wake_slot_waiters();
        }
    }
}

pub(crate) fn token_in(env: &Env) -> Result<String> {
    Ok(env.get(TOKEN_VARIABLE).context("the attempt has no token")?.to_string_lossy().into())
}

/// Puts the attempt's token where clients read it.
pub(crate) fn publish_token(staging: &Path, plan: &Plan, token: &str) -> Result<()> {
    store::write_private(&staging.join(TOKEN), format!("{token}\n").as_bytes())?;
    // The session's token is a link, since replacing a file that holds data would make some file
    // systems wait for the disk.
    let link = staging.join(".token");
    std::os::unix::fs::symlink(format!("{}/{TOKEN}", plan.epoch), &link)
        .and_then(|()| fs::rename(&link, staging.with_file_name(TOKEN)))
        .context("cannot link the attempt's token")
}
