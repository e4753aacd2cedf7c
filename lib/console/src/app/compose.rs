//! Writing and sending messages and new tasks. Text that was not sent is kept as a draft.

use std::mem;

use grid_mailbox::OperationId;
use grid_model::{BeadId, Code, Problem};

use super::state::{App, MaybeDelivered, Modal, Recipient, Request};
use crate::action::{Action, Delivery, Message};
use crate::card::Card;
use crate::control::Control;
use crate::widgets::editor::Editor;
use crate::widgets::pager::Motion;
use crate::widgets::piece::Piece;

impl App {
    /// Opens the session in focus, and the editor for a message to it.
    pub(super) fn write_message(&mut self) {
        if let Some(session) = self.focused_card().map(|card| card.session.clone())
            && let Some(Action::Retry { gate, .. }) = self.offered_action(&session, Control::Retry)
        {
            return self.open_editor(Recipient::Gate { session, gate: gate.id });
        }
        let may_write =
            |card: &&Card| card.is_being_prepared() || self.message_target(&card.session).is_some();
        let Some(card) = self.focused_card().filter(may_write) else {
            self.refuse_key();
            return;
        };
        let session = card.session.clone();
        if self.open.is_none() {
            self.open_session(session.clone());
        }
        self.open_editor(Recipient::Session(session));
    }

    /// Like `write_message`, with the last message in the editor.
    pub(super) fn edit_last_message(&mut self) {
        self.write_message();
        if let Some(Modal::Editor { editor, .. }) = &mut self.modal {
            editor.recall_older();
        }
    }

    /// Opens a task that is being started, with the editor at hand for whatever is typed next.
    pub(crate) fn open_new_task(&mut self, card: Card) {
        let session = card.session.clone();
        self.preparing.push(card);
        self.open_session(session.clone());
        self.open_editor(Recipient::Session(session));
    }

    pub(super) fn open_editor(&mut self, recipient: Recipient) {
        let earlier = self.earlier_texts(&recipient);
        let draft = self.drafts.remove(&recipient).unwrap_or_default();
        let editor = Box::new(Editor::new(earlier, draft));
        self.modal = Some(Modal::Editor { recipient, editor });
    }

    /// What a person has said to the recipient, oldest first: in the transcript, and from here.
    fn earlier_texts(&self, recipient: &Recipient) -> Vec<String> {
        let mut earlier = Vec::new();
        if let Some(open) = &self.open
            && *recipient != Recipient::NewTask
        {
            for piece in open.transcript.pieces() {
                if let Piece::Prompt(text) = piece {
                    earlier.push(text.clone());
                }
            }
        }
        for text in self.sent.get(recipient).into_iter().flatten() {
            earlier.retain(|known| known != text);
            earlier.push(text.clone());
        }
        earlier
    }

    /// Closes whatever modal is open. An editor's text is kept for the next time.
    pub(super) fn close_modal(&mut self) {
        if let Some(Modal::Editor { recipient, editor }) = self.modal.take()
            && !editor.is_empty()
        {
            self.drafts.insert(recipient, editor.text());
        }
    }

    /// All that was written and never sent.
    pub(crate) fn take_drafts(&mut self) -> Vec<String> {
        self.close_modal();
        mem::take(&mut self.drafts).into_values().collect()
    }

    /// Sends the text in the editor.
    pub(super) fn send(&mut self, delivery: Delivery) {
        let Some(Modal::Editor { recipient, editor }) = &self.modal else { return };
        let recipient = recipient.clone();
        let text = editor.text().trim_end().to_owned();
        if text.is_empty() {
            return;
        }
        let request = match &recipient {
            Recipient::NewTask => Request::StartTask { text: text.clone() },
            Recipient::Gate { session, gate: meant } => {
                match self.offered_action(session, Control::Retry) {
                    Some(Action::Retry { gate, .. }) if gate.id == *meant => {
                        Request::Perform(Action::Retry { gate, note: text.clone() })
                    }
                    _ => return self.warn("It no longer waits at that gate. Your text is kept."),
                }
            }
            Recipient::Session(session) => match self.message(session, &text, delivery) {
                Ok(message) => Request::Perform(Action::Send(message)),
                Err(why_not) => return self.warn(why_not),
            },
        };
        self.requests.push(request);
        self.sent.entry(recipient.clone()).or_default().push(text);
        self.modal = None;
        if let Some(open) = &mut self.open
            && matches!(recipient, Recipient::Session(_))
        {
            open.transcript.scroll(Motion::End);
            // What is typed next is more of the conversation, and must not be taken for commands.
            self.open_editor(recipient);
        }
    }

    /// The message to send, or the reason why none can be sent now.
    fn message(
        &mut self,
        session: &BeadId,
        text: &str,
        delivery: Delivery,
    ) -> Result<Message, &'static str> {
        let Some(target) = self.message_target(session) else {
            return Err("It cannot take a message now. Your text is kept.");
        };
        let is_in_turn = self.card(session).is_some_and(|card| card.turn.is_some());
        if delivery == Delivery::CurrentTurn && !is_in_turn {
            return Err("No turn is under way. Enter sends it as the next.");
        }
        let is_same =
            |earlier: &MaybeDelivered| earlier.session == *session && earlier.text == text;
        let operation = match self.maybe_delivered.iter().position(is_same) {
            Some(index) => self.maybe_delivered.remove(index).operation,
            None => OperationId::generate(),
        };
        Ok(Message { target, operation, text: text.into(), delivery })
    }

    /// Gives the text of a message that failed back to the person: in the editor if that is open
    /// and empty, and otherwise as a draft.
    pub(super) fn restore_message(&mut self, message: Message, problem: &Problem) {
        let Message { target, operation, text, .. } = message;
        let addressee = Recipient::Session(target.session.clone());
        if let Some(Modal::Editor { recipient, editor }) = &mut self.modal
            && *recipient == addressee
            && editor.is_empty()
        {
            editor.paste(&text);
        } else {
            self.drafts.entry(addressee).or_insert(text.clone());
        }
        if problem.code == Code::OutcomeUnknown {
            self.maybe_delivered.push(MaybeDelivered { session: target.session, text, operation });
        }
    }

    /// Turns the editor of a task that failed to start into one for a new task, with the task's
    /// text. Closing the editor would make commands of whatever the person is typing.
    pub(super) fn restore_task_text(&mut self, session: &BeadId, text: &str) {
        if let Some(Modal::Editor { recipient, editor }) = &mut self.modal
            && *recipient == Recipient::Session(session.clone())
        {
            *recipient = Recipient::NewTask;
            **editor = Editor::new(Vec::new(), format!("{text}\n{}", editor.text()));
        }
    }
}
