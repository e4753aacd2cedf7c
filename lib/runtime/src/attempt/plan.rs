//! An attempt's plan, which is written once before anything starts.

use std::path::PathBuf;
use std::time::Duration;

use grid_agents::acp::Profile;
use grid_mailbox::{InputKind, ServerConfig};
use grid_model::report::{Mode, Parent, Usage};
use grid_model::settings::{AgentKind, Approvals, ProviderKind, Task};
use grid_model::{AttemptId, BeadId, Versioned, text};
use grid_station::Pipeline;
use grid_sys::clock::Moment;
use grid_sys::process::Identity;
use grid_sys::{Lock, MountId};
use serde::{Deserialize, Serialize};

use crate::slurm::Cluster;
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
    /// The script that started the attempt.
    pub(crate) pipeline: Option<Pipeline>,
    pub(crate) provider: ProviderKind,
    pub(crate) agent: AgentKind,
    pub(crate) mode: Mode,
    pub(crate) worktree: PathBuf,
    /// The mount that the worktree was in as the attempt began.
    #[serde(default)]
    pub(crate) mount: Option<MountId>,
    /// The lock that keeps a second agent out of the worktree.
    pub(crate) agent_lock: PathBuf,
    /// The station's folder of job slots.
    pub(crate) slots: PathBuf,
    /// The command that starts a new conversation.
    pub(crate) argv: Vec<String>,
    /// Tried before `argv`.
    pub(crate) resume: Option<Resume>,
    /// The names of the agent's variables. Their values are never written.
    pub(crate) variables: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) caps: Caps,
    /// Whether the attempt runs something other than one turn of the station's agent.
    pub(crate) is_by_hand: bool,
    pub(crate) model: Option<String>,
    /// The tool that plays the inner roles.
    pub(crate) exe: PathBuf,
    pub(crate) task: Task,
    pub(crate) approvals: Approvals,
    /// Why an agent that could have grid's hooks runs without them.
    #[serde(rename = "unhooked")]
    pub(crate) no_hooks_reason: Option<String>,
    /// Whether the agent may do whatever no rule stops.
    #[serde(default)]
    pub(crate) is_unrestricted: bool,
    /// The words that put either command into its sandbox, if it has one.
    #[serde(default)]
    pub(crate) sandbox: Vec<String>,
    /// The worktree's git directory, if the agent has a sandbox.
    #[serde(default)]
    pub(crate) git_dir: Option<PathBuf>,
    pub(crate) parent: Option<Parent>,
    /// The folder of the attempt whose slot this one may borrow.
    pub(crate) lender: Option<PathBuf>,
    pub(crate) guest: Option<Guest>,
    /// The process that started a resident agent, which the agent must not outlive.
    pub(crate) starter: Option<Identity>,
    /// Where the attempt runs, if it is a batch job.
    #[serde(default)]
    pub(crate) cluster: Option<Cluster>,
}

impl Versioned for Plan {
    const VERSION: u64 = 1;
}

/// How to go on with an earlier conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resume {
    pub(crate) argv: Vec<String>,
    pub(crate) conversation: String,
    /// What the conversation has used so far.
    #[serde(rename = "earlier")]
    pub(crate) used: Usage,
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

/// An agent that a person started by hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Guest {
    pub(crate) process: Identity,
    pub(crate) conversation: String,
    pub(crate) transcript: Option<PathBuf>,
}

impl Plan {
    /// The kind of agent as whose events the output is read. A screen or a shadow has no events.
    pub(crate) fn output_format(&self) -> AgentKind {
        match self.mode {
            Mode::Interactive | Mode::Guest => AgentKind::Command,
            Mode::OneTurn | Mode::LongLived => self.agent,
        }
    }

    /// A line of output for a person, with nothing left in it that a terminal would obey.
    pub(crate) fn show(&self, line: &str) -> Option<String> {
        let shown = grid_agents::agent(self.output_format()).show(line)?;
        Some(text::inert(&anstream::adapter::strip_str(&shown).to_string()))
    }

    /// Adds the readable form of a line to `shown`, if the line has one.
    pub(crate) fn show_into(&self, shown: &mut String, line: &str) {
        if let Some(line) = self.show(line) {
            shown.push_str(&line);
            shown.push('\n');
        }
    }

    /// Whether the agent is live: it stays running, and takes turns by its own protocol.
    pub(crate) fn is_live(&self) -> bool {
        self.mode == Mode::LongLived && self.agent != AgentKind::Command
    }

    /// Whether the agent gets its prompts by its protocol, however long it stays.
    pub(crate) fn speaks_protocol(&self) -> bool {
        self.is_live() || self.has_only_protocol()
    }

    pub(crate) fn has_only_protocol(&self) -> bool {
        grid_agents::agent(self.output_format()).has_only_its_protocol()
    }

    /// How many forks lie above the attempt.
    pub(crate) fn depth(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.depth)
    }

    /// How long the attempt's descendants may take to end, one generation after another.
    pub(crate) fn drain_time(&self) -> Duration {
        let generations = self.task.depth.saturating_sub(self.depth());
        self.limits.stop_grace.saturating_add(Duration::from_secs(20)).saturating_mul(generations)
    }

    pub(crate) fn server_config(&self, token: &str) -> ServerConfig {
        ServerConfig {
            token: token.into(),
            input: match self.mode {
                Mode::OneTurn | Mode::Guest => InputKind::Closed,
                Mode::LongLived if self.is_live() => InputKind::Turns,
                Mode::LongLived => InputKind::Lines,
                Mode::Interactive => InputKind::Keys,
            },
            takes_ctrl_c: self.agent == AgentKind::Command || self.mode == Mode::Interactive,
            may_fork: self.depth() < self.task.depth,
            keeps_permission_prompts: self.mode == Mode::Guest,
            allows_unruled_calls: self.is_unrestricted && self.has_only_protocol(),
            limits: self.task.clone(),
            rules: self.approvals.clone(),
        }
    }

    /// Wakes those who wait for a slot, by writing to the folder that they watch.
    pub(crate) fn wake_slot_waiters(&self) {
        // Taking the lock would make the folders of a station that has been moved anew.
        if self.slots.exists()
            && let Ok(file) = Lock::take(&self.slots.join(".freed"))
        {
            let _ = file.note("1");
        }
    }
}

impl super::Attempt {
    /// Whether it is an ACP agent that says too late what it uses for a cap to end its turn.
    pub fn escapes_spending_caps(&self) -> bool {
        self.plan.agent == AgentKind::Acp && !Profile::of(&self.plan.argv).reports_as_it_works()
    }
}
