//! What the screen knows of the station, and which acts that allows. Values in, values out.

use grid_control::status::{Activity, Evidence, Execution};
use grid_control::{Stage, Standing};
use grid_mailbox::{Approval, Decision, OperationId};
use grid_model::pr::CheckState;
use grid_model::report::{ExitOutcome, Pr, PrState, Usage, word};
use grid_model::{AttemptId, BeadId};
use grid_runtime::Mode;
use jiff::Timestamp;

use crate::act::{Act, Fence};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Board {
    pub(crate) cards: Vec<Card>,
    /// What concerns no one session, each with the command for it.
    pub(crate) notes: Vec<(String, Option<String>)>,
    pub(crate) has_dispatcher: bool,
    pub(crate) spent_today: Usage,
}

/// One session.
#[derive(Clone, PartialEq)]
pub(crate) struct Card {
    pub(crate) bead: String,
    pub(crate) session: BeadId,
    pub(crate) parent: Option<BeadId>,
    pub(crate) title: String,
    /// Absent for a task that is still being prepared.
    pub(crate) seen: Option<(Execution, Standing)>,
    pub(crate) attempt: Option<AttemptId>,
    pub(crate) mode: Mode,
    /// Whether it is an agent that grid can speak with, rather than a command.
    pub(crate) is_named: bool,
    pub(crate) outcome: Option<ExitOutcome>,
    pub(crate) turn: Option<OperationId>,
    /// The starts of the messages that its agent has not taken yet.
    pub(crate) queued: Vec<String>,
    pub(crate) is_closing: bool,
    pub(crate) questions: Vec<Approval>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) spend: Usage,
    pub(crate) pull: Option<Pull>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Pull {
    pub(crate) url: Option<String>,
    /// Its number, and its end or its checks.
    pub(crate) brief: String,
    pub(crate) has_failed: bool,
}

impl Pull {
    pub(crate) fn of(pr: Pr) -> Self {
        let checks = pr.report.map(|report| report.checks).unwrap_or_default();
        let any = |state| checks.iter().any(|check| check.state == state);
        let state = match pr.state {
            PrState::Open if any(CheckState::Failed) => "failed".into(),
            PrState::Open if any(CheckState::Pending) => "pending".into(),
            PrState::Open if any(CheckState::Passed) => "passed".into(),
            state => word(state),
        };
        let number = pr.number.map(|number| format!("#{number} ")).unwrap_or_default();
        Self { url: pr.url, has_failed: state == "failed", brief: number + &state }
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

/// The keys that act, with their words in the footer.
pub(crate) const CONTROLS: [(char, &str); 9] = [
    ('A', "approve"),
    ('D', "deny"),
    ('R', "retry"),
    ('G', "give up"),
    ('m', "message"),
    ('I', "interrupt"),
    ('F', "finish"),
    ('S', "stop"),
    ('o', "open PR"),
];

impl Card {
    pub(crate) fn blank(bead: &str, session: BeadId, title: &str) -> Self {
        Self {
            bead: bead.into(),
            session,
            parent: None,
            title: grid_model::text::one_line(grid_model::text::head(title, 500)),
            seen: None,
            attempt: None,
            mode: Mode::LongLived,
            is_named: false,
            outcome: None,
            turn: None,
            queued: Vec::new(),
            is_closing: false,
            questions: Vec::new(),
            started_at: None,
            spend: Usage::default(),
            pull: None,
        }
    }

    pub(crate) fn section(&self) -> Section {
        let Some((execution, standing)) = &self.seen else { return Section::Running };
        match standing.stage {
            _ if execution.activity == Activity::NeedsInput => Section::Waiting,
            Stage::Closed => Section::Closed,
            Stage::Ended => Section::Ended,
            Stage::Held if standing.at.is_none() => Section::Waiting,
            _ if standing.next.is_some() => Section::Waiting,
            Stage::Working => Section::Running,
            Stage::InReview => Section::InReview,
            _ => Section::UnderWay,
        }
    }

    /// The evidence, and then the activity or whatever has followed it.
    pub(crate) fn state(&self) -> String {
        let Some((execution, standing)) = &self.seen else { return "preparing".into() };
        let then = match (execution.evidence, standing.stage) {
            (Evidence::Unverifiable, _) => return "cannot verify".into(),
            (Evidence::Queued, _) => return "queued".into(),
            (Evidence::None, stage) => return word(stage),
            (Evidence::Live, _) if execution.stalled => "stalled".into(),
            (Evidence::Live, _) if !execution.control => "no control".into(),
            (Evidence::Live, _) if self.is_closing && self.questions.is_empty() => {
                "finishing".into()
            }
            (Evidence::Live, _) => word(execution.activity),
            (_, Stage::Ended | Stage::Closed) => self.outcome.map_or("unknown".into(), word),
            (_, stage) => word(stage),
        };
        format!("{}, {}", word(execution.evidence), then.replace('_', " "))
    }

    /// What it waits for, or what the state rests on.
    pub(crate) fn reason(&self) -> String {
        match (self.questions.first(), &self.seen) {
            (Some(Approval { call, .. }), _) => {
                format!("{} wants to run: {}", call.tool, call.subject)
            }
            (_, Some((execution, standing))) => {
                standing.reason.clone().unwrap_or(execution.basis.clone())
            }
            _ => "its worktree is being made".into(),
        }
    }

    pub(crate) fn has_control(&self) -> bool {
        self.seen.as_ref().is_some_and(|(execution, _)| execution.control)
    }

    pub(crate) fn has_turns(&self) -> bool {
        self.is_named && self.mode == Mode::LongLived
    }

    /// Where a request would reach its agent now.
    fn fence(&self) -> Option<Fence> {
        self.attempt
            .filter(|_| self.has_control())
            .map(|attempt| Fence { session: self.session.clone(), attempt })
    }

    /// The same, if that agent takes text.
    pub(crate) fn inbox(&self) -> Option<Fence> {
        self.fence().filter(|_| {
            !self.is_closing && matches!(self.mode, Mode::LongLived | Mode::Interactive)
        })
    }

    /// The act of a key, bound to all that it rests on, if it would work.
    pub(crate) fn act(&self, key: char) -> Option<Act> {
        let Some((execution, standing)) = &self.seen else {
            return (key == 'S').then(|| Act::CallOff(self.session.clone()));
        };
        match key {
            'A' | 'D' => Some(Act::Answer(
                self.fence()?,
                self.questions.first()?.clone().into(),
                if key == 'A' { Decision::Allow } else { Decision::Deny },
            )),
            'R' | 'G' => Some(Act::Decide {
                gate: standing.gate.clone()?,
                reason: self.reason(),
                retries: key == 'R',
            }),
            'I' if self.has_turns() => {
                Some(Act::Interrupt(self.fence()?, Some(self.turn.clone()?)))
            }
            'I' if !self.is_named || self.mode == Mode::Interactive => {
                Some(Act::Interrupt(self.fence()?, None))
            }
            'F' if self.mode == Mode::LongLived => Some(Act::Close(self.inbox()?)),
            // A stop needs no owner. A guest's agent cannot be stopped.
            'S' if matches!(execution.evidence, Evidence::Live | Evidence::Queued)
                && self.mode != Mode::Guest =>
            {
                Some(Act::Stop(Fence { session: self.session.clone(), attempt: self.attempt? }))
            }
            'o' => self
                .pull
                .as_ref()?
                .url
                .clone()
                .filter(|url| url.starts_with("https://") || url.starts_with("http://"))
                .map(Act::Open),
            _ => None,
        }
    }
}

/// The cards in the order of the screen, each with its section and its depth. A child stands under
/// its parent, unless it waits for a person by itself.
pub(crate) fn arrange<'a>(cards: &[&'a Card]) -> Vec<(Section, usize, &'a Card)> {
    let known: std::collections::HashSet<_> = cards.iter().map(|card| &card.session).collect();
    let is_under = |card: &&Card| {
        card.section() != Section::Waiting
            && card.parent.as_ref().is_some_and(|parent| known.contains(parent))
    };
    let (mut children, roots): (Vec<&Card>, Vec<_>) = cards.iter().copied().partition(is_under);
    let mut stack: Vec<_> = roots.into_iter().map(|card| (card.section(), 0, card)).collect();
    // Questions have a deadline. Of what is over, the latest is of most interest.
    stack.sort_by_key(|(section, _, card)| {
        let age = card.started_at.map_or(i64::MAX, Timestamp::as_millisecond);
        std::cmp::Reverse((
            *section,
            card.questions.is_empty(),
            if *section >= Section::Ended { -age } else { age },
        ))
    });
    let mut arranged = Vec::new();
    while let Some((section, depth, card)) = stack.pop() {
        arranged.push((section, depth, card));
        let own: Vec<_> =
            children.extract_if(.., |child| child.parent.as_ref() == Some(&card.session)).collect();
        stack.extend(own.into_iter().rev().map(|child| (section, depth + 1, child)));
    }
    arranged
}
