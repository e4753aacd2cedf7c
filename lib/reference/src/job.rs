//! The job record with all of its keys.
//!
//! Where a tool builds a key from several values, and so has no one type for it, a type here gives
//! its shape. `tests/schemas` fails when a tool prints a field that is missing here.

#![allow(dead_code, reason = "only the schemas of these types are used")]

use grid_control::dispatch::Planned;
use grid_control::status::{Execution, Publication};
use grid_control::{Hold, Standing};
use grid_git::Overview;
use grid_mailbox::OperationReport;
use grid_model::report::{Exit, JobError, Land, Pr, Reap, Session, Usage};
use grid_model::{Bead, BeadId};
use schemars::JsonSchema;

use crate::Version;

/// A job as the tools print it. Each tool adds its own key, and passes all others on.
#[derive(JsonSchema)]
#[schemars(transform = crate::optional_but(&["v", "bead"]))]
pub(crate) struct Job {
    v: Version,
    bead: Bead,
    worktree: Overview,
    session: Session,
    exit: Exit,
    land: Land,
    pr: Pr,
    reap: Reap,
    round: Round,
    gate: OpenGate,
    plan: Planned,
    standing: Standing,
    execution: Execution,
    spend: Spend,
    publication: Publication,
    task: OperationReport,
    /// The last lines of output, from `grid-spawn peek`.
    peek: Vec<String>,
    /// The salvage that `grid-worktree restore` brought back.
    restored: String,
    /// Whether a person has said that the bead's change is in the base.
    merged_by_hand: bool,
    error: JobError,
}

/// Why the agent was sent back to its work.
#[derive(JsonSchema)]
struct Round {
    number: u32,
    causes: Vec<String>,
    evidence: String,
}

/// What waits for a person's decision.
#[derive(JsonSchema)]
struct OpenGate {
    id: BeadId,
    cause: Hold,
    reason: String,
    opened_at: String,
    /// The commands that decide it.
    choices: Vec<String>,
}

/// What all attempts of the session have used.
#[derive(JsonSchema)]
struct Spend {
    #[serde(flatten)]
    usage: Usage,
    binding: Binding,
}

/// Which caps apply.
#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Binding {
    Tokens,
    UsdAndTokens,
}
