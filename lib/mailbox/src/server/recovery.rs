//! What becomes of open operations when the agent, or its owner, has gone.

use grid_model::Code;

use super::state::{Action, MailboxServer, SafetyCheck};
use crate::answer::{Answer, Outcome};
use crate::event::ApprovalEnd;
use crate::operation::{OpenOperation, OperationState};
use crate::request::{Operation, OperationKind};

impl MailboxServer {
    /// Goes on from what an earlier owner left.
    pub fn recover(&mut self) {
        for approval in self.mailbox.approvals().unwrap_or_default() {
            self.remove_approval(approval, ApprovalEnd::Withdrawn);
        }
        // An owner may have been killed after it wrote a result, and before it removed the operation.
        for id in self.ids(|_| true) {
            if let Ok(Some(result)) = self.mailbox.result(&id) {
                self.entries.retain(|entry| entry.open.operation != id);
                self.write_result(id, result);
            }
        }
        self.agent_is_gone();
        for OpenOperation { operation: id, body, .. } in self.open_operations() {
            match body {
                Operation::Fork(_) => self.actions.push(Action::Child(id)),
                Operation::Cancel { target, .. } => self.take_cancel(&id, &target),
                Operation::Close if self.has_open(OperationKind::Submit) => {}
                Operation::Stop | Operation::Close => self.settle(&id, Answer::done()),
                _ => {}
            }
        }
    }

    fn open_operations(&self) -> Vec<OpenOperation> {
        self.entries.iter().map(|entry| entry.open.clone()).collect()
    }

    /// Takes no more work.
    pub fn wind_up(&mut self) {
        self.is_winding_up = true;
        self.is_ready = false;
    }

    pub fn cancel_children(&mut self) {
        for id in self.ids(|entry| entry.open.body.kind() == OperationKind::Fork) {
            let _ = self.begin_cancelling(&id);
        }
    }

    /// Notes that every process of the agent has ended. A turn that it had begun goes back to the
    /// queue.
    pub fn agent_is_gone(&mut self) {
        self.is_winding_up = false;
        self.is_ready = false;
        self.force_at = None;
        self.withdraw_questions("the agent has ended");
        self.journal().turn = None;
        for open in self.open_operations() {
            let needs_no_agent = matches!(
                open.body.kind(),
                OperationKind::Fork | OperationKind::Cancel | OperationKind::Stop
            );
            if open.state != OperationState::Queued && !needs_no_agent {
                self.handle_cut_off(open);
            }
        }
    }

    /// Settles or requeues an operation that was under way when the agent ended.
    fn handle_cut_off(&mut self, open: OpenOperation) {
        let answer = if open.is_effect && self.checks(SafetyCheck::Effect) {
            Answer::unknown("the agent or its owner ended while this was being handed over")
        } else {
            match (open.body.kind(), open.state) {
                (OperationKind::Submit, OperationState::Cancelling) => {
                    Answer::cancelled("it was cancelled")
                }
                (OperationKind::Submit, _) => return self.requeue(open),
                (OperationKind::Interrupt, _) => Answer::done(),
                _ => Answer::cancelled("the agent has ended"),
            }
        };
        self.settle(&open.operation, answer);
    }

    fn requeue(&mut self, mut prompt: OpenOperation) {
        prompt.is_resumed |= prompt.state == OperationState::Running;
        prompt.state = OperationState::Queued;
        // The prompt is no longer under way, even if that cannot be written down.
        if self.save(prompt.clone()).is_err()
            && let Some(entry) = self.entry_mut(&prompt.operation)
        {
            entry.open = prompt;
        }
    }

    /// Ends the server, once the attempt's exit is recorded. The prompts that are left get
    /// `prompts_answer` or, without one, are saved for the next attempt.
    pub fn close(&mut self, prompts_answer: Option<Answer>) {
        self.is_winding_up = true;
        self.take_requests();
        let has_prompts = self.has_open(OperationKind::Submit);
        for open in self.open_operations() {
            let answer = match open.body.kind() {
                OperationKind::Close if has_prompts => {
                    Answer::failed(Code::NotDelivered, "the agent ended before its queue was done")
                }
                OperationKind::Stop | OperationKind::Close => Answer::done(),
                OperationKind::Submit => match &prompts_answer {
                    Some(answer) if answer.outcome == Outcome::Refused && open.is_resumed => {
                        Answer::unknown("an agent had begun on it, and none finished it")
                    }
                    Some(answer) => answer.clone(),
                    None => continue,
                },
                OperationKind::Fork | OperationKind::Cancel => continue,
                _ => Answer::refused(Code::SessionEnded, "the agent has exited"),
            };
            self.settle(&open.operation, answer);
        }
    }
}
