//! Asking before an action, and making sure that a yes is about what the person saw.

use std::time::Instant;

use super::state::{App, Confirmation, Freshness, Modal, Request};
use crate::control::Control;
use crate::widgets::pager::Pager;

impl App {
    /// Requests the control's action for the session in focus, or asks its question first.
    pub(super) fn use_control(&mut self, control: Control) {
        let Some(card) = self.focused_card() else { return };
        let Some(action) = self.offered_action(&card.session, control) else {
            self.refuse_key();
            return;
        };
        let Some(question) = action.question(&card.bead) else {
            self.requests.push(Request::Perform(action));
            return;
        };
        self.modal = Some(Modal::Confirmation(Box::new(Confirmation {
            session: card.session.clone(),
            control,
            action,
            title: question.title,
            details: Pager::of_text(&question.details),
            shown_at: None,
        })));
    }

    /// Takes a yes that was read at `read_at`. It counts only if the question was on the screen by
    /// then, and the same action is still offered.
    pub(super) fn confirm(&mut self, read_at: Instant) {
        let Some(Modal::Confirmation(asked)) = self.modal.take() else { return };
        let was_shown = asked.shown_at.is_some_and(|shown_at| shown_at <= read_at);
        let offered = self.offered_action(&asked.session, asked.control);
        if was_shown && offered.as_ref() == Some(&asked.action) {
            self.inform("Waiting for the outcome…");
            self.requests.push(Request::Perform(asked.action));
        } else {
            self.decline();
        }
    }

    pub(super) fn decline(&mut self) {
        self.modal = None;
        self.inform("Nothing was done.");
    }

    /// Closes a question whose action is no longer the one that its key would mean.
    pub(super) fn withdraw_stale_confirmation(&mut self) {
        let Some(Modal::Confirmation(asked)) = &self.modal else { return };
        let current = self.card(&asked.session).and_then(|card| card.action(asked.control));
        if current.as_ref() != Some(&asked.action) || self.freshness != Freshness::Fresh {
            self.modal = None;
            self.warn("That has changed since it was shown, so nothing was done.");
        }
    }
}
