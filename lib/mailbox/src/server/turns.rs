//! Giving the agent one prompt at a time, and cancelling operations.

use std::time::Instant;

use anyhow::Result;
use grid_model::Code;

use super::state::{Action, InputKind, MailboxServer, SafetyCheck};
use crate::answer::{Answer, Outcome};
use crate::operation::{OpenOperation, OperationState};
use crate::request::{Operation, OperationId, OperationKind};

const RESUMED: &str = "You were cut off while working on the following. Look at what is done already, and go on from there.";

impl MailboxServer {
    /// The prompt that the agent has been given.
    pub fn turn(&self) -> Option<&OpenOperation> {
        self.prompts().find(|open| open.state > OperationState::Queued)
    }

    fn prompts(&self) -> impl Iterator<Item = &OpenOperation> {
        let all = self.entries.iter().map(|entry| &entry.open);
        all.filter(|open| open.body.kind() == OperationKind::Submit)
    }

    pub(super) fn next_prompt(&self) -> Option<&OpenOperation> {
        if self.config.input == InputKind::Closed || self.is_winding_up {
            return None;
        }
        self.prompts().next()
    }

    pub fn agent_is_ready(&mut self) {
        self.is_ready = !self.is_winding_up;
    }

    /// Gives an idle agent its next prompt or closes its input, and ends one that will not stop.
    pub(super) fn advance_turns(&mut self, now: Instant) {
        if self.force_at.take_if(|at| *at <= now).is_some() {
            self.actions.push(Action::Force);
        }
        if !self.is_ready || self.turn().is_some() {
            return;
        }
        if let Some(prompt) = self.next_prompt() {
            self.start_turn(prompt.clone());
        } else if self.has_open(OperationKind::Close) {
            self.is_ready = false;
            self.actions.push(Action::CloseInput);
        }
    }

    fn start_turn(&mut self, mut prompt: OpenOperation) {
        let Operation::Submit { text } = &prompt.body else { return };
        let text = if prompt.is_resumed { format!("{RESUMED}\n\n{text}") } else { text.clone() };
        let id = prompt.operation.clone();
        prompt.state = OperationState::Starting;
        prompt.is_effect = self.config.input != InputKind::Turns;
        if self.save(prompt).is_ok() {
            self.journal().turn = Some(id.clone());
            self.actions.push(Action::Prompt(id, text));
        }
    }

    /// Notes that the agent has taken its prompt. Only now can the turn be interrupted.
    pub fn turn_began(&mut self) {
        let Some(turn) = self.turn() else { return };
        if turn.state == OperationState::Cancelling {
            self.actions.push(Action::EndTurn);
        } else {
            let id = turn.operation.clone();
            let _ = self.reach(&id, OperationState::Running, None);
        }
    }

    /// Gives the present turn its result. For a turn that is being cancelled, call this only once
    /// the turn's processes are gone.
    pub fn turn_ended(&mut self, answer: Answer) {
        self.withdraw_questions("its turn has ended");
        let Some(turn) = self.turn() else { return };
        let id = turn.operation.clone();
        if turn.state == OperationState::Cancelling && answer.outcome != Outcome::Done {
            self.settle(&id, Answer::cancelled("it was cancelled"));
        } else {
            self.settle(&id, answer);
        }
    }

    /// Lets the operation `id` end with `target`, which may have ended already.
    pub(super) fn end_with(&mut self, id: &OperationId, target: &OperationId) {
        if self.find(target).is_some() {
            if let Some(entry) = self.entry_mut(id) {
                entry.follows = Some(target.clone());
            }
            return;
        }
        let answer = match self.known_result(target) {
            Ok(Some(result)) => Answer::of_target(target, result.outcome),
            Ok(None) => {
                Answer::refused(Code::NoOperation, format!("there is no operation {target}"))
            }
            Err(error) => Answer::unknown(format!("{error:#}")),
        };
        self.settle(id, answer);
    }

    /// Carries out the operation `id`, which asks to cancel `target`.
    pub(super) fn take_cancel(&mut self, id: &OperationId, target: &OperationId) {
        // The target may still be on its way. With a result in place, it is never begun.
        if !self.is_used(target) {
            let mut result = Answer::cancelled("it was cancelled before it arrived");
            result.operation = Some(target.clone());
            self.write_result(target.clone(), result);
            let own = Answer { in_advance: true, ..Answer::of_target(target, Outcome::Cancelled) };
            self.settle(id, own);
            return;
        }
        self.end_with(id, target);
        if let Err(error) = self.begin_cancelling(target) {
            self.settle(id, Answer::unknown(format!("it goes on: {error:#}")));
        }
    }

    /// Cancels an operation at once, or starts ending the work that it has begun.
    pub(super) fn begin_cancelling(&mut self, id: &OperationId) -> Result<()> {
        let Some(open) = self.find(id) else { return Ok(()) };
        let kind = open.body.kind();
        let state = open.state;
        let can_be_interrupted = state == OperationState::Running && !open.is_effect;
        let is_turn = kind == OperationKind::Submit
            && matches!(state, OperationState::Starting | OperationState::Running);
        if state == OperationState::Cancelling {
            return Ok(());
        }
        if kind == OperationKind::Fork {
            self.reach(id, OperationState::Cancelling, None)?;
            self.actions.push(Action::Child(id.clone()));
        } else if is_turn && self.checks(SafetyCheck::Drain) {
            self.reach(id, OperationState::Cancelling, None)?;
            self.withdraw_questions("its turn is being cancelled");
            self.force_at = Instant::now().checked_add(self.config.limits.cancel_grace.0);
            if can_be_interrupted {
                self.actions.push(Action::EndTurn);
            }
        } else {
            self.settle(id, Answer::cancelled("it was cancelled"));
        }
        Ok(())
    }
}
