//! Whose failure each one is, and so what follows for its bead. This is the only such table.

use grid_model::report::{Cap, Exit, FailureClass, JobError};
use grid_model::{Cause, Code, Problem};

use crate::pause::PauseCause;
use crate::round::RoundCause;
use crate::state::HoldCause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The agent goes back to its work, with the evidence.
    Round(RoundCause),
    /// The agent is started again, and that counts as a crash.
    Restart,
    /// The same step is run again a little later.
    TryAgain,
    /// The same, and meanwhile the station pays for no work that would fail alike.
    Pause(PauseCause),
    /// The bead waits for a person.
    Gate(HoldCause),
    /// The caller asked for the wrong thing, or at the wrong moment. The bead is as it was.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Agent,
    Surroundings,
    Person,
    Nobody,
}

impl Remedy {
    pub fn owner(self) -> Owner {
        match self {
            Self::Round(_) | Self::Restart => Owner::Agent,
            Self::TryAgain | Self::Pause(_) => Owner::Surroundings,
            Self::Gate(_) => Owner::Person,
            Self::Nothing => Owner::Nobody,
        }
    }

    /// A code that this version does not know, such as a script's own, is a person's to look into.
    pub fn for_error(error: &JobError) -> Self {
        match (error.cause, Code::from_name(&error.code)) {
            (Some(cause), _) => Self::for_cause(cause),
            (None, Some(code)) => Self::for_code(code),
            (None, None) => Self::Gate(HoldCause::Failed),
        }
    }

    pub fn for_problem(problem: &Problem) -> Self {
        problem.cause.map_or(Self::for_code(problem.code), Self::for_cause)
    }

    /// For an attempt that did not succeed, and that nobody stopped.
    pub fn for_exit(exit: &Exit) -> Self {
        match (exit.cap, exit.class) {
            (Some(Cap::Bead | Cap::Agent), _) => Self::Gate(HoldCause::Budget),
            (Some(Cap::Day | Cap::Share), _) => Self::Pause(PauseCause::DayBudget),
            (Some(Cap::Unrecorded), _) => Self::Pause(PauseCause::SpendingUnknown),
            (None, Some(FailureClass::Budget)) => Self::Pause(PauseCause::NoCredit),
            (None, Some(FailureClass::RateLimited)) => Self::Pause(PauseCause::RateLimited),
            (None, Some(FailureClass::Auth)) => Self::Pause(PauseCause::Auth),
            (None, Some(FailureClass::Outage)) => Self::Pause(PauseCause::Outage),
            (None, Some(FailureClass::Blocked)) => Self::Gate(HoldCause::Blocked),
            (None, Some(FailureClass::Denied)) => Self::Gate(HoldCause::Failed),
            (None, Some(FailureClass::Crash | FailureClass::Timeout) | None) => Self::Restart,
        }
    }

    fn for_cause(cause: Cause) -> Self {
        match cause {
            Cause::HookRefused | Cause::ContentDeclined => Self::Round(RoundCause::Refused),
            Cause::BranchDeclined => Self::Pause(PauseCause::BranchDeclined),
            Cause::CommandNotFound => Self::Pause(PauseCause::CommandNotFound),
            Cause::RedBase => Self::Pause(PauseCause::RedBase),
        }
    }

    pub fn for_code(code: Code) -> Self {
        use Code::*;
        match code {
            AgentFailed | AgentCancelled | AgentLost => Self::Restart,
            VerifyFailed => Self::Round(RoundCause::Verify),
            ChangesRequested => Self::Round(RoundCause::Critic),
            Withheld => Self::Round(RoundCause::Withheld),
            RemoteDiverged => Self::Round(RoundCause::Diverged),
            OffBranch | OperationUnfinished | NestedRepository => Self::Round(RoundCause::Worktree),

            Io | TimedOut | Killed | TrajectoryFailed | StepFailed | LedgerFailed | GitFailed
            | RemoteFailed | SupervisorFailed | SlurmUnavailable | StackConflict | BaseFails
            | MergeUnproven | PushFailed | ForgeAuth | ForgeFailed | ForgeRateLimited | Paused
            | NoSlot | ProbeFailed => Self::TryAgain,

            BudgetReached => Self::Gate(HoldCause::Budget),
            BadUsage | BadInput | BadSettings | NotARepository | ProgramMissing | StoreDamaged
            | StoreTooNew | TemplateFailed | NoRemote | NoBase | NoIdentity | RepositoryBare
            | CheckoutFailed | SetupFailed | TeardownFailed | NoWorktree | AgentMissing
            | SandboxUnavailable | SlurmFailed | CommitFailed | Unsupported | OtherHost
            | OutOfScope | StaleAncestor | PathOccupied | BranchInUse | NotProvisioned
            | WorktreeLocked | CopyCommitted | ProtectedPath | ForeignWork | VerifyMissing
            | HistoryRewritten | BranchRewritten | PullRequestEnded | BeadWithdrawn
            | GateBlocked | TooLargeToSave => Self::Gate(HoldCause::Failed),

            BeadNotFound | NoSalvage | NoSession | NoPullRequest | NotDelivered | BadRequest
            | NoOperation | OutcomeUnknown | RehearsalFailed | InvalidId | NotOwned | NotReady
            | AlreadyClaimed | NotOurClaim | GuardMismatch | BeadExists | InvalidTransition
            | NothingStarted | Busy | NotHeld | AgentRunning | SessionOneTurn | SessionEnded
            | StaleRequest | OperationConflict | TooManyRequests | NotPending | TooDeep
            | DispatcherRunning | AgentNotTold => Self::Nothing,
        }
    }
}
