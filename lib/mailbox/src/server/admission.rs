//! Which requests a session takes. A request that is refused here leaves its operation's id unused.

use grid_model::report::word;
use grid_model::{Code, Problem};

use super::state::{InputKind, MailboxServer};
use crate::operation::OperationState;
use crate::request::{Fork, Operation, OperationId, OperationKind};

impl MailboxServer {
    pub(super) fn admit(&self, body: &Operation) -> Result<(), Problem> {
        match body {
            Operation::Submit { text } => self.admit_submit(text),
            Operation::Steer { text } => self.admit_steer(text),
            Operation::Close => self.admit_close(),
            Operation::Interrupt => self.admit_interrupt(),
            Operation::Fork(fork) => self.admit_fork(fork),
            Operation::Cancel { target, agent_session } => {
                self.admit_cancel(target, agent_session.as_deref())
            }
            Operation::Stop
            | Operation::Answer { .. }
            | Operation::Hook(_)
            | Operation::Await { .. } => Ok(()),
        }
    }

    fn admit_submit(&self, text: &str) -> Result<(), Problem> {
        self.ensure_takes_text(text)?;
        if self.is_winding_up || self.has_open(OperationKind::Close) {
            return Err(Code::SessionEnded.error("the session is ending"));
        }
        self.ensure_takes_work()
    }

    fn admit_steer(&self, text: &str) -> Result<(), Problem> {
        self.ensure_takes_text(text)?;
        self.ensure_takes_work()?;
        if self.config.input != InputKind::Turns {
            return Err(Code::Unsupported.error("this agent has no turns to steer"));
        }
        if self.turn().is_none_or(|turn| turn.state != OperationState::Running) {
            return Err(Code::NotPending.error("no turn is under way"));
        }
        Ok(())
    }

    fn admit_close(&self) -> Result<(), Problem> {
        self.ensure_has_input()?;
        if self.config.input == InputKind::Keys {
            return Err(Code::Unsupported.error("a terminal cannot be closed"));
        }
        Ok(())
    }

    fn admit_interrupt(&self) -> Result<(), Problem> {
        if self.config.input != InputKind::Turns && !self.config.takes_ctrl_c {
            let why = "only a long-lived or interactive agent, or a command, can be interrupted";
            return Err(Code::Unsupported.error(why));
        }
        Ok(())
    }

    fn admit_fork(&self, fork: &Fork) -> Result<(), Problem> {
        self.ensure_takes_work()?;
        if !self.config.may_fork {
            return Err(Code::TooDeep.error("a child at task.depth cannot fork"));
        }
        if fork.agent_session != self.conversation.id {
            return Err(Code::GuardMismatch.error("that is not the agent's present conversation"));
        }
        Ok(())
    }

    fn admit_cancel(
        &self,
        target: &OperationId,
        conversation: Option<&str>,
    ) -> Result<(), Problem> {
        use OperationKind::{Await, Fork, Hook, Submit};

        let Some(open) = self.find(target) else { return Ok(()) };
        if let Operation::Fork(fork) = &open.body
            && fork.agent_session.as_deref() != conversation
        {
            let why = "that child was forked from another conversation";
            return Err(Code::GuardMismatch.error(why));
        }
        match open.body.kind() {
            Submit | Fork | Hook | Await => Ok(()),
            other => Err(Code::Unsupported.error(format!("a {} cannot be cancelled", word(other)))),
        }
    }

    fn ensure_has_input(&self) -> Result<(), Problem> {
        if self.config.input == InputKind::Closed {
            return Err(Code::SessionOneTurn.error("the session's input is closed"));
        }
        Ok(())
    }

    fn ensure_takes_text(&self, text: &str) -> Result<(), Problem> {
        self.ensure_has_input()?;
        if self.config.input == InputKind::Turns && text.trim().is_empty() {
            return Err(Code::BadRequest.error("the text is empty"));
        }
        Ok(())
    }

    fn ensure_takes_work(&self) -> Result<(), Problem> {
        if self.is_winding_up {
            return Err(Code::SessionEnded.error("the agent has exited, or is being ended"));
        }
        if self.entries.len() >= self.config.limits.max_open.0 as usize {
            return Err(Code::TooManyRequests.error("task.max_open operations are open"));
        }
        Ok(())
    }
}
