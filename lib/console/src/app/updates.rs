//! Taking in what the readers report, and the outcomes of actions.

use grid_model::{BeadId, Code, Problem};

use super::state::{App, Freshness, MAX_MESSAGES, OpenSession};
use crate::action::Action;
use crate::card::{Board, Card};
use crate::readers::{SessionUpdate, Tab, TabBlocks, Update};
use crate::widgets::pager::Motion;

impl App {
    /// An update that answers an earlier generation of its query is dropped.
    pub(crate) fn on_update(&mut self, update: Update) {
        let focused = self.focused_card().cloned();
        match update {
            Update::Board { generation, board } => {
                if generation == self.board_query.generation {
                    self.on_board(board);
                }
            }
            Update::Session { generation, update } => {
                if let Some(open) = &mut self.open
                    && generation == open.query.generation
                {
                    open.on_update(update, focused.as_ref());
                }
            }
        }
        self.after_cards_changed(focused.as_ref());
    }

    fn on_board(&mut self, board: Result<Board, String>) {
        match board {
            Ok(board) => {
                let has_started = |task: &Card| {
                    board
                        .cards
                        .iter()
                        .any(|card| card.session == task.session && card.has_control())
                };
                self.preparing.retain(|task| !has_started(task));
                self.board = board;
                self.freshness = Freshness::Fresh;
            }
            Err(why) => {
                if let Some(open) = &mut self.open {
                    open.confirmed = None;
                    open.query.revision += 1;
                }
                self.freshness = Freshness::Unverifiable(why);
            }
        }
    }

    /// Keeps the open session, the selection and any question in step with the cards.
    fn after_cards_changed(&mut self, focused_before: Option<&Card>) {
        let focused = self.focused_card();
        let has_changed = focused != focused_before;
        let attempt = focused.and_then(|card| card.attempt);
        if focused.is_none() && self.open.is_none() {
            self.move_selection(Motion::Start);
        }
        if let Some(open) = &mut self.open
            && has_changed
        {
            open.query.revision += 1;
            open.query.attempt = attempt;
        }
        self.withdraw_stale_confirmation();
    }

    /// Reads everything anew. The transcript stays on the screen, and the controls wait.
    pub(crate) fn check_again(&mut self) {
        self.freshness = Freshness::Checking;
        self.board_query.generation += 1;
        self.session_generation += 1;
        if let Some(open) = &mut self.open {
            open.query.generation = self.session_generation;
            open.confirmed = None;
        }
    }

    pub(crate) fn on_task_started(
        &mut self,
        session: &BeadId,
        text: &str,
        outcome: &Result<(), Problem>,
    ) {
        let focused = self.focused_card().cloned();
        let was_preparing = self.preparing.iter().any(|task| task.session == *session);
        self.preparing.retain(|task| task.session != *session);
        if let Err(problem) = outcome {
            if self.open.as_ref().is_some_and(|open| open.query.session == *session) {
                self.open = None;
            }
            self.restore_task_text(session, text);
            self.warn(format!("The task was not begun: {}", problem.message));
        }
        self.after_cards_changed(focused.as_ref());
        // The board has not shown the task running yet, so it is out of date.
        if was_preparing {
            self.check_again();
        }
    }

    pub(crate) fn on_action_ended(&mut self, action: Action, outcome: Result<String, Problem>) {
        self.board_query.ended_actions += 1;
        match outcome {
            Ok(done) => {
                // A warning stays until a key shows that it has been seen.
                let shows_warning = self.notice.as_ref().is_some_and(|notice| notice.is_warning);
                if !shows_warning {
                    self.inform(done);
                }
            }
            Err(problem) => self.on_action_failed(action, &problem),
        }
    }

    fn on_action_failed(&mut self, action: Action, problem: &Problem) {
        let why = &problem.message;
        if problem.code == Code::OutcomeUnknown {
            self.warn(format!("It is not known whether that took effect: {why}"));
        } else if matches!(action, Action::Send(_)) {
            self.warn(format!("The message was not taken: {why}"));
        } else {
            self.warn(why);
        }
        if let Action::Send(message) = action {
            self.restore_message(message, problem);
        }
    }
}

impl OpenSession {
    fn on_update(&mut self, update: SessionUpdate, card: Option<&Card>) {
        match update {
            SessionUpdate::Blocks(blocks) => self.on_blocks(blocks),
            SessionUpdate::TranscriptRestarted => {
                self.transcript.clear();
                self.has_older = false;
            }
            SessionUpdate::CaughtUp { revision, error } => {
                if revision == self.query.revision {
                    self.confirmed = card.cloned();
                    self.read_error = error;
                }
            }
        }
    }

    fn on_blocks(&mut self, TabBlocks { tab, from, blocks, has_older }: TabBlocks) {
        self.pager_of(tab).replace_from(from, blocks);
        if tab == Tab::Transcript {
            // What a person has scrolled up to read is not taken away until there is much more.
            let limit = if self.transcript.is_following() {
                self.query.message_limit
            } else {
                MAX_MESSAGES
            };
            self.transcript.keep_last(limit);
            self.has_older = has_older || self.transcript.lacks_beginning();
        }
    }
}
