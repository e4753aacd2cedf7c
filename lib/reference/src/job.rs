//! The job record with all of its keys.
//!
//! A job is a map in which each tool sets its own key, so no tool has one type for all of it. This
//! lists the keys, each with the type that is printed there. `tests/schemas` fails when a tool prints
//! a key that is missing here.

#![expect(dead_code, reason = "only the schema of this type is used")]

use grid_git::Overview;
use grid_lifecycle::Unheeded;
use grid_lifecycle::{NextCommand, Planned, RoundReport, StackReport, Standing};
use grid_mailbox::OperationReport;
use grid_model::Bead;
use grid_model::critique::Critique;
use grid_model::report::{Exit, JobError, Land, Pr, Preview, Reap, Session};
use grid_status::{Execution, Publication, Spend};
use grid_steps::OpenGate;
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
    preview: Preview,
    changed_outside: Vec<String>,
    critique: Critique,
    pr: Pr,
    unheeded: Vec<Unheeded>,
    reap: Reap,
    round: RoundReport,
    stack: StackReport,
    gate: OpenGate,
    plan: Planned,
    standing: Standing,
    next: NextCommand,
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
