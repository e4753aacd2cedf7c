//! An attempt's plan, which is written once before anything starts.

use std::path::PathBuf;
use std::time::Duration;

use grid_model::report::Usage;
pub(crate) use grid_model::report::{Mode, Parent};
use grid_model::settings::{AgentKind, Approvals, ProviderKind, Task};
use grid_model::{AttemptId, BeadId};
use grid_station::Pipeline;
use grid_sys::clock::Moment;
use grid_sys::process::Identity;
use serde::{Deserialize, Serialize};

use crate::guest::Guest;
use crate::provider::slurm::Cluster;
use crate::spend::Caps;

/// All that a supervisor needs. It reads no settings, so an edit affects only later attempts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) session: BeadId,
    pub(crate) bead: BeadId,
    pub(crate) title: String,
    pub(crate) attempt: AttemptId,
    pub(crate) epoch: u32,
    pub(crate) began: Moment,
    /// The script that started it.
    pub(crate) pipeline: Option<Pipeline>,
    pub(crate) provider: ProviderKind,
    pub(crate) agent: AgentKind,
    pub(crate) mode: Mode,
    pub(crate) worktree: PathBuf,
    pub(crate) agent_lock: PathBuf,
    pub(crate) slots: PathBuf,
    pub(crate) argv: Vec<String>,
    /// Tried before `argv`.
    pub(crate) resume: Option<Resume>,
    /// The names of the agent's variables. Their values are never written.
    pub(crate) variables: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) caps: Caps,
    /// Whether it runs something other than the one turn of the station's agent.
    pub(crate) is_by_hand: bool,
    pub(crate) model: Option<String>,
    /// The tool that plays the inner roles.
    pub(crate) exe: PathBuf,
    pub(crate) task: Task,
    pub(crate) approvals: Approvals,
    /// Why a named agent runs without grid's hooks.
    pub(crate) unhooked: Option<String>,
    pub(crate) parent: Option<Parent>,
    /// The folder of the attempt whose slot it may borrow.
    pub(crate) lender: Option<PathBuf>,
    pub(crate) guest: Option<Guest>,
    /// The process that a resident must not outlive.
    pub(crate) starter: Option<Identity>,
    /// Where it runs, if it is a batch job.
    #[serde(default)]
    pub(crate) cluster: Option<Cluster>,
}

impl grid_model::Versioned for Plan {
    const VERSION: u64 = 1;
}

impl Plan {
    /// The kind of agent whose output it gives. A screen has no events.
    pub(crate) fn voice(&self) -> AgentKind {
        if matches!(self.mode, Mode::Interactive | Mode::Guest) {
            AgentKind::Command
        } else {
            self.agent
        }
    }

    /// Whether it speaks its agent's protocol.
    pub(crate) fn is_live(&self) -> bool {
        self.mode == Mode::LongLived && self.agent != AgentKind::Command
    }

    pub(crate) fn depth(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.depth)
    }

    /// How long its children may take to end, each generation after the next.
    pub(crate) fn drain_time(&self) -> Duration {
        let generations = self.task.depth.saturating_sub(self.depth());
        self.limits.stop_grace.saturating_add(Duration::from_secs(20)).saturating_mul(generations)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resume {
    pub(crate) argv: Vec<String>,
    pub(crate) conversation: String,
    /// What the conversation has used so far.
    pub(crate) earlier: Usage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) timeout: Duration,
    pub(crate) stop_grace: Duration,
    pub(crate) exit_grace: Duration,
    pub(crate) orphan_grace: Duration,
    pub(crate) log_bytes: u64,
}
