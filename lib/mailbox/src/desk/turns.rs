//! Giving the agent one prompt at a time, and cancelling.

use std::time::Instant;

use super::{Act, Guard, Input, MailboxServer};
use crate::{Answer, Open, Operation, OperationId, OperationState, Outcome};

const RESUMED: &str = "You were cut off while working on the following. Look at what is done already, and go on from there.";

impl MailboxServer {
    /// The prompt that the agent has been given.
    pub fn turn(&self) -> Option<&Open> {
        self.prompts().find(|open| open.state > OperationState::Queued)
    }

    fn prompts(&self) -> impl Iterator<Item = &Open> {
        self.entries
            .iter()
            .map(|entry| &entry.open)
            .filter(|open| matches!(open.body, Operation::Submit { .. }))
    }

    pub(super) fn next_prompt(&self) -> Option<&Open> {
        self.prompts().next().filter(|_| self.terms.input != Input::Closed && !self.is_winding_up)
    }

    /// Queues the attempt's own prompt, unless saved work is there to go on with.
    pub fn open_with(&mut self, id: OperationId, text: String) -> anyhow::Result<()> {
        if self.prompts().next().is_some() || text.trim().is_empty() || self.result(&id)?.is_some()
        {
            return Ok(());
        }
        self.begin(id, Operation::Submit { text })
    }

    /// Has the input closed after the prompts that wait, if there are any.
    pub fn close_after_queue(&mut self) -> anyhow::Result<()> {
        let is_due = self.prompts().next().is_some()
            && self.entries.iter().all(|entry| entry.open.body != Operation::Close);
        if is_due { self.begin(OperationId::generate(), Operation::Close) } else { Ok(()) }
    }

    pub fn agent_is_ready(&mut self) {
        self.is_ready = !self.is_winding_up;
    }

    pub(super) fn advance(&mut self, now: Instant) {
        if self.force_at.take_if(|at| *at <= now).is_some() {
            self.acts.push(Act::Force);
        }
        if !self.is_ready || self.turn().is_some() {
            return;
        }
        if let Some(open @ Open { body: Operation::Submit { text }, .. }) = self.next_prompt() {
            let text = if open.is_resumed { format!("{RESUMED}\n\n{text}") } else { text.clone() };
            let open = Open {
                state: OperationState::Starting,
                is_effect: self.terms.input != Input::Turns,
                ..open.clone()
            };
            let id = open.operation.clone();
            if self.keep(open).is_ok() {
                self.journal().turn = Some(id.clone());
                self.acts.push(Act::Prompt(id, text));
            }
        } else if self.entries.iter().any(|entry| entry.open.body == Operation::Close) {
            self.is_ready = false;
            self.acts.push(Act::CloseInput);
        }
    }

    /// The agent has taken its prompt. Only now can it be interrupted.
    pub fn turn_began(&mut self) {
        match self.turn().map(|turn| (turn.operation.clone(), turn.state)) {
            Some((_, OperationState::Cancelling)) => self.acts.push(Act::EndTurn),
            Some((id, _)) => drop(self.reach(&id, OperationState::Running, None)),
            None => {}
        }
    }

    /// Of a turn that is being cancelled, this is told only once its processes are gone.
    pub fn turn_ended(&mut self, answer: Answer) {
        self.withdraw_all("its turn has ended");
        let Some((id, state)) = self.turn().map(|turn| (turn.operation.clone(), turn.state)) else {
            return;
        };
        let is_cut = state == OperationState::Cancelling && answer.outcome != Outcome::Done;
        self.settle(&id, if is_cut { Answer::cancelled("it was cancelled") } else { answer });
    }

    pub(super) fn cancel(&mut self, id: &OperationId, target: &OperationId) {
        // The target may still be on its way, and is then never begun.
        if self.state(target).is_none() && matches!(self.result(target), Ok(None)) {
            self.publish(
                target.clone(),
                Answer::cancelled("it was cancelled before it arrived").with("operation", target),
            );
            return self.settle(
                id,
                super::acknowledgement(target, Outcome::Cancelled).with("in_advance", true),
            );
        }
        self.follow(id, target);
        if let Err(error) = self.call_off(target) {
            self.settle(id, Answer::unknown(format!("it goes on: {error:#}")));
        }
    }

    pub(super) fn call_off(&mut self, id: &OperationId) -> anyhow::Result<()> {
        let Some(Open { state, body, is_effect, .. }) =
            self.entry(id).map(|entry| entry.open.clone())
        else {
            return Ok(());
        };
        match (body, state) {
            (_, OperationState::Cancelling) => {}
            (Operation::Fork(_), _) => {
                self.reach(id, OperationState::Cancelling, None)?;
                self.acts.push(Act::Child(id.clone()));
            }
            (Operation::Submit { .. }, OperationState::Starting | OperationState::Running)
                if self.guards(Guard::Drain) =>
            {
                self.reach(id, OperationState::Cancelling, None)?;
                self.withdraw_all("its turn is being cancelled");
                self.force_at = Instant::now().checked_add(self.terms.limits.cancel_grace.0);
                self.acts.extend(
                    (state == OperationState::Running && !is_effect).then_some(Act::EndTurn),
                );
            }
            _ => self.settle(id, Answer::cancelled("it was cancelled")),
        }
        Ok(())
    }
}
