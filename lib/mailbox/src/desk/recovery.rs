//! What becomes of open operations when the agent, or its owner, has gone.

use grid_model::Code;

use super::{Act, Guard, MailboxServer};
use crate::{Answer, Open, Operation, OperationState, Outcome};

impl MailboxServer {
    /// Goes on from what an earlier owner left.
    pub fn recover(&mut self) {
        for approval in self.mailbox.approvals().unwrap_or_default() {
            self.unlist(&approval, "withdrawn");
        }
        for id in self.ids(|_| true) {
            if let Ok(Some(result)) = self.mailbox.result(&id) {
                self.entries.retain(|entry| entry.open.operation != id);
                self.publish(id, result);
            }
        }
        self.agent_is_gone();
        for Open { operation: id, body, .. } in self.opens() {
            match body {
                Operation::Fork(_) => self.acts.push(Act::Child(id)),
                Operation::Cancel { target, .. } => self.cancel(&id, &target),
                Operation::Close if self.has_prompts() => {}
                Operation::Stop | Operation::Close => self.settle(&id, Answer::done()),
                _ => {}
            }
        }
    }

    fn has_prompts(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.open.body, Operation::Submit { .. }))
    }

    fn opens(&self) -> Vec<Open> {
        self.entries.iter().map(|entry| entry.open.clone()).collect()
    }

    /// Takes no more work, and calls off the children if `with_children`.
    pub fn wind_up(&mut self, with_children: bool) {
        (self.is_winding_up, self.is_ready) = (true, false);
        for id in self.ids(|entry| with_children && matches!(entry.open.body, Operation::Fork(_))) {
            let _ = self.call_off(&id);
        }
    }

    /// Every process of the agent has ended. A turn that it had begun goes back to the queue.
    pub fn agent_is_gone(&mut self) {
        (self.is_winding_up, self.is_ready, self.force_at) = (false, false, None);
        self.withdraw_all("the agent has ended");
        self.journal().turn = None;
        for open in self.opens() {
            let id = open.operation.clone();
            match (&open.body, open.state) {
                (_, OperationState::Queued)
                | (Operation::Fork(_) | Operation::Cancel { .. } | Operation::Stop, _) => {}
                _ if open.is_effect && self.guards(Guard::Effect) => {
                    self.settle(
                        &id,
                        Answer::unknown(
                            "the agent or its owner ended while this was being handed over",
                        ),
                    );
                }
                (Operation::Submit { .. }, OperationState::Cancelling) => {
                    self.settle(&id, Answer::cancelled("it was cancelled"))
                }
                (Operation::Submit { .. }, state) => {
                    let queued = Open {
                        state: OperationState::Queued,
                        is_resumed: open.is_resumed || state == OperationState::Running,
                        ..open
                    };
                    let _ = self.keep(queued.clone());
                    self.entry(&id).into_iter().for_each(|entry| entry.open = queued.clone());
                }
                (Operation::Interrupt, _) => self.settle(&id, Answer::done()),
                _ => self.settle(&id, Answer::cancelled("the agent has ended")),
            }
        }
    }

    /// The attempt is over, and its exit is recorded. Prompts get `verdict` or, with none, are saved
    /// for the next attempt.
    pub fn close(&mut self, verdict: Option<Answer>) {
        self.is_winding_up = true;
        self.take_requests();
        let is_unfinished = self.has_prompts();
        for Open { operation: id, body, is_resumed, .. } in self.opens() {
            match (body, &verdict) {
                (Operation::Close, _) if is_unfinished => {
                    self.settle(
                        &id,
                        Answer::trouble(
                            Outcome::Failed,
                            Code::NotDelivered,
                            "the agent ended before its queue was done",
                        ),
                    );
                }
                (Operation::Stop | Operation::Close, _) => self.settle(&id, Answer::done()),
                (Operation::Submit { .. }, Some(Answer { outcome: Outcome::Refused, .. }))
                    if is_resumed =>
                {
                    self.settle(
                        &id,
                        Answer::unknown("an agent had begun on it, and none finished it"),
                    );
                }
                (Operation::Submit { .. }, Some(verdict)) => self.settle(&id, verdict.clone()),
                (Operation::Submit { .. } | Operation::Fork(_) | Operation::Cancel { .. }, _) => {}
                _ => self.settle(&id, Answer::refused(Code::SessionEnded, "the agent has exited")),
            }
        }
    }
}
