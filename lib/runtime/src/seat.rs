//! What an attempt must hold before it has its number: its worktree, a slot, and its token.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem};
use grid_sys::process::{Mark, TOKEN_VARIABLE};
use grid_sys::{Env, Lock, store};

use crate::Attempt;
use crate::attempt::TOKEN;
use crate::plan::Plan;
use crate::slots::{Slot, Slots};

/// A supervisor on this host holds these locks. For a batch job, its mark stays in them instead.
pub(crate) struct Seat {
    worktree: Lock,
    /// A guest has none.
    slot: Option<Slot>,
}

impl Plan {
    pub(crate) fn already_running(&self) -> Problem {
        Code::AgentRunning.error(format!("an agent is already running for {}", self.bead))
    }
}

impl Seat {
    pub(crate) fn take(Attempt { dir, plan }: &Attempt) -> Result<Self> {
        let worktree = Lock::try_take(&plan.agent_lock)?.ok_or_else(|| plan.already_running())?;
        let is_reserved = Mark::in_lock(&plan.agent_lock)?.map(|mark| mark.has_open_job());
        if store::exists(dir)? || is_reserved.transpose()? == Some(true) {
            bail!(plan.already_running());
        }
        let slots =
            Slots { dir: plan.slots.clone(), limit: plan.limits.jobs, lender: plan.lender.clone() };
        Ok(Self { worktree, slot: plan.guest.is_none().then(|| slots.take()).transpose()? })
    }

    pub(crate) fn slot(&self) -> Option<usize> {
        self.slot.as_ref().map(|slot| slot.number)
    }

    fn locks(&self) -> impl Iterator<Item = &Lock> {
        self.slot.iter().flat_map(Slot::locks).chain([&self.worktree])
    }

    /// The mark is left before the agent exists, so that no kill can leave it unfindable.
    pub(crate) fn mark(&self, mark: &Mark) -> Result<()> {
        let mark = serde_json::to_string(mark)?;
        Ok(self.locks().try_for_each(|lock| lock.note(&mark))?)
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(self.locks().try_for_each(Lock::sync)?)
    }

    /// Says that all of the attempt's processes are known to be gone.
    pub(crate) fn unmark(&self) -> Result<()> {
        Ok(self.worktree.note("")?)
    }

    pub(crate) fn release(self, plan: &Plan) {
        drop(self.worktree);
        self.slot.into_iter().for_each(|slot| slot.release(&plan.slots));
    }
}

pub(crate) fn token_in(env: &Env) -> Result<String> {
    Ok(env.get(TOKEN_VARIABLE).context("the attempt has no token")?.to_string_lossy().into())
}

/// Puts the attempt's token where clients read it, and gives it.
pub(crate) fn offer_token(staging: &Path, plan: &Plan, env: &Env) -> Result<String> {
    let token = token_in(env)?;
    store::write_private(&staging.join(TOKEN), format!("{token}\n").as_bytes())?;
    // Replacing a file that holds data would make some file systems wait for the disk.
    let link = staging.join(".token");
    std::os::unix::fs::symlink(format!("{}/{TOKEN}", plan.epoch), &link)
        .and_then(|()| fs::rename(&link, staging.with_file_name(TOKEN)))
        .context("cannot link the attempt's token")?;
    Ok(token)
}
