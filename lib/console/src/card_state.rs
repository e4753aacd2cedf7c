//! A session's state in a few words, as the board's STATE column shows it.

use grid_lifecycle::Stage;
use grid_model::report::{ExitOutcome, word};
use grid_status::{Activity, Evidence, Execution};

use crate::card::{Card, SessionStatus};

pub(crate) struct CardState {
    pub(crate) label: String,
    pub(crate) tone: Tone,
}

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Neutral,
    Good,
    NeedsAttention,
    Bad,
}

/// Why a card's own state may not be shown.
#[derive(Clone, Copy)]
pub(crate) enum Unconfirmed {
    Checking,
    Unverifiable,
    ReadingHistory,
}

impl Unconfirmed {
    pub(crate) fn state(self) -> CardState {
        match self {
            Self::Checking => CardState::new("checking", Tone::Neutral),
            Self::Unverifiable => CardState::new("cannot verify", Tone::Bad),
            Self::ReadingHistory => CardState::new("reading its history", Tone::Neutral),
        }
    }
}

impl CardState {
    fn new(label: impl Into<String>, tone: Tone) -> Self {
        Self { label: label.into(), tone }
    }

    /// The evidence that the agent runs or has exited, followed by what it does or what came of it.
    pub(crate) fn of(card: &Card) -> Self {
        let Some(SessionStatus { execution, standing }) = &card.status else {
            return Self::new("preparing", Tone::Neutral);
        };
        let detail = match execution.evidence {
            Evidence::Unverifiable => return Unconfirmed::Unverifiable.state(),
            Evidence::Queued => return Self::new("queued", Tone::Neutral),
            Evidence::None => return Self::of_stage(standing.stage),
            Evidence::Live => Self::of_live_agent(card, execution),
            Evidence::Exited => match standing.stage {
                Stage::Ended | Stage::Closed => Self::of_outcome(card.outcome.unwrap_or_default()),
                stage => Self::of_stage(stage),
            },
        };
        let label = format!("{}, {}", word(execution.evidence), detail.label.replace('_', " "));
        Self::new(label, detail.tone)
    }

    fn of_live_agent(card: &Card, execution: &Execution) -> Self {
        if execution.stalled {
            return Self::new("stalled", Tone::NeedsAttention);
        }
        if !execution.control {
            return Self::new("no control", Tone::Bad);
        }
        if card.is_finishing && card.approvals.is_empty() {
            return Self::new("finishing", Tone::Neutral);
        }
        let tone = match execution.activity {
            Activity::Working => Tone::Good,
            Activity::NeedsInput => Tone::NeedsAttention,
            Activity::Idle | Activity::Unverifiable => Tone::Neutral,
        };
        Self::new(word(execution.activity), tone)
    }

    fn of_stage(stage: Stage) -> Self {
        let tone = match stage {
            Stage::Working => Tone::Good,
            Stage::Held => Tone::NeedsAttention,
            _ => Tone::Neutral,
        };
        Self::new(word(stage), tone)
    }

    fn of_outcome(outcome: ExitOutcome) -> Self {
        let tone = match outcome {
            ExitOutcome::Succeeded => Tone::Good,
            ExitOutcome::Cancelled => Tone::Neutral,
            ExitOutcome::Failed | ExitOutcome::Lost | ExitOutcome::Unknown => Tone::Bad,
        };
        Self::new(word(outcome), tone)
    }
}

impl Card {
    pub(crate) fn is_unverifiable(&self) -> bool {
        let evidence = self.status.as_ref().map(|status| status.execution.evidence);
        evidence == Some(Evidence::Unverifiable)
    }
}
