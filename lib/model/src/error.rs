//! The stable error codes, and the one error type that carries them.

use std::fmt;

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

/// Whose failure an error is, which decides what follows for its bead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The agent can mend it, in a round or a restart.
    Agent,
    /// It may pass by itself, so the step is tried again.
    Surroundings,
    /// It lasts until a person acts, so the bead waits at a gate.
    Person,
    /// The caller asked for the wrong thing, or at the wrong moment. The bead is as it was.
    Nobody,
}

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $owner:ident,)*) => {
        /// Every value of `error.code`. `docs/errors.md` says what each one means.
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

            pub fn owner(self) -> Owner {
                match self { $(Code::$variant => Owner::$owner),* }
            }
        }
    };
}

codes! {
    BadUsage "bad_usage" Usage Person,
    BadInput "bad_input" Usage Person,
    BadSettings "bad_settings" Usage Person,
    NotARepository "not_a_repository" Usage Person,

    Io "io" Failure Surroundings,
    ProgramMissing "program_missing" Failure Person,
    TimedOut "timed_out" Failure Surroundings,
    Killed "killed" Failure Surroundings,
    TrajectoryFailed "trajectory_failed" Failure Surroundings,
    StoreDamaged "store_damaged" Failure Person,
    StoreTooNew "store_too_new" Failure Person,
    TemplateFailed "template_failed" Failure Person,
    StepFailed "step_failed" Failure Surroundings,
    LedgerFailed "ledger_failed" Failure Surroundings,
    BeadNotFound "bead_not_found" Failure Nobody,
    GitFailed "git_failed" Failure Surroundings,
    NoRemote "no_remote" Failure Person,
    NoBase "no_base" Failure Person,
    NoIdentity "no_identity" Failure Person,
    RemoteFailed "remote_failed" Failure Surroundings,
    RepositoryBare "repository_bare" Failure Person,
    CheckoutFailed "checkout_failed" Failure Person,
    SetupFailed "setup_failed" Failure Person,
    TeardownFailed "teardown_failed" Failure Person,
    NoWorktree "no_worktree" Failure Person,
    NoSalvage "no_salvage" Failure Nobody,
    AgentMissing "agent_missing" Failure Person,
    AgentFailed "agent_failed" Failure Agent,
    AgentCancelled "agent_cancelled" Failure Agent,
    AgentLost "agent_lost" Failure Agent,
    SupervisorFailed "supervisor_failed" Failure Surroundings,
    SandboxUnavailable "sandbox_unavailable" Failure Person,
    SlurmFailed "slurm_failed" Failure Person,
    SlurmUnavailable "slurm_unavailable" Failure Surroundings,
    NoSession "no_session" Failure Nobody,
    NoPullRequest "no_pull_request" Failure Nobody,
    NotDelivered "not_delivered" Failure Nobody,
    BadRequest "bad_request" Failure Nobody,
    NoOperation "no_operation" Failure Nobody,
    OutcomeUnknown "outcome_unknown" Failure Nobody,
    CommitFailed "commit_failed" Failure Person,
    VerifyFailed "verify_failed" Failure Agent,
    StackConflict "stack_conflict" Failure Surroundings,
    BaseFails "base_fails" Failure Surroundings,
    MergeUnproven "merge_unproven" Failure Surroundings,
    RehearsalFailed "rehearsal_failed" Failure Nobody,
    PushFailed "push_failed" Failure Surroundings,
    ForgeAuth "forge_auth" Failure Surroundings,
    ForgeFailed "forge_failed" Failure Surroundings,
    ForgeRateLimited "forge_rate_limited" Failure Surroundings,

    InvalidId "invalid_id" Refusal Nobody,
    NotOwned "not_owned" Refusal Nobody,
    NotReady "not_ready" Refusal Nobody,
    AlreadyClaimed "already_claimed" Refusal Nobody,
    NotOurClaim "not_our_claim" Refusal Nobody,
    GuardMismatch "guard_mismatch" Refusal Nobody,
    BeadExists "bead_exists" Refusal Nobody,
    InvalidTransition "invalid_transition" Refusal Nobody,
    NothingStarted "nothing_started" Refusal Nobody,
    Busy "busy" Refusal Nobody,
    Paused "paused" Refusal Surroundings,
    BudgetReached "budget_reached" Refusal Person,
    NotHeld "not_held" Refusal Nobody,
    NoSlot "no_slot" Refusal Surroundings,
    AgentRunning "agent_running" Refusal Nobody,
    SessionOneTurn "session_one_turn" Refusal Nobody,
    SessionEnded "session_ended" Refusal Nobody,
    Unsupported "unsupported" Refusal Person,
    OtherHost "other_host" Refusal Person,
    StaleRequest "stale_request" Refusal Nobody,
    OperationConflict "operation_conflict" Refusal Nobody,
    TooManyRequests "too_many_requests" Refusal Nobody,
    NotPending "not_pending" Refusal Nobody,
    TooDeep "too_deep" Refusal Nobody,
    DispatcherRunning "dispatcher_running" Refusal Nobody,
    OutOfScope "out_of_scope" Refusal Person,
    StaleAncestor "stale_ancestor" Refusal Person,
    PathOccupied "path_occupied" Refusal Person,
    BranchInUse "branch_in_use" Refusal Person,
    NotProvisioned "not_provisioned" Refusal Person,
    WorktreeLocked "worktree_locked" Refusal Person,
    OperationUnfinished "operation_unfinished" Refusal Person,
    OffBranch "off_branch" Refusal Person,
    NestedRepository "nested_repository" Refusal Person,
    CopyCommitted "copy_committed" Refusal Person,
    Withheld "withheld" Refusal Agent,
    ProtectedPath "protected_path" Refusal Person,
    ForeignWork "foreign_work" Refusal Person,
    VerifyMissing "verify_missing" Refusal Person,
    RemoteDiverged "remote_diverged" Refusal Agent,
    BranchRewritten "branch_rewritten" Refusal Person,
    PullRequestEnded "pull_request_ended" Refusal Person,
    BeadWithdrawn "bead_withdrawn" Refusal Person,
    GateBlocked "gate_blocked" Refusal Person,
    TooLargeToSave "too_large_to_save" Refusal Person,
    ProbeFailed "probe_failed" Refusal Surroundings,
}

impl Code {
    pub fn from_name(name: &str) -> Option<Code> {
        Code::ALL.iter().copied().find(|code| code.name() == name)
    }

    /// Makes an error with this code.
    pub fn error(self, message: impl Into<String>) -> Problem {
        Problem { code: self, message: message.into(), hint: None }
    }
}

/// An error as a user meets it: a code, one sentence, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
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
