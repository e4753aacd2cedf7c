//! The stable error codes, and the one error type that carries them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an error counts towards a tool's exit status. The worst one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A safety rule said no.
    Refusal,
    /// A step was tried and did not work.
    Failure,
    /// The command line, the settings or the input is wrong.
    Usage,
}

impl Severity {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Failure => 1,
            Self::Usage => 2,
            Self::Refusal => 3,
        }
    }
}

/// The job's `error.cause`: what lies behind a code that can have several causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// One of the repository's hooks refused the work.
    HookRefused,
    /// The remote declined the commits, though it takes others on such a branch.
    ContentDeclined,
    /// The remote declines a branch of that name, whatever it holds.
    BranchDeclined,
    /// `land.verify` or a hook needs a program that is not there.
    CommandNotFound,
    /// `land.verify` fails on the base too.
    RedBase,
}

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident,)*) => {
        /// Every value of `error.code`. `docs/reference/errors.md` says what each one means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name),* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Code::$variant => Severity::$severity),* }
            }
        }
    };
}

codes! {
    BadUsage "bad_usage" Usage,
    BadInput "bad_input" Usage,
    BadSettings "bad_settings" Usage,
    NotARepository "not_a_repository" Usage,

    Io "io" Failure,
    ProgramMissing "program_missing" Failure,
    TimedOut "timed_out" Failure,
    Killed "killed" Failure,
    TrajectoryFailed "trajectory_failed" Failure,
    StoreDamaged "store_damaged" Failure,
    StoreTooNew "store_too_new" Failure,
    TemplateFailed "template_failed" Failure,
    StepFailed "step_failed" Failure,
    LedgerFailed "ledger_failed" Failure,
    BeadNotFound "bead_not_found" Failure,
    GitFailed "git_failed" Failure,
    NoRemote "no_remote" Failure,
    NoBase "no_base" Failure,
    NoIdentity "no_identity" Failure,
    RemoteFailed "remote_failed" Failure,
    RepositoryBare "repository_bare" Failure,
    CheckoutFailed "checkout_failed" Failure,
    SetupFailed "setup_failed" Failure,
    TeardownFailed "teardown_failed" Failure,
    NoWorktree "no_worktree" Failure,
    NoSalvage "no_salvage" Failure,
    AgentMissing "agent_missing" Failure,
    AgentFailed "agent_failed" Failure,
    AgentCancelled "agent_cancelled" Failure,
    AgentLost "agent_lost" Failure,
    SupervisorFailed "supervisor_failed" Failure,
    SandboxUnavailable "sandbox_unavailable" Failure,
    SlurmFailed "slurm_failed" Failure,
    SlurmUnavailable "slurm_unavailable" Failure,
    NoSession "no_session" Failure,
    NoPullRequest "no_pull_request" Failure,
    NotDelivered "not_delivered" Failure,
    BadRequest "bad_request" Failure,
    NoOperation "no_operation" Failure,
    OutcomeUnknown "outcome_unknown" Failure,
    CommitFailed "commit_failed" Failure,
    VerifyFailed "verify_failed" Failure,
    ChangesRequested "changes_requested" Failure,
    StackConflict "stack_conflict" Failure,
    BaseFails "base_fails" Failure,
    MergeUnproven "merge_unproven" Failure,
    RehearsalFailed "rehearsal_failed" Failure,
    PushFailed "push_failed" Failure,
    ForgeAuth "forge_auth" Failure,
    ForgeFailed "forge_failed" Failure,
    ForgeRateLimited "forge_rate_limited" Failure,

    InvalidId "invalid_id" Refusal,
    AgentNotTold "agent_not_told" Refusal,
    NotOwned "not_owned" Refusal,
    NotReady "not_ready" Refusal,
    AlreadyClaimed "already_claimed" Refusal,
    NotOurClaim "not_our_claim" Refusal,
    GuardMismatch "guard_mismatch" Refusal,
    BeadExists "bead_exists" Refusal,
    InvalidTransition "invalid_transition" Refusal,
    NothingStarted "nothing_started" Refusal,
    Busy "busy" Refusal,
    Paused "paused" Refusal,
    BudgetReached "budget_reached" Refusal,
    NotHeld "not_held" Refusal,
    NoSlot "no_slot" Refusal,
    AgentRunning "agent_running" Refusal,
    SessionOneTurn "session_one_turn" Refusal,
    SessionEnded "session_ended" Refusal,
    Unsupported "unsupported" Refusal,
    OtherHost "other_host" Refusal,
    StaleRequest "stale_request" Refusal,
    OperationConflict "operation_conflict" Refusal,
    TooManyRequests "too_many_requests" Refusal,
    NotPending "not_pending" Refusal,
    TooDeep "too_deep" Refusal,
    DispatcherRunning "dispatcher_running" Refusal,
    OutOfScope "out_of_scope" Refusal,
    StaleAncestor "stale_ancestor" Refusal,
    PathOccupied "path_occupied" Refusal,
    BranchInUse "branch_in_use" Refusal,
    NotProvisioned "not_provisioned" Refusal,
    WorktreeLocked "worktree_locked" Refusal,
    OperationUnfinished "operation_unfinished" Refusal,
    OffBranch "off_branch" Refusal,
    NestedRepository "nested_repository" Refusal,
    CopyCommitted "copy_committed" Refusal,
    Withheld "withheld" Refusal,
    ProtectedPath "protected_path" Refusal,
    ForeignWork "foreign_work" Refusal,
    VerifyMissing "verify_missing" Refusal,
    RemoteDiverged "remote_diverged" Refusal,
    HistoryRewritten "history_rewritten" Refusal,
    BranchRewritten "branch_rewritten" Refusal,
    PullRequestEnded "pull_request_ended" Refusal,
    BeadWithdrawn "bead_withdrawn" Refusal,
    GateBlocked "gate_blocked" Refusal,
    TooLargeToSave "too_large_to_save" Refusal,
    ProbeFailed "probe_failed" Refusal,
}

impl Code {
    pub fn from_name(name: &str) -> Option<Code> {
        Code::ALL.iter().copied().find(|code| code.name() == name)
    }

    /// Makes an error with this code.
    pub fn error(self, message: impl Into<String>) -> Problem {
        Problem { code: self, message: message.into(), hint: None, cause: None }
    }
}

/// An error as a user meets it: a code, one sentence, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    pub cause: Option<Cause>,
}

impl Problem {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Flattens an error and its context. Whatever has no code of its own came from the system.
    pub fn of(error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast_ref::<Problem>() {
            Some(problem) => Self { message, ..problem.clone() },
            None => Code::Io.error(message),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}
