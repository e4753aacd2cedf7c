//! What the screen knows of the station: a board, with one card for each session.

use grid_lifecycle::{Stage, Standing};
use grid_mailbox::{Approval, OperationId};
use grid_model::pr::CheckState;
use grid_model::report::{ExitOutcome, Pr, PrState, Usage, word};
use grid_model::{AttemptId, BeadId, text};
use grid_runtime::Mode;
use grid_status::{Activity, Execution};
use jiff::Timestamp;

const TITLE_BYTES: usize = 500;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Board {
    pub(crate) cards: Vec<Card>,
    pub(crate) notes: Vec<StationNote>,
    /// The most urgent beads that have not begun, each with the reason, and how many there are in all.
    pub(crate) backlog: Vec<String>,
    pub(crate) backlog_count: usize,
    pub(crate) has_dispatcher: bool,
    pub(crate) spent_today: Usage,
}

/// Something that waits for a person and concerns no one session, such as a pause.
#[derive(Clone, PartialEq)]
pub(crate) struct StationNote {
    pub(crate) text: String,
    /// The command that deals with it.
    pub(crate) command: Option<String>,
}

/// One session.
#[derive(Clone, PartialEq)]
pub(crate) struct Card {
    pub(crate) bead: String,
    pub(crate) session: BeadId,
    /// The session that started this one as a child task.
    pub(crate) parent: Option<BeadId>,
    pub(crate) title: String,
    /// `None` for a task that this console is still preparing.
    pub(crate) status: Option<SessionStatus>,
    pub(crate) attempt: Option<AttemptId>,
    pub(crate) mode: Mode,
    /// Whether it runs an agent whose protocol grid speaks, rather than a plain command.
    pub(crate) is_known_agent: bool,
    pub(crate) outcome: Option<ExitOutcome>,
    /// The turn that is under way.
    pub(crate) turn: Option<OperationId>,
    /// The beginning of each message that the agent has not taken yet.
    pub(crate) queued: Vec<String>,
    /// Whether the agent has been asked to finish.
    pub(crate) is_finishing: bool,
    /// The tool calls that wait for a person's answer.
    pub(crate) approvals: Vec<Approval>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) spend: Usage,
    pub(crate) pull_request: Option<PullRequest>,
}

/// What `grid-status` says of a session.
#[derive(Clone, PartialEq)]
pub(crate) struct SessionStatus {
    pub(crate) execution: Execution,
    pub(crate) standing: Standing,
}

#[derive(Clone, PartialEq)]
pub(crate) struct PullRequest {
    pub(crate) url: Option<String>,
    /// The number, followed by the worst state of its checks or else by its own state.
    pub(crate) summary: String,
    pub(crate) has_failed: bool,
}

impl PullRequest {
    pub(crate) fn of(pr: Pr) -> Self {
        let checks = match pr.report {
            Some(report) if pr.state == PrState::Open => report.checks,
            _ => Vec::new(),
        };
        let worst_check = [CheckState::Failed, CheckState::Pending, CheckState::Passed]
            .into_iter()
            .find(|state| checks.iter().any(|check| check.state == *state));
        let has_failed = worst_check == Some(CheckState::Failed);
        let state = match worst_check {
            Some(state) => word(state),
            None => word(pr.state),
        };
        let summary = match pr.number {
            Some(number) => format!("#{number} {state}"),
            None => state,
        };
        Self { url: pr.url, summary, has_failed }
    }
}

/// The parts of the board, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Section {
    Waiting,
    Running,
    UnderWay,
    InReview,
    Ended,
    Closed,
}

impl Card {
    /// The card of a session of which nothing more is known yet.
    pub(crate) fn blank(bead: &str, session: BeadId, title: &str) -> Self {
        Self {
            bead: bead.into(),
            session,
            parent: None,
            title: text::one_line(text::head(title, TITLE_BYTES)),
            status: None,
            attempt: None,
            mode: Mode::LongLived,
            is_known_agent: false,
            outcome: None,
            turn: None,
            queued: Vec::new(),
            is_finishing: false,
            approvals: Vec::new(),
            started_at: None,
            spend: Usage::default(),
            pull_request: None,
        }
    }

    pub(crate) fn is_being_prepared(&self) -> bool {
        self.status.is_none()
    }

    pub(crate) fn section(&self) -> Section {
        let Some(SessionStatus { execution, standing }) = &self.status else {
            return Section::Running;
        };
        if execution.activity == Activity::NeedsInput {
            return Section::Waiting;
        }
        // A hold that has a time ends by itself.
        let is_held_for_a_person = standing.stage == Stage::Held && standing.at.is_none();
        let needs_a_person = is_held_for_a_person || self.next_command().is_some();
        match standing.stage {
            Stage::Closed => Section::Closed,
            Stage::Ended => Section::Ended,
            _ if needs_a_person => Section::Waiting,
            Stage::Working => Section::Running,
            Stage::InReview => Section::InReview,
            _ => Section::UnderWay,
        }
    }

    /// The command with which a person takes the session further.
    pub(crate) fn next_command(&self) -> Option<&str> {
        self.status.as_ref()?.standing.next.as_deref()
    }

    /// What the session waits for, or else the evidence for its state.
    pub(crate) fn reason(&self) -> String {
        if let Some(Approval { call, .. }) = self.approvals.first() {
            return format!("{} wants to run: {}", call.tool, call.subject);
        }
        match &self.status {
            Some(status) => {
                status.standing.reason.as_ref().unwrap_or(&status.execution.basis).clone()
            }
            None => "its worktree is being made".into(),
        }
    }

    /// Whether the session's supervisor answers requests.
    pub(crate) fn has_control(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.execution.control)
    }

    pub(crate) fn has_turns(&self) -> bool {
        self.is_known_agent && self.mode == Mode::LongLived
    }
}
