//! What the screen holds, and which of it is confirmed enough to be shown or acted on.

use std::collections::HashMap;
use std::time::Instant;

use grid_mailbox::OperationId;
use grid_model::BeadId;
use grid_model::report::ExitOutcome;

use crate::action::{Action, Target};
use crate::card::{Board, Card};
use crate::card_state::{CardState, Unconfirmed};
use crate::control::Control;
use crate::order::{self, ListedCard};
use crate::readers::{BoardQuery, SessionQuery, Tab};
use crate::widgets::editor::Editor;
use crate::widgets::pager::Pager;

/// How many messages of a transcript are kept at first, and how many more each step back loads.
pub(super) const MESSAGES_PER_STEP: usize = 200;
pub(super) const MAX_MESSAGES: usize = 2000;

#[derive(Default)]
pub(crate) struct App {
    pub(crate) board: Board,
    pub(crate) freshness: Freshness,
    /// The tasks that this console is starting. Their cards stand in for those on the board.
    pub(super) preparing: Vec<Card>,
    /// What the board's reader is asked for, apart from the focus.
    pub(super) board_query: BoardQuery,
    /// The last generation that was given to a session's query.
    pub(super) session_generation: u64,

    pub(crate) selected: Option<BeadId>,
    pub(crate) viewport: Viewport,
    pub(crate) filter: String,
    pub(crate) open: Option<OpenSession>,
    pub(crate) modal: Option<Modal>,
    pub(crate) notice: Option<Notice>,

    pub(super) drafts: HashMap<Recipient, String>,
    /// What has been sent from this console, oldest first.
    pub(super) sent: HashMap<Recipient, Vec<String>>,
    pub(super) maybe_delivered: Vec<MaybeDelivered>,

    /// What the loop is to do. The loop empties this after each key.
    pub(crate) requests: Vec<Request>,
    pub(crate) is_leaving: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
    Perform(Action),
    StartTask { text: String },
}

/// How far the board can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Freshness {
    #[default]
    Checking,
    Fresh,
    /// The station could not be read, for this reason.
    Unverifiable(String),
}

/// The rows of the board that are in sight.
#[derive(Clone, Copy, Default)]
pub(crate) struct Viewport {
    pub(crate) first_row: usize,
    pub(crate) height: usize,
}

/// A line about the last thing that happened.
#[derive(Clone)]
pub(crate) struct Notice {
    pub(crate) text: String,
    pub(crate) is_warning: bool,
}

/// The session that the screen shows in place of the board.
pub(crate) struct OpenSession {
    pub(crate) query: SessionQuery,
    pub(super) transcript: Pager,
    diff: Pager,
    history: Pager,
    /// Whether the transcript has messages before those that are loaded.
    pub(super) has_older: bool,
    /// The session's card as it was when the transcript last caught up with it.
    pub(super) confirmed: Option<Card>,
    pub(crate) read_error: Option<String>,
}

/// What takes the keys while it is on the screen.
pub(crate) enum Modal {
    Help(Box<Pager>),
    Search(String),
    Editor { recipient: Recipient, editor: Box<Editor> },
    Confirmation(Box<Confirmation>),
}

/// Who gets the text in the editor.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Recipient {
    Session(BeadId),
    NewTask,
    /// The agent of a held session, which gets the text with a retry at this gate.
    Gate {
        session: BeadId,
        gate: BeadId,
    },
}

/// An action that waits for a yes.
pub(crate) struct Confirmation {
    pub(super) session: BeadId,
    pub(super) control: Control,
    pub(super) action: Action,
    pub(crate) title: String,
    pub(crate) details: Pager,
    /// When the question was first drawn. A key that was read before then is no answer to it.
    pub(crate) shown_at: Option<Instant>,
}

/// A message whose outcome is unknown. Sending it again reuses its operation, so that the agent
/// cannot get it twice.
pub(super) struct MaybeDelivered {
    pub(super) session: BeadId,
    pub(super) text: String,
    pub(super) operation: OperationId,
}

impl OpenSession {
    pub(super) fn new(query: SessionQuery) -> Self {
        Self {
            query,
            transcript: Pager::following_the_end(),
            diff: Pager::from_the_start(),
            history: Pager::following_the_end(),
            has_older: false,
            confirmed: None,
            read_error: None,
        }
    }

    /// The pager of the tab that is shown.
    pub(crate) fn pager(&mut self) -> &mut Pager {
        self.pager_of(self.query.tab)
    }

    pub(super) fn pager_of(&mut self, tab: Tab) -> &mut Pager {
        match tab {
            Tab::Transcript => &mut self.transcript,
            Tab::Diff => &mut self.diff,
            Tab::History => &mut self.history,
        }
    }

    /// Whether the tab that is shown lacks a beginning that could be loaded.
    pub(crate) fn shows_only_a_part(&self) -> bool {
        self.query.tab == Tab::Transcript && self.has_older
    }
}

impl App {
    pub(crate) fn board_query(&self) -> BoardQuery {
        BoardQuery { focus: self.focus().cloned(), ..self.board_query.clone() }
    }

    pub(crate) fn session_query(&self) -> Option<SessionQuery> {
        Some(self.open.as_ref()?.query.clone())
    }

    /// Keys wait while the evidence that decides what they do is still being read.
    pub(crate) fn takes_keys(&self) -> bool {
        match self.freshness {
            Freshness::Checking => false,
            Freshness::Fresh => !self.is_open_session_loading(),
            Freshness::Unverifiable(_) => true,
        }
    }

    fn is_open_session_loading(&self) -> bool {
        let Some(open) = &self.open else { return false };
        open.confirmed.is_none()
            && self.card(&open.query.session).is_some_and(|card| !card.is_being_prepared())
    }

    /// The session that is open, or else the one that is selected.
    fn focus(&self) -> Option<&BeadId> {
        match &self.open {
            Some(open) => Some(&open.query.session),
            None => self.selected.as_ref(),
        }
    }

    pub(crate) fn focused_card(&self) -> Option<&Card> {
        self.card(self.focus()?)
    }

    pub(super) fn card(&self, session: &BeadId) -> Option<&Card> {
        self.preparing.iter().chain(&self.board.cards).find(|card| card.session == *session)
    }

    pub(crate) fn is_selected(&self, card: &Card) -> bool {
        self.selected.as_ref() == Some(&card.session)
    }

    /// The cards that fit the filter, in the order of the screen.
    pub(crate) fn listed_cards(&self) -> Vec<ListedCard<'_>> {
        let has_stand_in =
            |card: &Card| self.preparing.iter().any(|task| task.session == card.session);
        let mut cards: Vec<&Card> =
            self.board.cards.iter().filter(|card| !has_stand_in(card)).collect();
        cards.extend(&self.preparing);
        if !self.filter.is_empty() {
            let filter = self.filter.to_lowercase();
            cards.retain(|card| {
                format!("{} {}", card.bead, card.title).to_lowercase().contains(&filter)
            });
        }
        order::arrange(&cards)
    }

    /// The version of a card that may be shown.
    ///
    /// The open session's card lags until its transcript has caught up, so that the screen never
    /// says "succeeded" above a conversation that lacks its end. A loss of control shows at once.
    pub(crate) fn shown_card<'a>(&'a self, latest: &'a Card) -> Result<&'a Card, Unconfirmed> {
        if latest.is_being_prepared() {
            return Ok(latest);
        }
        match self.freshness {
            Freshness::Checking => return Err(Unconfirmed::Checking),
            Freshness::Unverifiable(_) => return Err(Unconfirmed::Unverifiable),
            Freshness::Fresh => {}
        }
        let Some(open) = self.open.as_ref().filter(|open| open.query.session == latest.session)
        else {
            return Ok(latest);
        };
        if let Some(confirmed) = &open.confirmed {
            let is_still_in_control = confirmed.has_control()
                && latest.has_control()
                && confirmed.attempt == latest.attempt;
            if confirmed == latest || is_still_in_control {
                return Ok(confirmed);
            }
        }
        if latest.has_control() || latest.outcome == Some(ExitOutcome::Succeeded) {
            return Err(Unconfirmed::ReadingHistory);
        }
        Ok(latest)
    }

    pub(crate) fn shown_state(&self, card: &Card) -> CardState {
        match self.shown_card(card) {
            Ok(shown) => CardState::of(shown),
            Err(unconfirmed) => unconfirmed.state(),
        }
    }

    /// The action that a control means for a session, if the latest card and the one that is shown
    /// agree on it.
    pub(crate) fn offered_action(&self, session: &BeadId, control: Control) -> Option<Action> {
        let latest = self.card(session)?;
        let shown_action = self.shown_card(latest).ok()?.action(control)?;
        latest.action(control).filter(|action| *action == shown_action)
    }

    /// Where a message to the session would go, if one may be sent now.
    pub(crate) fn message_target(&self, session: &BeadId) -> Option<Target> {
        let card = self.card(session)?;
        if self.shown_card(card).is_ok() { card.message_target() } else { None }
    }

    pub(super) fn inform(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_warning: false });
    }

    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_warning: true });
    }

    /// Says that a key does nothing for the session in focus.
    pub(super) fn refuse_key(&mut self) {
        let state = match self.focused_card() {
            Some(card) => self.shown_state(card).label,
            None => "none is selected".into(),
        };
        self.warn(format!("That cannot be done to this session now ({state})."));
    }
}
