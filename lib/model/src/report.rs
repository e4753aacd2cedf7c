//! The keys that the tools add to a job. Field names here are the public contract.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::bead::Bead;
use crate::error::{Cause, Code, Problem, Severity};
pub use crate::pr::{Pr, PrState};
pub use crate::session::{
    Liveness, Mode, Nullable, Parent, Session, SessionBeadState, SessionState,
};
use crate::versioned::Versioned;
pub use crate::withheld::{Preview, Withheld, WithheldKind};

/// A value that lives under one key of the job record.
pub trait Part: Serialize + DeserializeOwned {
    const KEY: &'static str;
}

macro_rules! parts {
    ($($part:ty => $key:literal,)*) => { $(impl Part for $part { const KEY: &'static str = $key; })* };
}

parts! {
    Bead => "bead",
    Worktree => "worktree",
    Session => "session",
    Exit => "exit",
    Land => "land",
    Pr => "pr",
    Reap => "reap",
    JobError => "error",
}

/// The word that stands for an enum's value in records.
pub fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(Value::String(word)) => word,
        _ => String::new(),
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    pub base: String,
    pub base_sha: String,
    /// Tells this worktree from earlier and later ones at the same path.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExitOutcome {
    Succeeded,
    Failed,
    Cancelled,
    Lost,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureClass {
    Crash,
    Timeout,
    RateLimited,
    Auth,
    Budget,
    Denied,
    /// The provider is down, or cannot be reached.
    Outage,
    /// The agent said that it cannot go on without a person.
    Blocked,
}

/// A limit on spending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    Bead,
    Day,
    /// The part of the day's money that this run was given, while other agents had the rest.
    Share,
    /// What the agent used could not be recorded, so no cap could be kept.
    Unrecorded,
    /// A limit in the agent's own settings or arguments.
    Agent,
}

/// Why a batch system ended a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Eviction {
    Cancelled,
    Preempted,
    NodeLost,
    TimeLimit,
    OutOfMemory,
}

/// The strongest signal that it took to end an attempt's processes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum EndedBy {
    Sigterm,
    Sigkill,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Exit {
    pub outcome: ExitOutcome,
    pub class: Option<FailureClass>,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub inferred: bool,
    /// Which limit was reached. A `budget` failure without one is an account with no credit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cap: Option<Cap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<EndedBy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::TimestampSchema>")]
    pub ended_at: Option<Timestamp>,
    /// Why the outcome is not a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When the provider's limit ends, if the provider said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::TimestampSchema>")]
    pub resets_at: Option<Timestamp>,
    /// The tools of which a call was denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// The agent's closing message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_head: Option<String>,
    /// The agent's own name for its conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_session: Option<String>,
    /// The file in which the agent keeps that conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<PathBuf>,
    /// What this attempt alone used, if the agent reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Versioned for Exit {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Input that was not read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Absent where the agent reports no cost.
    pub cost_usd: Option<f64>,
}

impl Versioned for Usage {
    const VERSION: u64 = 1;
}

impl Usage {
    /// What this running total has gained since it was `earlier`.
    pub fn beyond(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
        }
    }

    /// The tokens that count against a budget. Cached input costs a tenth as much, and is left out.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.cost_usd {
            Some(cost) => write!(f, "${cost:.2} ({} tokens)", self.tokens()),
            None => write!(f, "{} tokens at no stated cost", self.tokens()),
        }
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost_usd = match (self.cost_usd, other.cost_usd) {
            // Without rounding, sums of floats grow a tail of digits.
            (Some(cost), Some(other_cost)) => Some(((cost + other_cost) * 1e9).round() / 1e9),
            _ => self.cost_usd.or(other.cost_usd),
        };
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LandOutcome {
    Landed,
    NoChange,
    /// The commit has passed the guard and verify, and `--no-push` has stopped there.
    Ready,
    #[default]
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Land {
    pub outcome: LandOutcome,
    pub head: Option<String>,
    /// Whether this run made a commit.
    pub committed: bool,
    /// Whether the remote holds `head`.
    pub pushed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_log: Option<PathBuf>,
    /// With the outcome `ready`, the commit from which the bead's own change is counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The tree that a hook refused to have committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_tree: Option<String>,
    /// Files that verify or a commit hook changed. They are not committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// What is held back, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<Withheld>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Clear,
    Present,
    ProbeError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gates {
    pub uncommitted: Gate,
    pub unpushed: Gate,
    pub stashed: Gate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReapOutcome {
    Removed,
    WouldRemove,
    #[default]
    Refused,
    Absent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reap {
    pub outcome: ReapOutcome,
    /// Absent where the worktree was refused before the gates could be looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gates: Option<Gates>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salvage: Option<Salvage>,
}

/// What was saved before a worktree was removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Salvage {
    pub id: String,
    #[serde(rename = "ref")]
    pub reference: String,
    /// The folder of files that git does not track, if there were any.
    pub files: Option<PathBuf>,
    /// The command that brings it back.
    pub restore: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobError {
    pub tool: String,
    pub code: String,
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

impl Versioned for JobError {
    const VERSION: u64 = 1;
}

impl JobError {
    pub fn new(tool: &str, Problem { code, message, hint, cause }: Problem) -> Self {
        Self { tool: tool.into(), code: code.name().into(), message, hint, cause }
    }

    /// Whether the error only repeats what the job's `exit` says.
    pub fn is_of_the_exit(&self) -> bool {
        matches!(
            Code::from_name(&self.code),
            Some(Code::AgentFailed | Code::AgentCancelled | Code::AgentLost)
        )
    }

    /// The severity of the error's code. A code that this version does not know, such as a script's
    /// own, is a failure.
    pub fn severity(&self) -> Severity {
        Code::from_name(&self.code).map_or(Severity::Failure, Code::severity)
    }
}

/// What a tool prints into a pipe when it fails as a whole. Unlike a job, it has no bead.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolFailure {
    v: u64,
    pub error: JobError,
}

impl ToolFailure {
    pub fn new(error: JobError) -> Self {
        Self { v: 1, error }
    }
}

impl From<JobError> for Problem {
    fn from(JobError { code, message, hint, cause, .. }: JobError) -> Self {
        Self { code: Code::from_name(&code).unwrap_or(Code::StepFailed), message, hint, cause }
    }
}
